import re
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from germline.evolve.algorithms.base import Scored
from germline.evolve.algorithms.evoprompt import EvoPrompt
from germline.evolve.algorithms.evoprompt.selection import couples, donors, top
from germline.evolve.results import Results
from support.rules_world import World, block, fenced, in_turn


def figure(text, task):
    return float(found[0]) if (found := re.search(r"0\.\d+", text)) else 0.3


def worth(*scores):
    return in_turn(*(block(f"Worth {each}" if each else "") for each in scores))


def population(*scores):
    return [
        Scored(SimpleNamespace(id=n, generation=n), Results(), score)
        for n, score in enumerate(scores)
    ]


@pytest.mark.parametrize("variant", ["ga", "de"])
async def test_the_size_holds_and_nothing_declines(tmp_path, variant):
    random = Random(1)
    world = World(tmp_path, EvoPrompt, lambda _: block(f"{random.random():.6f}"), figure, train=0)
    scores = []
    for steps in range(4):
        await world.evolve(variant=variant, population_size=4, max_steps=steps)
        assert sorted(world.members) == [f"member/{slot}" for slot in range(4)]
        scores.append([world.candidates[n].score for _, n in sorted(world.members.items())])
    for series in zip(*scores, strict=True) if variant == "de" else [list(map(max, scores))]:
        assert list(series) == sorted(series)
    assert scores[0] != scores[-1]
    assert len(world.ran("dev")) == 4 * (1 + 3) * 6
    assert world.summary.best_score == max(each.score for each in world.candidates)
    assert not world.asked("Expected") and not world.asked("Score")


async def test_standard_survival_keeps_the_children_but_the_best_ever_wins(tmp_path):
    world = World(tmp_path, EvoPrompt, worth(0.9, 0.1, 0.2), figure)
    await world.evolve(
        population_size=2, max_steps=1, selection="random", survivor_selection="standard"
    )
    assert (sorted(world.members.values()), world.best) == ([2, 3], 1)
    assert [sorted(each.parents) for each in world.candidates[2:]] == [[0, 1], [0, 1]]


async def test_a_blank_or_unchanged_reply_reuses_the_parent(tmp_path):
    reply = in_turn(block("Worth 0.5"), block(""), block("Be helpful."))
    world = await World(tmp_path, EvoPrompt, reply, figure).evolve(population_size=4, max_steps=0)
    assert sorted(world.members.values()) == [0, 0, 0, 1]
    assert len(world.ran("dev")) == 12


async def test_a_trial_is_built_on_the_best_and_must_be_strictly_better(tmp_path):
    world = World(tmp_path, EvoPrompt, worth(0.8, 0.5, 0.6, 0.30, 0.80001, "0.50", 0.1), figure)
    await world.evolve(variant="de", population_size=4, max_steps=1)
    assert [n for _, n in sorted(world.members.items())] == [0, 5, 2, 3]
    for slot, prompt in enumerate(world.asked("A and B differ")):
        a, b, c, d = fenced(prompt)
        assert (c, d) == ("Worth 0.8\n", world.texts()[slot]) and len({a, b, d}) == 3
    assert world.candidates[6].parents == (2, 1)
    assert [each.decision for each in world.candidates[4:6]] == [
        "outscored",
        "joined the population",
    ]


def drawn(scores, selection):
    random, members = Random(0), population(*scores)
    pairs = [pair for _ in range(200) for pair in couples(members, selection, random)]
    assert len(pairs) == 200 * len(scores)
    return Counter(each.generation for pair in pairs for each in pair)


def test_selection():
    wheel = drawn([0, 0.2, 0.8], "wheel")
    assert wheel[0] == 0 and 3 < wheel[2] / wheel[1] < 5
    assert len(drawn([0, 0, 0], "wheel")) == len(drawn([0, 0.2, 0.8], "random")) == 3
    assert set(drawn([0.1, 0.2, 0.8], "tournament")) == {1, 2}
    assert {each.generation for each in donors(population(0, 0, 0, 0), 2, Random(0))} == {0, 1, 3}


def test_the_top_are_distinct_until_there_are_too_few():
    low, high, tied = population(0.1, 0.5, 0.5)
    assert top([low, tied, high, high], 3) == [high, tied, low]
    assert top([low, high, high], 3) == [high, low, high]


@pytest.mark.parametrize(("variant", "size"), [("ga", 1), ("de", 3)])
def test_too_small_a_population_is_refused(variant, size):
    with pytest.raises(ValidationError, match="population_size"):
        EvoPrompt.Parameters(variant=variant, population_size=size)
