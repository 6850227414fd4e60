"""What a run evolves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from germline.evolve.executor import Executor
from germline.evolve.results import Results, Task, Trajectory
from germline.store import Snapshot


@dataclass(frozen=True)
class Target:
    """A program with its evaluator, or an agent on a benchmark."""

    snapshot: Snapshot
    """The start, under the widest scope that the user allows."""
    executor: Executor
    instruction_file: str | None = None
    """The one file that algorithms which evolve a single prompt rewrite."""
    activate: Callable[[Snapshot], None] | None = None
    """Told of the winner at the end."""


def scored_tasks(results: Results) -> tuple[Task, ...]:
    """The tasks that a program's evaluator gave scores of their own."""
    task_ids = {task_id for attempt in results.trajectories for task_id in attempt.task_scores}
    return tuple(Task(task_id=task_id) for task_id in sorted(task_ids))


@dataclass(frozen=True)
class Slice(Results):
    """A program's evaluation, seen as one attempt at each of some of its tasks."""

    whole: Results = field(default_factory=Results)

    @classmethod
    def of(cls, whole: Results, tasks: Sequence[Task]) -> Slice:
        attempts = (
            _attempt(evaluation, task, first=task is tasks[0])
            for task in tasks
            for evaluation in whole.trajectories
        )
        return cls(tuple(attempts), whole)


def _attempt(evaluation: Trajectory, task: Task, *, first: bool) -> Trajectory:
    """What the evaluator said covers every task, so only the first attempt carries it."""
    attempt = evaluation if first else Trajectory(status=evaluation.status)
    if evaluation.score is None:
        return attempt.on(task)
    if task.task_id not in evaluation.task_scores:
        reason = f"the evaluator gave no score for the task {task.task_id!r}"
        return Trajectory(task=task, status="incorrect", error_message=reason)
    return attempt.model_copy(update={"task": task, "score": evaluation.task_scores[task.task_id]})
