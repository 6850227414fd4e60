import math
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.benchmark import Benchmark, BenchmarkConfig
from germline.evolve.errors import SetupError
from germline.evolve.results import Task, Trajectory

DOCS = Path(__file__).parents[2] / "docs" / "benchmarks.md"


def echo(ids=range(100), grades=None, declared=None, **config):
    class Echo(Benchmark):
        name = "echo"
        primary_metric = "right"

        def _iter_tasks(self):
            return (Task(task_id=str(n), question=f"Say {n}", ground_truth=str(n)) for n in ids)

        def grade(self, trajectory):
            if grades:
                return grades()
            return {"right": trajectory.output == trajectory.task.ground_truth}

        def _split_of(self, task):
            return declared and declared(int(task.task_id))

    return Echo(config)


def split_ids(benchmark):
    benchmark.load()
    return [[t.task_id for t in s] for s in (benchmark.train, benchmark.dev, benchmark.test)]


def sizes(benchmark):
    return tuple(map(len, split_ids(benchmark)))


@pytest.mark.parametrize("attribute", ["train", "dev", "test", "fingerprint"])
def test_nothing_is_there_before_load(attribute):
    with pytest.raises(SetupError, match=r"load\(\)"):
        getattr(echo(), attribute)


@pytest.mark.parametrize(
    ("tasks", "config", "expected"),
    [
        (100, {}, (40, 30, 30)),
        (3, {}, (1, 1, 1)),
        (2000, {}, (200, 150, 150)),
        (2000, {"limit": 1000}, (400, 300, 300)),
        (2000, {"splits": {"test": 700}}, (200, 150, 700)),
        (100, {"limit": 500}, (40, 30, 30)),
        (100, {"splits": {"train": 5, "dev": 6, "test": 0}}, (5, 6, 0)),
        (100, {"splits": {"train": 0.7, "dev": 0.2, "test": 0.1}}, (70, 20, 10)),
        (7, {"splits": {"train": 0.9, "dev": 0.05, "test": 0.05}}, (5, 1, 1)),
        (100, {"splits": {"train": 60, "dev": 20, "test": 20}, "limit": 10}, (6, 2, 2)),
    ],
)
def test_split_sizes(tasks, config, expected):
    assert sizes(echo(range(tasks), **config)) == expected


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.integers(3, 80), st.integers(3, 80), st.integers())
def test_splits_are_disjoint_and_keep_their_tasks_whatever_the_order_or_limit(tasks, limit, seed):
    whole = split_ids(echo(range(tasks), seed=seed))
    assert sorted(int(each) for ids in whole for each in ids) == [*range(tasks)]
    assert split_ids(echo(range(tasks)[::-1], seed=seed)) == whole
    limited = split_ids(echo(range(tasks), seed=seed, limit=limit))
    assert sum(map(len, limited)) == min(tasks, limit)
    assert all(part and part == ids[: len(part)] for part, ids in zip(limited, whole, strict=True))


def test_the_seed_decides_the_split():
    assert split_ids(echo(seed=1)) != split_ids(echo(seed=2))


def test_the_datas_own_splits_are_kept_and_a_missing_one_comes_from_train():
    def declared(n):
        return "test" if n < 10 else "train"

    train, dev, test = split_ids(echo(declared=declared))
    assert (len(train), len(dev), sorted(map(int, test))) == (60, 30, [*range(10)])
    assert sizes(echo(declared=declared, splits={"dev": 5, "test": 4})) == (85, 5, 4)
    assert sizes(echo(declared=lambda n: "test")) == (40, 30, 30)
    with pytest.raises(SetupError, match="11 test tasks, but the data has 10"):
        echo(declared=declared, splits={"test": 11}).load()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": [1, 2, 3, 1]}, "two tasks with id '1'"),
        ({"ids": []}, "has no tasks"),
        ({"ids": [1, 2]}, "no task is left for test"),
        ({"splits": {"train": 101}}, "asks for 101 tasks, but there are 100"),
        ({"splits": {"train": 0.8, "test": 0.4}}, "asks for 120 tasks"),
        ({"splits": {"train": 0.8, "test": 0.2}}, "no task is left for dev"),
        ({"splits": {"train": 1.5}}, "a fraction below 1"),
        ({"splits": {"train": -1}}, "benchmark.splits.train: -1 is neither"),
        ({"splits": {"train": "half"}}, "benchmark.splits.train: 'half' is neither"),
        ({"limt": 5}, "did you mean 'limit'"),
        ({"name": "other"}, "for 'other', not for 'echo'"),
    ],
)
def test_bad_settings_and_data_are_refused(arguments, message):
    with pytest.raises(SetupError, match=message):
        echo(**arguments).load()


def test_a_benchmark_must_declare_its_metric():
    class Vague(type(echo())):
        primary_metric = ""

    with pytest.raises(SetupError, match="must declare `primary_metric`"):
        Vague()


def test_a_subclass_has_its_own_settings_which_count_in_the_fingerprint():
    class StrictConfig(BenchmarkConfig):
        strict: bool = False

    class Strict(type(echo())):
        Config = StrictConfig

    lenient = Strict(BenchmarkConfig(name="echo", limit=9)).load()
    assert lenient.config == StrictConfig(name="echo", limit=9)
    assert Strict({"strict": True}).load().fingerprint != lenient.fingerprint


def test_judge_scores_and_keeps_what_the_agent_reported():
    benchmark = echo().load()
    attempt = Trajectory(task=benchmark.task("7"), output="7", metrics={"steps": 2})
    judged = benchmark.judge(attempt)
    assert (judged.score, judged.metrics) == (1.0, {"steps": 2, "right": 1.0})
    assert judged.feedback == "Expected answer: 7"
    with pytest.raises(TypeError):
        judged.metrics["right"] = 0
    with pytest.raises(SetupError, match="task 'x'"):
        benchmark.task("x")


@pytest.mark.parametrize("status", ["crashed", "timeout"])
def test_an_agent_that_did_not_finish_scores_zero(status):
    benchmark = echo().load()
    attempt = Trajectory(task=benchmark.task("7"), output="7", status=status, error_message="Oh")
    judged = benchmark.judge(attempt)
    assert (judged.score, judged.status) == (0.0, status)
    assert "Oh" in judged.feedback


@pytest.mark.parametrize(
    ("grades", "message"),
    [
        (lambda: {"right": math.nan}, "not a finite number"),
        (lambda: {"right": 1, "other": math.inf}, "inf for 'other'"),
        (lambda: {"right": "1"}, "not a finite number"),
        (lambda: {"other": 1}, "no metric 'right'"),
        (lambda: None, "no metric 'right'"),
        (lambda: 1 / 0, "on task '7', raised ZeroDivisionError"),
    ],
)
def test_a_broken_grade_is_an_error_and_never_a_score(grades, message):
    benchmark = echo(grades=grades).load()
    with pytest.raises(SetupError, match=message):
        benchmark.judge(Trajectory(task=benchmark.task("7")))


@pytest.mark.parametrize("method", ["grade", "judge"])
def test_a_trajectory_with_no_task_is_refused(method):
    with pytest.raises(SetupError, match="no task"):
        getattr(echo(grades=lambda: {"right": 1}), method)(Trajectory(output="7"))


def test_the_fingerprint_follows_the_tasks_and_not_the_splits():
    original = echo().load().fingerprint
    assert (
        echo(range(100)[::-1], seed=1, limit=9, splits={"test": 3}).load().fingerprint == original
    )
    assert echo(range(101)).load().fingerprint != original


def documented_benchmark():
    return re.search(r"```python\n(from germline.*?)```", DOCS.read_text(), re.DOTALL)[1]


def test_the_documented_benchmark_works_and_its_source_counts_wherever_it_is(tmp_path):
    def load(name, source):
        (tmp_path / name).write_text(source)
        return runpy.run_path(str(tmp_path / name))["Squares"]({"limit": 20}).load()

    source = documented_benchmark()
    assert len(source.splitlines()) <= 15
    squares = load("a.py", source)
    task = squares.train[0]
    assert sizes(squares) == (8, 6, 6)
    assert squares.judge(Trajectory(task=task, output=f"{int(task.task_id) ** 2}\n")).score == 1
    assert squares.judge(Trajectory(task=task, output="no idea")).score == 0
    assert load("b.py", source).fingerprint == squares.fingerprint
    assert load("c.py", source.replace(".strip()", "")).fingerprint != squares.fingerprint


def test_another_process_finds_the_same_splits_and_fingerprint():
    script = documented_benchmark().replace("str(n * n)", "{'a', 'b', 'c', 'd', str(n)}")
    script += "b = Squares().load(); print(b.fingerprint, [t.task_id for t in b.test])"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
