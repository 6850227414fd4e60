"""The contract between the engine and whatever runs its evaluations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from germline.evolve.results import Task, Trajectory
from germline.store import Snapshot


@dataclass(frozen=True)
class Job:
    """One evaluation of one snapshot, whole, whatever its scope."""

    snapshot: Snapshot
    results_dir: Path
    """Where the evaluator writes. The executor makes it, empty."""
    task: Task | None = None
    """None for a program, whose evaluator brings its own."""
    sample: int = 0
    interrupted: bool = False
    """A killed driver had started this job, so finished results in `results_dir` stand."""


class Executor(ABC):
    """Runs jobs, inside `async with`. It never writes to the run's store.

    The engine keeps at most `slots` jobs in flight. Cancelling `run` ends all that it started.
    """

    slots: int
    timeout: float
    """In seconds. A cached timeout stands only while the limit is no higher."""
    fingerprint: str
    """Covers all that decides an outcome, apart from the snapshot, the task and the sample."""
    advice: str = ""
    """What the executor has learnt from watching the run, for later prompts."""

    @abstractmethod
    async def run(self, job: Job) -> Trajectory:
        """Return the outcome, however the candidate failed.

        Raise `MachineryError` if the job may succeed when tried again, and `SetupError` if no
        job can.
        """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None
