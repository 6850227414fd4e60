import re
from itertools import count

from germline.evolve.algorithms.opro import Opro
from support.rules_world import World, block, fenced, in_turn


def figure(text, task):
    return float(found[0]) if (found := re.search(r"0\.\d+", text)) else 0.3


async def test_the_history_shows_the_best_above_the_threshold_worst_first(tmp_path):
    reply = in_turn(*(block(f"Worth {each}") for each in (0.456, 0.05, 0.9, 0.2, 0.7)))
    world = World(tmp_path, Opro, reply, figure, dev=0)
    await world.evolve(max_steps=3, num_candidates=2, history_size=3, few_shot_size=2)
    assert world.prompts[0::2] == world.prompts[1::2]
    assert [re.findall(r"^Score (\d+)", each, re.M) for each in world.prompts[::2]] == [
        ["30"],
        ["30", "46"],
        ["30", "46", "90"],
    ]
    assert fenced(world.prompts[4]) == ["Be helpful.\n", "Worth 0.456\n", "Worth 0.9\n"]
    assert world.prompts[4].count("Output: 0.9") == world.prompts[4].count("Task: train") == 2
    assert [each.parents for each in world.candidates[1:]] == [(0,), (0,), (1,), (1,), (3,)]
    assert (world.best, sorted(world.members.values())) == (3, [1, 3, 5])
    assert set(world.members) == {"history/0", "history/1", "history/2"}


async def test_no_text_is_scored_twice_and_none_is_asked_for_again(tmp_path):
    reply = in_turn(block("Worth 0.1"), block(" Worth 0.1 "), block(""), block("Be helpful."))
    world = World(tmp_path, Opro, reply, figure)
    await world.evolve({"max_fruitless": 2}, max_steps=1, num_candidates=4)
    assert (len(world.prompts), len(world.ran("train")), len(world.refusals)) == (4, 12, 3)
    assert (world.best, world.ran("dev")) == (0, [])


async def test_a_search_that_only_repeats_itself_still_finishes(tmp_path):
    world = World(tmp_path, Opro, in_turn(block("Worth 0.5")), figure)
    await world.evolve({"max_fruitless": 2}, max_steps=5, num_candidates=3)
    assert (world.summary.state, world.best, len(world.refusals)) == ("finished", 1, 14)


async def test_the_threshold_affects_display_only(tmp_path):
    numbers = count(31)
    world = World(tmp_path, Opro, lambda prompt: block(f"Worth 0.{next(numbers)}"), figure)
    await world.evolve(max_steps=2, num_candidates=3, score_threshold=0.9)
    assert not world.asked("Worth") and world.best == 6
    assert len(world.ran("train")) == (1 + 2 * 3) * 6


async def test_candidates_within_the_budget_are_scored_when_it_ends_mid_step(tmp_path):
    numbers = count(31)
    world = World(tmp_path, Opro, lambda prompt: block(f"Worth 0.{next(numbers)}"), figure)
    await world.evolve({"budget": {"generations": 3}})
    assert (world.best, [each.status for each in world.candidates]) == (3, ["ok"] * 4)
