"""Tasks, attempts at them, and what a set of attempts adds up to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, FiniteFloat

from germline.evolve.schema import Frozen, FrozenDict, FrozenMapping, freeze

Status = Literal["ok", "incorrect", "timeout", "crashed"]


class Task(Frozen):
    """One problem of a benchmark."""

    task_id: str
    question: str = ""
    ground_truth: Annotated[Any, AfterValidator(freeze)] = None
    env: FrozenMapping = Field(default_factory=FrozenDict)
    metadata: FrozenMapping = Field(default_factory=FrozenDict)


class Usage(Frozen):
    """What model calls consumed. `input_tokens` includes the cached ones."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    """In dollars, over the calls whose price is known."""
    unpriced_calls: int = 0

    def __add__(self, other: Usage) -> Usage:
        theirs = vars(other)
        return Usage(**{name: value + theirs[name] for name, value in vars(self).items()})


class Trajectory(Frozen):
    """One attempt: a worker's call, an agent's rollout on a task, or a program's evaluation."""

    task: Task | None = None
    status: Status = "ok"
    output: str = ""
    truncated: bool = False
    """Whether the output stopped at a token limit."""
    messages: tuple[FrozenMapping, ...] = ()
    metrics: FrozenMapping = Field(default_factory=FrozenDict)
    """Figures that a worker may see."""
    private_metrics: FrozenMapping = Field(default_factory=FrozenDict)
    """Figures that never reach a prompt."""
    score: FiniteFloat | None = None
    """None until graded, and for a program that is not `ok`."""
    task_scores: FrozenMapping = Field(default_factory=FrozenDict)
    """Scores by task id, from an evaluator that runs many tasks at once."""
    feedback: str = ""
    usage: Usage = Field(default_factory=Usage)
    usage_charged: bool = False
    """Whether the gateway has already charged `usage` to the run's budget, call by call."""
    seconds: float = 0.0
    error_message: str | None = None

    def on(self, task: Task | None) -> Trajectory:
        """The same, as an attempt at that task."""
        return self if task is self.task else self.model_copy(update={"task": task})


@dataclass(frozen=True)
class Results:
    """The attempts that make up one evaluation of a snapshot."""

    trajectories: tuple[Trajectory, ...] = ()

    @cached_property
    def score(self) -> float | None:
        """The mean score. There is none if there are no attempts, or if one has no score."""
        scores = [each.score for each in self.trajectories if each.score is not None]
        return _mean(scores) if scores and len(scores) == len(self.trajectories) else None

    @cached_property
    def per_task(self) -> Mapping[str, float]:
        """Each task's mean score over its samples. A program's tasks are its evaluator's."""
        samples: defaultdict[str, list[float]] = defaultdict(list)
        for each in self.trajectories:
            if each.score is None:
                continue
            scores = {each.task.task_id: each.score} if each.task else each.task_scores
            for task_id, score in scores.items():
                samples[task_id].append(score)
        return FrozenDict({task_id: _mean(scores) for task_id, scores in samples.items()})

    @property
    def failure(self) -> Trajectory | None:
        """The first attempt without a score, which is why the whole has none."""
        return next((each for each in self.trajectories if each.score is None), None)

    @property
    def status(self) -> Status:
        return self.failure.status if self.failure else "ok"

    def coverage(self, **splits: Sequence[Task]) -> str:
        """Say which tasks and samples the score is over, as in `20 dev tasks, 1 sample`."""
        ids = {each.task.task_id for each in self.trajectories if each.task}
        samples = _count(len(self.trajectories) // max(1, len(ids)), "sample")
        if not ids:
            return samples
        names = (name for name, tasks in splits.items() if any(t.task_id in ids for t in tasks))
        return f"{_count(len(ids), ' '.join([*names, 'task']))}, {samples}"


def _mean(scores: list[float]) -> float:
    """`statistics.mean` is exact and cannot overflow, but it is slow."""
    return scores[0] if len(scores) == 1 else mean(scores)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
