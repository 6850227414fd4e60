"""Benchmarks: the tasks that an agent attempts, and how an attempt is graded."""

import functools
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import PositiveInt, ValidationError

from germline.evolve.benchmark_digest import digest
from germline.evolve.environment import Environment, Reward
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.results import Results, Task, Trajectory
from germline.evolve.schema import Settings, freeze
from germline.evolve.splits import Split, Splits, divide

log = logging.getLogger("germline")


class BenchmarkConfig(Settings):
    name: str | None = None
    seed: int = 42
    """Decides which task goes to which split."""
    limit: PositiveInt | None = None
    """The most tasks in the three splits together, which shrink in proportion."""
    splits: Splits = Splits()


class Benchmark(ABC):
    """A subclass declares `name` and `primary_metric`, and writes `_iter_tasks` and `grade`."""

    name: ClassVar[str]
    Config: ClassVar[type[BenchmarkConfig]] = BenchmarkConfig
    primary_metric: str
    """The grade that is the score. Higher is better."""
    description: str = ""
    """What the tasks are and how they are scored, in a sentence or two for the worker."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "grade" in vars(cls):
            cls.grade = _needing_a_task(cls.grade)  # type: ignore[method-assign]

    def __init__(self, config: BenchmarkConfig | Mapping[str, Any] | None = None) -> None:
        for attribute in ("name", "primary_metric"):
            if not getattr(self, attribute, None):
                raise SetupError(f"the benchmark {type(self).__name__} must declare `{attribute}`")
        self.config = self._validate(config)
        self._index: dict[str, Task] = {}
        self._splits: dict[Split, tuple[Task, ...]] = {}
        self._fingerprint = ""

    @abstractmethod
    def _iter_tasks(self) -> Iterable[Task]:
        """Yield every task, whatever the `limit` and `splits`."""

    @abstractmethod
    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        """Measure `trajectory.output` against `trajectory.task`, which is never None here."""

    def lend(self, task: Task) -> AbstractAsyncContextManager[Environment | None]:
        """The environment in which to attempt a task, if it is more than a question."""
        return nullcontext()

    def summarise(self, results: Results) -> Mapping[str, float]:
        """The benchmark's own figures over many attempts, beside their mean score."""
        return {}

    def answer_paths(self) -> Iterable[Path]:
        """What else must be hidden from agents, beside its module and the paths in its settings."""
        return ()

    def _split_of(self, task: Task) -> Split | None:
        """The split that the data itself puts a task in, if it has splits of its own."""
        return None

    def _feedback(self, task: Task) -> str:
        """What a worker is told about a task, beside an attempt's output and grades."""
        return "" if task.ground_truth is None else f"Expected answer: {task.ground_truth}"

    def _grader_parts(self) -> Iterable[object]:
        """What else decides a grade: modules, functions, files or plain values."""
        return ()

    def _settings(self) -> Iterable[object]:
        """The settings that decide an outcome."""
        return [item for item in self.config if item[0] not in BenchmarkConfig.model_fields]

    def load(self) -> Self:
        if self._splits:
            return self
        tasks: dict[str, Task] = {}
        for task in self._iter_tasks():
            if task.task_id in tasks:
                raise SetupError(
                    f"the benchmark {self.name} has two tasks with id {task.task_id!r}"
                )
            tasks[task.task_id] = task
        if not tasks:
            raise SetupError(f"the benchmark {self.name} has no tasks")
        config = self.config
        declared = {task_id: self._split_of(task) for task_id, task in tasks.items()}
        parts = divide(declared, config.splits, seed=config.seed, limit=config.limit)
        self._fingerprint = self._identify(tasks)
        self._index = {task_id: tasks[task_id] for ids in parts.values() for task_id in ids}
        self._splits = {name: tuple(tasks[id_] for id_ in ids) for name, ids in parts.items()}
        sizes = ", ".join(f"{len(ids):,} {name}" for name, ids in parts.items())
        log.info("%s: %s, of %s tasks", self.name, sizes, f"{len(tasks):,}")
        return self

    @property
    def train(self) -> tuple[Task, ...]:
        return self._loaded()._splits["train"]

    @property
    def dev(self) -> tuple[Task, ...]:
        return self._loaded()._splits["dev"]

    @property
    def test(self) -> tuple[Task, ...]:
        return self._loaded()._splits["test"]

    @property
    def fingerprint(self) -> str:
        """Covers the tasks and the grader, but not which split a task is in."""
        return self._loaded()._fingerprint

    def task(self, task_id: str) -> Task:
        if task_id not in self._loaded()._index:
            raise SetupError(f"no split of the benchmark {self.name} has a task {task_id!r}")
        return self._index[task_id]

    def judge(self, trajectory: Trajectory, reward: Reward | None = None) -> Trajectory:
        """Fill in `score`, `metrics` and `feedback`.

        An agent that did not finish scores 0, unless an environment has judged what it left.
        """
        task = _task_of(trajectory)
        notes, usage = [trajectory.feedback], trajectory.usage
        if reward:
            grades = self._checked_grades(lambda: reward.metrics, task)
            notes.append(reward.feedback)
            usage += reward.usage
        elif trajectory.status == "ok":
            grades = self._checked_grades(lambda: self.grade(trajectory), task)
        else:
            grades = {self.primary_metric: 0.0}
            notes.append(f"No answer ({trajectory.status}). {trajectory.error_message or ''}")
        if trajectory.truncated:
            notes.append("The output was cut off at the token limit.")
        notes.append(self._feedback(task))
        return trajectory.model_copy(
            update={
                "score": grades[self.primary_metric],
                "metrics": freeze({**trajectory.metrics, **grades}),
                "feedback": "\n".join(note.strip() for note in notes if note),
                "usage": usage,
            }
        )

    def _checked_grades(self, grade: Callable[[], object], task: Task) -> dict[str, float]:
        grader = f"the grader of {self.name}, on task {task.task_id!r},"
        try:
            grades = grade()
        except GermlineError:
            raise
        except Exception as error:
            raise SetupError(f"{grader} raised {type(error).__name__}: {error}") from error
        if not isinstance(grades, Mapping) or self.primary_metric not in grades:
            raise SetupError(f"{grader} gave {grades!r}, with no metric {self.primary_metric!r}")
        for metric, value in grades.items():
            if not hasattr(value, "__float__") or not math.isfinite(value):
                raise SetupError(f"{grader} gave {value!r} for {metric!r}, not a finite number")
        return {metric: float(value) for metric, value in grades.items()}

    def _validate(self, config: BenchmarkConfig | Mapping[str, Any] | None) -> BenchmarkConfig:
        if isinstance(config, BenchmarkConfig) and not isinstance(config, self.Config):
            config = config.model_dump(exclude_unset=True)
        try:
            config = self.Config.model_validate(config or {})
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(["benchmark", *map(str, first["loc"])])
            raise SetupError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from None
        # `module:Class` says where a benchmark is, not what it is called.
        if config.name not in (None, self.name) and ":" not in str(config.name):
            raise SetupError(f"these settings are for {config.name!r}, not for {self.name!r}")
        return config

    def _loaded(self) -> Self:
        if not self._splits:
            raise SetupError(f"the benchmark {self.name} has no tasks until load() is called")
        return self

    def _identify(self, tasks: Mapping[str, Task]) -> str:
        classes = [each for each in type(self).__mro__ if each not in (ABC, object)]
        settings = [*self._settings()]
        grader = [self.name, self.primary_metric, settings, classes, *self._grader_parts()]
        return digest([*grader, *(tasks[task_id] for task_id in sorted(tasks))])


def _task_of(trajectory: Trajectory) -> Task:
    if trajectory.task is None:
        raise SetupError("a trajectory with no task cannot be graded")
    return trajectory.task


def _needing_a_task(grade: Callable[..., Mapping[str, float]]) -> Callable[..., Any]:
    @functools.wraps(grade)
    def checked(self: Benchmark, trajectory: Trajectory) -> Mapping[str, float]:
        _task_of(trajectory)
        return grade(self, trajectory)

    return checked
