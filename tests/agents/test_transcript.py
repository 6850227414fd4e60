"""What a trajectory keeps of an agent's requests."""

import json

import pytest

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


def test_one_bulky_message_is_kept_while_the_whole_fits():
    transcript = Transcript()
    transcript.add([said("user", bulk := "x" * (MAX_BYTES * 3 // 4))], said("assistant", "ok"))
    assert contents(transcript) == [bulk, "ok"]


def test_what_an_agent_says_in_the_models_name_stands_once():
    transcript, history = Transcript(), [said("user", "task")]
    for turn in range(50):
        transcript.add([*history], reply := said("assistant", f"step {turn}"))
        history += [reply, said("assistant", f"note {turn}"), said("user", f"output {turn}")]
    assert transcript.messages == history[:-2]


@pytest.mark.parametrize("echo", ["done", [{"type": "text", "text": "done\n"}]])
def test_a_reply_is_known_again_in_another_shape(echo):
    transcript, task = Transcript(), said("user", "task")
    transcript.add([task], said("assistant", "done\n"))
    transcript.add([task, said("assistant", echo), said("user", "sure?")], said("assistant", "yes"))
    assert contents(transcript) == ["task", "done\n", "sure?", "yes"]


def test_tool_calls_without_text_tell_conversations_apart():
    def calling(name):
        return said("assistant", None) | {"tool_calls": [{"id": name}]}

    transcript = Transcript()
    for name in "ab":
        transcript.add([said("system", "2 left"), said("user", name)], calling(name))
    for name in "ab":
        asked = [
            said("system", "1 left"),
            said("user", name),
            calling(name),
            said("tool", name * 2),
        ]
        transcript.add(asked, said("assistant", "end"))
    assert contents(transcript) == [
        *("2 left", "a", None, "1 left", "aa", "end"),
        *("2 left", "b", None, "1 left", "bb", "end"),
    ]


def test_a_conversation_outlasts_any_number_of_side_calls():
    transcript, task, plan = Transcript(), said("user", "task"), said("assistant", "plan")
    transcript.add([task], plan)
    for number in range(300):
        transcript.add([said("user", f"part {number}")], said("assistant", "noted"))
    transcript.add([task, plan, said("user", "go on")], said("assistant", "end"))
    assert contents(transcript)[:5] == ["task", "plan", "go on", "end", "part 0"]
    assert len(transcript.messages) == 604


@pytest.mark.parametrize("odd", [5, "text", [], [None], [{"id": []}], [{"text": {}}], {"a": 1}])
def test_a_malformed_message_is_kept_as_it_is(odd):
    transcript, message = Transcript(), said("assistant", odd) | {"tool_calls": odd}
    transcript.add([message], reply := said("assistant", "ok"))
    assert transcript.messages == [message, reply]


def test_a_reply_is_known_by_its_text_when_it_comes_back_without_its_tool_call():
    transcript, task, reply = Transcript(), said("user", "task"), said("assistant", "looking")
    transcript.add([task], reply | {"tool_calls": [{"id": "call_0"}]})
    transcript.add([task, reply, said("user", "output")], said("assistant", "end"))
    assert contents(transcript) == ["task", "looking", "output", "end"]


def test_an_example_with_a_replys_words_does_not_join_conversations():
    transcript, yes, no = Transcript(), said("assistant", "yes"), said("assistant", "no")
    examples = [said("user", "one"), yes, said("user", "two"), no]
    for question in "ab":
        transcript.add([*examples, said("user", question)], yes)
    shown = ["one", "yes", "two", "no"]
    assert contents(transcript) == [*shown, "a", "yes", *shown, "b", "yes"]
