import json
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.algorithms.ace import Ace
from germline.evolve.algorithms.ace.playbook import MARKER, SECTIONS, Addition, Playbook
from support.rules_world import PROMPT, World, coach, in_turn


def adding(*contents, section="mistakes"):
    return json.dumps({"additions": [{"section": section, "content": each} for each in contents]})


def roles(curator, reflector=coach):
    return lambda prompt: (curator if '{"additions"' in prompt else reflector)(prompt)


def bullets(text):
    return re.findall(r"^- \[(b\d+)\] helpful=(\d+) harmful=(\d+) :: (.*)$", text, re.M)


async def test_bullets_are_added_and_counted_after_the_untouched_instruction(tmp_path):
    start = "\ufeff  Be helpful. \r\n\r\nTruly"
    tags = {"b1": "Helpful", "b2": "harmful", "b3": "neutral", "b99": "helpful"}
    reflector = in_turn(json.dumps({"diagnosis": "Hm", "tags": tags}))
    curator = in_turn(adding("One", "Two\nlines"), adding(" ONE ", "Three", section="?"), adding())
    world = World(tmp_path, Ace, roles(curator, reflector), files={PROMPT: start})
    await world.evolve(max_steps=3)
    assert all(text.startswith(start) for text in world.texts())
    assert bullets(world.texts()[3]) == [
        ("b1", "2", "0", "One"),
        ("b2", "0", "2", "Two lines"),
        ("b3", "0", "0", "Three"),
    ]
    assert re.findall("^## (.*)", world.texts()[3], re.M) == ["mistakes", "other"]
    assert (world.members, world.best) == ({"current": 3}, 0)


async def test_declined_proposals_are_explained_and_dev_is_checked_regardless(tmp_path):
    declined = ["no JSON", adding("a", "b", "c"), adding("x" * 900), adding("y", " "), "{}"]
    world = World(tmp_path, Ace, roles(in_turn(adding("rule-a"), *declined, adding("z"))), train=7)
    await world.evolve(edit_budget=2, playbook_token_budget=200, eval_steps=2)
    assert [content for *_, content in bullets(world.texts()[-1])] == ["rule-a", "z"]
    reasons = world.asked('{"additions"')[-1].partition("were declined")[2].partition("# The")[0]
    assert reasons.count("\n- ") == 4 and "no complete" not in reasons
    assert "over the 2 allowed" in reasons and "past 200 tokens" in reasons
    assert [n for n in range(8) if world.ran("dev", n)] == [0, 2, 4, 6, 7]
    assert (world.best, world.candidates[1].over) == (2, "not scored")


@pytest.mark.parametrize(
    ("env", "helps", "rounds"), [({}, False, 3), ({}, True, 2), ({"image": "x"}, False, 1)]
)
async def test_a_failure_is_retried_with_the_latest_diagnosis(tmp_path, env, helps, rounds):
    numbers = count(1)
    reflector = lambda _: json.dumps({"diagnosis": f"Hint {next(numbers)}"})  # noqa: E731
    world = World(tmp_path, Ace, roles(in_turn(adding()), reflector), env=env, train=1)
    world.score = lambda text, task: float(helps and "Hint" in task.question)
    await world.evolve()
    questions = [task.question for _, task in world.rollouts if "train" in task.task_id]
    assert [re.findall(r"Hint \d", each) for each in questions] == [[], ["Hint 1"], ["Hint 2"]][
        :rounds
    ]
    assert all(each.endswith("train-0?") for each in questions)
    assert ["Expected answer: rule-a" in each for each in world.prompts[:-1]] == [True] * rounds
    assert f"Hint {rounds}" in world.prompts[-1]


async def test_online_reports_first_attempts_in_order_and_returns_the_last(tmp_path):
    world = World(tmp_path, Ace, train=9)
    world.score = lambda text, task: float(task.ground_truth in text + task.question)
    await world.evolve(mode="online")
    assert [each for each in world.ran("train") if "#" not in each] == world.train_ids
    assert len(world.ran("train")) > 9 and world.ran("dev") == []
    firsts = [
        task.ground_truth in world.texts()[generation]
        for generation, task in world.rollouts
        if task.task_id in world.train_ids
    ]
    assert 0 < world.summary.best_score == sum(firsts) / 9 < 1
    assert world.best == len(world.candidates) - 1


async def test_the_curator_sees_all_reviews_since_its_last_turn(tmp_path):
    numbers = count(1)
    reflector = lambda _: json.dumps({"diagnosis": f"Hint {next(numbers)}"})  # noqa: E731
    world = World(tmp_path, Ace, roles(in_turn(adding()), reflector))
    await world.evolve(curator_frequency=3, max_reflection_rounds=1)
    seen = [re.findall(r"Hint (\d)", each) for each in world.asked('{"additions"')]
    assert seen == [["1", "2", "3"], ["4", "5", "6"]]


async def test_null_stands_for_a_field_left_out(tmp_path):
    reply = roles(
        in_turn(adding("One", section=None)), in_turn('{"diagnosis": "Hm", "tags": null}')
    )
    world = await World(tmp_path, Ace, reply).evolve(max_steps=1)
    assert world.texts()[1].endswith("## other\n- [b1] helpful=0 harmful=0 :: One\n")


@pytest.mark.parametrize("budget", [{"generations": 3}, {"evaluations": 20}])
async def test_a_budget_that_ends_between_dev_checks_loses_nothing(tmp_path, budget):
    world = await World(tmp_path, Ace).evolve({"budget": budget})
    assert (world.best, world.summary.best_score) == (3, 0.5)


async def test_dollars_are_kept_back_for_the_last_dev_check(tmp_path):
    world = await World(tmp_path, Ace, price=1).evolve({"budget": {"dollars": 24}})
    assert 0 < world.best == len(world.candidates) - 1 < 6
    assert world.summary.cost <= 24


contents = st.text("ab \n#-[]1:", min_size=1).filter(str.strip) | st.just(MARKER)
additions = st.builds(Addition, section=st.sampled_from([*SECTIONS[:2], "?"]), content=contents)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(additions, max_size=6))
def test_ids_are_unique_and_nothing_is_removed_or_reworded(proposed):
    by_hand = "\n## formulas\n- [b7] helpful=1 harmful=0 :: Old\nA person's remark\n"
    playbook = Playbook.parse(f"Head\n{MARKER}{by_hand}")
    novel = playbook.novel(proposed)
    for addition in novel:
        playbook = Playbook.parse(str(playbook.adding(addition)))
    found = {id_: content for id_, _, _, content in bullets(playbook.text)}
    expected = ["Old", *(" ".join(each.content.split()) for each in novel)]
    assert found == {f"b{7 + n}": content for n, content in enumerate(expected)}
    assert playbook.head == "Head\n" and playbook.text.startswith(by_hand)
    assert playbook.text.count("\n## formulas\n") == 1
