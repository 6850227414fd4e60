"""The search, on a real store, with programs that are scored in this process."""

import asyncio
import random

import pytest

from germline.evolve.ablation import AblationSettings, ablate
from germline.evolve.algorithms.islands import Islands
from germline.evolve.errors import SetupError
from germline.evolve.executor import Executor
from germline.evolve.meter import Spent
from germline.evolve.results import Trajectory, Usage
from germline.evolve.run import Run
from germline.evolve.settings import RunSettings
from germline.evolve.target import Target
from germline.store import Store

NAMES = [f"x{n}" for n in range(12)]


class Formula(Executor):
    """Scores the set of lines that say `= 1`. The formula may raise, as a program may crash."""

    timeout, fingerprint, usage = 10, "formula", Usage()

    def __init__(self, formula, noise, seed, slots):
        self.formula, self.noise, self.seed, self.slots = formula, noise, seed, slots
        self.jobs, self.running, self.most_at_once = [], 0, 0

    async def run(self, job):
        self.jobs.append((job.snapshot.id, job.sample))
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        await asyncio.sleep(0)
        self.running -= 1
        lines = job.snapshot.files["main.py"].content.decode().splitlines()
        on = {line.split()[0] for line in lines if line.endswith("= 1")}
        luck = random.Random(f"{self.seed}{sorted(on)}{job.sample}").gauss(0, self.noise)
        try:
            score = self.formula(on, job.sample) if self.seed is None else self.formula(on)
        except NameError as error:
            return Trajectory(status="crashed", error_message=str(error))
        return Trajectory(score=score + luck, usage=self.usage)


@pytest.fixture
def store(tmp_path):
    with Store.init(tmp_path / "run") as store:
        yield store


def plant(store, formula, *, noise=0.0, seed=0, slots=4, names=NAMES, **settings):
    """Each candidate turns on one more line."""

    def text(count):
        return "".join(f"{name} = {int(n < count)}\n" for n, name in enumerate(names)).encode()

    if store.latest_generation is None:
        winner = store.create({"main.py": text(0)}, {"program": ["**"]})
        for count in range(1, len(names) + 1):
            winner = winner.edit({"main.py": text(count)})
    executor = Formula(formula, noise, seed, slots)
    algorithm = Islands(Run(store, RunSettings(**settings)), Target(store.get(0), executor))

    async def study(**given):
        return await ablate(algorithm, store.get(len(names)), AblationSettings(**given))

    return study, executor


def kept(report):
    return [each.added.split()[0] for each in report.changes if each.kept]


def crash():
    raise NameError("it is not defined")


async def test_of_a_redundant_pair_one_stays(store):
    study, executor = plant(store, lambda on: bool(on & {"x2", "x7"}) + 2 * ("x4" in on))
    report = await study()
    assert kept(report) in (["x2", "x4"], ["x4", "x7"])
    (twin,) = [each for each in report.changes if each.kept and each.generation != 5]
    assert (twin.from_winner.loss, twin.from_minimal.loss) == (0, 1)
    assert executor.most_at_once == 4
    assert len(set(executor.jobs)) == len(executor.jobs) == report.evaluations


async def test_useless_changes_that_break_without_each_other_go_together(store):
    def formula(on):
        if ("x1" in on) != ("x8" in on) or ("x3" in on and "x2" not in on):
            crash()
        return crash() if "x6" in on and "x5" not in on else float("x6" in on)

    report = await plant(store, formula)[0]()
    assert kept(report) == ["x5", "x6"]
    undone = report.changes[1].from_winner
    assert (undone.status, undone.loss, undone.error) == ("crashed", None, "it is not defined")


async def test_minimising_and_a_harmful_change(store):
    study, _ = plant(store, lambda on: 10 - 3 * ("x1" in on) + ("x2" in on), minimize=True)
    report = await study()
    assert kept(report) == ["x1"]
    assert [each.from_winner.loss for each in report.changes[:3]] == [0, 3, -1]
    assert (report.start.score, report.winner.score, report.minimal.score) == (10, 8, 7)


async def test_small_losses_do_not_add_up_past_the_tolerance(store):
    study, _ = plant(store, lambda on: len(on) + 88 * ("x0" in on))
    assert len(kept(await study())) == 12
    assert store.get("minimal").generation == 12
    assert len(kept(await study(tolerance=3.5))) == 9
    report = await study(tolerance=0.05, tolerance_is_share=True)
    assert (report.tolerance, report.minimal.score) == (5, 95)


@pytest.mark.parametrize("seed", range(3))
async def test_noise_sets_the_samples_and_the_tolerance(store, seed):
    def formula(on):
        return ("x3" in on) + ({"x5", "x9"} <= on)

    study, executor = plant(store, formula, noise=0.1, seed=seed)
    report = await study()
    assert kept(report) == ["x3", "x5", "x9"]
    assert 0.05 < report.noise < 0.2 and 0 < report.tolerance < 0.3
    samples = int(report.over.split()[0])
    taken = [sample for tree, sample in executor.jobs if tree == store.get("minimal").id]
    assert samples > 1 and sorted(taken) == [*range(samples + report.check.samples)]


async def test_the_luck_that_made_the_winner_is_not_asked_of_the_patch(store):
    def formula(on, sample):
        return ("x1" in on) + (sample == 0 and len(on) == len(NAMES))

    report = await plant(store, formula, seed=None)[0]()
    assert (kept(report), report.winner.score) == (["x1"], 1)


async def test_a_patch_that_was_only_lucky_fails_its_check(store):
    def formula(on, sample):
        return ("x1" in on) + ("x2" in on or (sample == 0 and "x1" in on))

    report = await plant(store, formula, seed=None)[0]()
    assert kept(report) == ["x1", "x2"]
    assert (report.over, report.check.minimal) == ("2 samples", 2)
    assert store.latest_generation == 13


async def test_the_budget_holds_and_the_next_ablation_goes_on_from_the_cache(store):
    names = [f"x{n}" for n in range(60)]
    spent = {"budget": {"evaluations": 1, "generations": 1}}
    study, executor = plant(store, lambda on: len(on & {"x7", "x40"}), names=names, **spent)
    with pytest.raises(SetupError, match="budget of 2 evaluations on the start and the winner"):
        await study(evaluations=2)
    report = await study(evaluations=20)
    assert report.evaluations <= 20 and report.cut_short == "used the budget of 20 evaluations"
    assert {"x7", "x40"} <= set(kept(report)) and len(kept(report)) < 30
    assert report.check.minimal == 2
    report = await study()
    assert (kept(report), report.cut_short) == (["x7", "x40"], None)
    assert all(each.from_winner for each in report.changes)
    latest = store.latest_generation
    assert ((await study()).evaluations, store.latest_generation) == (0, latest)
    assert len(set(executor.jobs)) == len(executor.jobs)
    assert Spent.read(store) == Spent()


async def test_probes_may_cost_as_much_again_as_the_run(store):
    study, executor = plant(store, lambda on: "x3" in on, budget={"dollars": 12})
    executor.usage = Usage(calls=1, cost=1)
    report = await study()
    assert report.cut_short == "used the budget of $12"
    assert 0 < report.cost == Spent.read(store).usage.cost <= 12


async def test_the_answer_does_not_depend_on_how_many_probes_run_at_once(tmp_path):
    answers = set()
    for slots in (1, 3, 16):
        with Store.init(tmp_path / str(slots)) as store:
            study, _ = plant(store, lambda on: min(len(on), 3), slots=slots)
            answers.add(tuple(kept(await study())))
    assert [len(answer) for answer in answers] == [3]


async def test_a_start_that_crashes_and_a_winner_that_gains_nothing(store, tmp_path):
    report = await plant(store, lambda on: 1 + ("x2" in on) if "x4" in on else crash())[0]()
    assert (kept(report), report.start.score) == (["x2", "x4"], None)
    with Store.init(tmp_path / "flat") as flat:
        report = await plant(flat, lambda on: 1)[0]()
        assert (kept(report), flat.get("minimal").generation) == ([], 0)


async def test_a_candidate_without_a_score_is_refused(store):
    with pytest.raises(SetupError, match=r"gen_12 has no score.*crashed \(it is not defined\)"):
        await plant(store, lambda on: crash())[0]()


async def test_a_subset_that_is_no_tree_counts_as_a_failed_probe(store):
    start = store.create({"main.py": b"x = 0\n", "lib/a": b""}, {"program": ["**"]})
    start.edit({"main.py": b"x = 1\n", "lib/a": None, "lib": b""})
    report = await plant(store, len, names=["x"])[0]()
    assert [each.path for each in report.changes if each.kept] == ["main.py"]
    assert "both a file and a folder" in report.changes[1].from_winner.error
