import json
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.algorithms.skillopt import SkillOpt
from germline.evolve.algorithms.skillopt.patches import BEGIN, END, Edit, apply, with_guidance
from germline.evolve.errors import Refused
from support.rules_world import PROMPT, SKILL, World, block, coach, in_turn

ONE_EPOCH = {"num_epochs": 1, "batch_size": 1}


def patch(*texts, file=SKILL):
    return json.dumps({"edits": [{"file": file, "op": "append", "text": each} for each in texts]})


async def test_only_a_strict_gain_on_dev_is_accepted(tmp_path):
    def score(text, task):
        return text.count("good") / 10 - text.count("bad") / 10

    world = World(tmp_path, SkillOpt, in_turn(*map(patch, ["good", "bad", "same", "good"])), score)
    await world.evolve(max_steps=4, **ONE_EPOCH)
    assert [(each.parents, each.decision[:8]) for each in world.candidates[1:]] == [
        ((0,), "accepted"),
        ((1,), "rejected"),
        ((1,), "rejected"),
        ((1,), "accepted"),
    ]
    assert world.texts(SKILL)[world.best] == "# Skills\ngood\ngood\n"
    assert '"text":"bad"' in world.prompts[3] and "Be helpful." in world.prompts[3]


async def test_patches_that_change_nothing_or_break_a_rule_cost_no_dev_run(tmp_path):
    no_op = {"file": SKILL, "op": "replace", "anchor": "Skills", "text": "Skills"}
    replies = [patch(), json.dumps({"edits": [no_op]}), patch("x", file=PROMPT), patch(BEGIN)]
    world = await World(tmp_path, SkillOpt, in_turn(*replies)).evolve(max_steps=4, **ONE_EPOCH)
    assert (len(world.candidates), len(world.ran("dev")), len(world.refusals)) == (1, 6, 4)
    assert "prompt, is read-only" in world.prompts[3]


async def test_the_five_latest_rejections_are_shown(tmp_path):
    numbers = count()
    world = World(tmp_path, SkillOpt, lambda _: patch(f"try {next(numbers)}."), train=7)
    await world.evolve(**ONE_EPOCH)
    assert [n for n in range(7) if f"try {n}." in world.prompts[-1]] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("ranking", "kept"),
    [('{"ranking": [9, 3, 3, 1, 2]}', "one\nthree\n"), ("I cannot say", "one\ntwo\n")],
)
async def test_patches_are_merged_by_kind_and_clipped_to_the_budget(tmp_path, ranking, kept):
    def reply(prompt):
        if "Rank them" in prompt:
            return ranking
        if "has priority" in prompt:
            return patch("one", "two", "three")
        return patch("mend" if "agent failed" in prompt or "mend" in prompt else "keep")

    world = World(tmp_path, SkillOpt, reply, lambda text, task: float(task.task_id[-1] == "0"))
    await world.evolve(num_epochs=1, reflection_minibatch_size=2, merge_batch_size=2, edit_budget=2)
    assert [each.count("Task: ") for each in world.asked("agent failed")] == [2, 2, 1]
    assert ["Task: train-0" in each for each in world.asked("agent succeeded")] == [True]
    *within, last = world.asked("Combine the patches")
    assert len(within) == 2 and last.index('"mend"') < last.index('"keep"')
    assert world.texts(SKILL)[1] == f"# Skills\n{kept}"


async def test_one_bad_reply_wastes_no_other_patch(tmp_path):
    world = World(tmp_path, SkillOpt, in_turn(patch("rule-a"), "?", patch("rule-b"), "?"))
    await world.evolve(num_epochs=1, reflection_minibatch_size=2)
    assert world.texts(SKILL)[world.best] == "# Skills\nrule-a\nrule-b\n"


async def test_epochs_end_with_private_notes_and_gated_guidance(tmp_path):
    guidance = in_turn(block("rule-a", "guidance"), block("Nothing", "guidance"))

    def reply(prompt):
        if "<notes>" in prompt:
            return block("PRIVATE", "notes")
        return guidance() if "<guidance>" in prompt else patch()

    world = await World(tmp_path, SkillOpt, reply).evolve(num_epochs=3, slow_update_samples=4)
    assert [each.count("- train-") for each in world.asked("An epoch has ended")] == [4] * 4
    assert world.texts(SKILL)[1:] == [
        f"# Skills\n{BEGIN}\n{text}\n{END}\n" for text in ("rule-a", "Nothing")
    ]
    assert world.best == 1 and "PRIVATE" not in str(world.versions)
    assert ["PRIVATE" in each for each in world.asked("agent failed")] == [False, False, True]


async def test_each_epoch_has_its_own_order_and_a_first_skill_can_be_made(tmp_path):
    world = World(tmp_path, SkillOpt, coach, files={SKILL: None})
    await world.evolve(num_epochs=2, batch_size=1, use_slow_update=False, use_meta_skill=False)
    order = [each.partition("Task: ")[2].split()[0] for each in world.prompts]
    assert sorted(order[:6]) == sorted(order[6:]) == sorted(world.train_ids)
    assert order[:6] != order[6:] and world.summary.best_score == 1


@pytest.mark.parametrize(
    ("before", "op", "anchor", "after"),
    [
        ("a\nb", "append", None, "a\nb\nx\n"),
        ("a 1\nb\n", "insert_after", "a", "a 1\nx\nb\n"),
        ("a\nb\n", "insert_after", "a\n", "a\nx\nb\n"),
        ("a\r\nb\r\nc", "replace", "a\nb", "x\r\nc"),
        ("a\nb\n", "delete", "a\n", "b\n"),
        ("aaa", "replace", "aa", None),
        ("a", "delete", "z", None),
        ("a", "insert_after", "", None),
    ],
)
def test_edits(before, op, anchor, after):
    edits = [Edit(file="f", op=op, anchor=anchor, text="x")]
    if after is None:
        with pytest.raises(Refused, match="exactly once"):
            apply({"f": before}, edits)
    else:
        assert apply({"f": before}, edits) == {"f": after}


pieces = st.sampled_from(["", "top", "advice", "\n", BEGIN, END, BEGIN[:9], BEGIN[9:]])
ops = st.sampled_from(["append", "insert_after", "replace", "delete"])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.builds(Edit, file=st.just("f"), op=ops, anchor=pieces, text=pieces), max_size=3))
def test_no_edits_alter_the_guidance_or_add_a_marker(edits):
    before = with_guidance("top\n", "advice")
    try:
        after = apply({"f": before}, edits).get("f", before)
    except Refused:
        return
    assert after.endswith(f"{BEGIN}\nadvice\n{END}\n")
    assert after.count(BEGIN) == after.count(END) == 1
