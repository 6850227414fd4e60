import re
from collections import Counter
from itertools import count

import pytest

from germline.evolve.algorithms.gepa import Gepa
from germline.evolve.errors import SetupError
from support.rules_world import PROMPT, World, block, in_turn

OTHER = "prompts/tools.md"


def fresh():
    numbers = count()
    return lambda prompt: block(f"Text {next(numbers)}")


def modules_asked_for(world):
    return [re.search(r"# The file\n\n(\S+)", each)[1] for each in world.prompts]


@pytest.mark.parametrize(("budget", "samples"), [(18, 1), (29, 1), (50, 1), (65, 2)])
async def test_the_budget_is_never_exceeded(tmp_path, budget, samples):
    world = World(tmp_path, Gepa)
    await world.evolve({"samples": samples}, max_metric_calls=budget)
    assert world.prompts and len(world.ran("train") + world.ran("dev")) <= budget
    assert "max_metric_calls" in world.summary.reason


async def test_a_budget_too_small_for_one_iteration_is_refused(tmp_path):
    world = World(tmp_path, Gepa)
    with pytest.raises(SetupError, match=r"is 17, but .* take 18"):
        await world.evolve(max_metric_calls=17)
    assert not world.rollouts


async def test_screened_out_children_get_no_dev_run_and_modules_rotate(tmp_path):
    world = World(tmp_path, Gepa, fresh(), files={OTHER: "Tools\n"}, train=4)
    await world.evolve(max_metric_calls=60)
    assert modules_asked_for(world) == [PROMPT, OTHER] * 4
    assert len(world.ran("dev")) == 6 and world.members == {}
    assert all(each.decision.startswith("screened out") for each in world.candidates[1:])
    batches = [re.findall(r"Task: (\S+)", each) for each in world.prompts]
    assert all(len(set(batch)) == 3 for batch in batches)
    assert all(len({*a, *b}) == 4 for a, b in zip(batches[::2], batches[1::2], strict=True))
    uses = Counter(task for batch in batches for task in batch).values()
    assert max(uses) - min(uses) <= 2


async def test_a_child_that_wins_its_minibatch_is_admitted_whatever_its_mean(tmp_path):
    def score(text, task):
        return float(("Text" in text) == (task.task_id.startswith(("train", "dev-0"))))

    world = await World(tmp_path, Gepa, fresh(), score).evolve(max_metric_calls=18)
    assert (sorted(world.members.values()), world.best) == ([0, 1], 0)


async def test_a_perfect_minibatch_costs_no_call(tmp_path):
    world = await World(tmp_path, Gepa, score=lambda text, task: 1).evolve({"max_fruitless": 2})
    assert (world.prompts, world.summary.state) == ([], "finished")
    await world.evolve(skip_perfect_score=False, max_metric_calls=130)
    assert world.prompts


async def test_the_other_strategies(tmp_path):
    world = World(tmp_path, Gepa, in_turn(block("One"), "?"), files={OTHER: "Tools\n"})
    await world.evolve(
        max_metric_calls=18,
        module_selector="all",
        acceptance_criterion="improvement_or_equal",
        candidate_selection_strategy="current_best",
    )
    assert modules_asked_for(world) == [PROMPT, OTHER]
    assert (world.texts(), world.texts(OTHER)) == (["Be helpful.\n", "One\n"], ["Tools\n"] * 2)
    assert world.candidates[1].decision.startswith("admitted")


def specialists(together):
    """The start keeps a front of its own, and each edit wins one more."""

    def score(text, task):
        edits = [word for word in ("Alpha", "Beta") if word in text]
        if task.task_id.startswith("train"):
            return 0.5 if len(edits) == 1 else 0
        if task.task_id == "dev-0":
            return 0.1 * (not edits)
        wanted = {"dev-1": "Alpha", "dev-2": "Beta"}.get(task.task_id) in edits
        return wanted * (together if len(edits) == 2 else 1)

    return score


def specialise(prompt):
    return block("Alpha" if f"file\n\n{PROMPT}" in prompt else "Beta")


async def merging(tmp_path, together=1, **params):
    world = World(tmp_path, Gepa, specialise, specialists(together), files={OTHER: "Tools\n"})
    # The two edits are made from the start; whatever else is tried on the way is a refusal.
    world.reply = lambda prompt: specialise(prompt) if "Output: 0.5" not in prompt else "?"
    await world.evolve({"max_fruitless": 100}, max_metric_calls=120, **params)
    return world, [each for each in world.candidates if each.operator == "merge"]


async def test_disjoint_edits_both_survive_a_merge(tmp_path):
    world, (merge,) = await merging(tmp_path)
    assert merge.parents == (1, 2) and world.best == merge.generation
    assert (world.texts()[world.best], world.texts(OTHER)[world.best]) == ("Alpha\n", "Beta\n")
    assert merge.model is None and len(world.ran("dev", merge.generation)) == 6
    assert (world.state.credits, world.state.merges) == (1, 1)


async def test_a_merge_that_fails_its_screen_spends_no_credit(tmp_path):
    world, (merge,) = await merging(tmp_path, together=0.4)
    screen = world.ran("dev", merge.generation)
    assert len(screen) == 5 and {"dev-1", "dev-2"} <= set(screen)
    assert (world.state.credits, merge.decision[:12]) == (2, "screened out")


@pytest.mark.parametrize(
    "params", [{"use_merge": False}, {"max_merge_invocations": 0}, {"merge_val_overlap_floor": 7}]
)
async def test_merges_can_be_ruled_out(tmp_path, params):
    world, merges = await merging(tmp_path, **params)
    assert (len(world.members), merges) == (3, [])


async def test_a_single_module_never_merges(tmp_path):
    reply = in_turn(block("Alpha"), block("Beta"))
    world = World(tmp_path, Gepa, reply, specialists(1))
    await world.evolve(max_metric_calls=120, acceptance_criterion="improvement_or_equal")
    assert len(world.members) == 3 and all(len(each.parents) < 2 for each in world.candidates)
