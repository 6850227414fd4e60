"""What a trajectory keeps of an agent's requests."""

import json

from germline.adapters.agents.transcript import MAX_BYTES, Transcript


def said(role, content):
    return {"role": role, "content": content}


def contents(transcript):
    return [message["content"] for message in transcript.messages]


def converse(turns, rewrite):
    transcript, history = Transcript(), [said("system", "Be good."), said("user", "task")]
    for turn in range(turns):
        transcript.add(rewrite([*history], turn), reply := said("assistant", f"step {turn}"))
        history += [reply | {"refusal": None}, said("user", f"output {turn}")]
    return contents(transcript)


def test_a_conversation_that_grows_or_slides_is_kept_once():
    whole = ["Be good.", "task", "step 0", "output 0", "step 1", "output 1", "step 2", "output 2"]
    assert converse(4, lambda history, turn: history) == [*whole, "step 3"]
    assert converse(4, lambda history, turn: history[:2] + history[2:][-2:]) == [*whole, "step 3"]


def test_a_rewritten_message_stands_again_and_the_rest_do_not():
    def count_down(history, turn):
        return [said("system", f"{200 - turn} left"), *history[1:]]

    kept = converse(200, count_down)
    assert kept[:6] == ["200 left", "task", "step 0", "199 left", "output 0", "step 1"]
    assert len(kept) == len(set(kept)) == 600


def test_conversations_side_by_side_stay_apart_though_their_replies_are_alike():
    transcript, yes = Transcript(), said("assistant", "yes")
    for name in "ab":
        transcript.add([said("user", name)], yes)
    for name in "ab":
        transcript.add([said("user", name), yes, said("user", "why?")], said("assistant", name * 2))
    assert contents(transcript) == ["a", "yes", "why?", "aa", "b", "yes", "why?", "bb"]


def test_an_endless_transcript_keeps_its_ends():
    transcript = Transcript()
    for turn in range(100):
        transcript.add([said("user", f"{turn} {'é' * 50_000}")], said("assistant", f"step {turn}"))
    kept = contents(transcript)
    assert 0.9 * MAX_BYTES < len(json.dumps(transcript.messages)) < 1.01 * MAX_BYTES
    assert (kept[0][:2], kept[-1]) == ("0 ", "step 99")
    assert f"[... {200 - len(kept) + 1} messages left out ...]" in kept
