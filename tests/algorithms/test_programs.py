"""GEPA on a program whose evaluator scores each task, and the others' refusal of programs."""

import re
from collections import Counter

import pytest

from germline.evolve.algorithms.gepa import Gepa
from germline.evolve.algorithms.opro import Opro
from germline.evolve.errors import SetupError
from germline.evolve.executor import Executor
from germline.evolve.results import Trajectory
from germline.evolve.target import Target
from support import runs
from support.model_server import ModelServer
from support.rules_world import World, in_turn

START = "FIXED = 1\n# EVOLVE-BLOCK-START\nS = [5, 5, 5, 5]\n# EVOLVE-BLOCK-END\n"


class Evaluator(Executor):
    slots, timeout, fingerprint = 2, 60, "figures"

    def __init__(self, world):
        self.world = world

    async def run(self, job):
        self.world.rollouts.append(job.snapshot.generation)
        scores = list(map(int, re.findall(r"\d+", job.snapshot.files["main.py"].content.decode())))
        if not (scores := scores[1:]):
            return Trajectory(status="incorrect", error_message="no figures")
        per_task = {f"t{n}": each for n, each in enumerate(scores) if self.world.train}
        return Trajectory(score=sum(scores), task_scores=per_task, feedback="ADVICE")


class Program(World):
    def target(self, store):
        if store.latest_generation is None:
            store.create({"main.py": START.encode()}, {"program": ["main.py"]})
        return Target(store.get(0), Evaluator(self)), None


def writing(*lists):
    return in_turn(*(f"```python\nS = {each}\n```" for each in lists))


@pytest.mark.parametrize(("minimize", "best"), [(False, 2), (True, 3)])
async def test_each_candidate_is_evaluated_once_and_markers_hold(tmp_path, minimize, best):
    reply = writing([], [9, 9, 9, 9], [1, 1, 1, 1], [6, 6, 6, 6])
    world = await Program(tmp_path, Gepa, reply).evolve({"minimize": minimize})
    assert Counter(world.rollouts) == dict.fromkeys(range(5), 1)
    assert (world.best, list(world.members.values())) == (best, [best])
    assert world.texts("main.py")[2] == START.replace("5", "9")
    assert [each.score for each in world.candidates] == [20, None, 36, 4, 24]
    first = world.prompts[0]
    assert (first.count("Score: 5"), first.count("ADVICE")) == (3, 1)
    assert ("a lower score" in first) == minimize


async def test_a_new_best_is_kept_even_if_it_loses_its_minibatch(tmp_path):
    def reply(prompt):
        return writing([4 if f"Task: t{n}" in prompt else 90 for n in range(4)])()

    world = await Program(tmp_path, Gepa, reply).evolve(max_metric_calls=14)
    assert (world.best, world.candidates[1].decision) == (1, "admitted: the best score so far")


async def test_a_task_that_goes_unscored_is_no_win(tmp_path):
    world = Program(tmp_path, Gepa, writing([9]))
    await world.evolve(max_metric_calls=14)
    assert world.best == 0 and "no score on the minibatch" in world.candidates[1].decision


@pytest.mark.parametrize(("algorithm", "reason"), [(Gepa, "per_task"), (Opro, "no benchmark")])
async def test_a_program_that_will_not_do_is_refused_before_any_call(tmp_path, algorithm, reason):
    world = Program(tmp_path, algorithm, train=0)
    with pytest.raises(SetupError, match=reason):
        await world.evolve()
    assert not world.prompts


def test_a_real_evaluator_through_the_command_line(tmp_path):
    per_task = 'metrics["per_task"] = {name: -abs(each - 1) for name, each in weights.items()}'
    task = runs.make_task(tmp_path / "task", size=3, before=per_task)

    def reply(request):
        return f"```python\n{runs.last_fence(request.prompt).replace('0.0', '1.0', 1)}```"

    with ModelServer(reply) as server:
        flags = ["--algorithm", "gepa", "--generations", 3, *runs.with_model(server)]
        runs.germline("run", task, "--results-dir", tmp_path / "run", *flags)
    result = runs.result(tmp_path / "run")
    assert (result["start_score"], result["best_score"], result["evaluations"]) == (-3, 0, 4)
