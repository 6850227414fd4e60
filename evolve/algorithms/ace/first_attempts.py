"""Online, the running score: the mean of the attempts made before learning from their tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from germline.evolve.results import Results, Task, Trajectory


@dataclass(frozen=True)
class FirstAttempts(Results):
    """One attempt stands for them all, so that adding to them costs the same however many."""

    total: Fraction = Fraction(0)
    attempts: int = 0
    tasks: int = 0

    def adding(self, results: Results) -> FirstAttempts:
        total = self.total + sum(Fraction(each.score or 0) for each in results.trajectories)
        attempts = self.attempts + len(results.trajectories)
        mean = Trajectory(score=float(total / attempts))
        return FirstAttempts((mean,), total, attempts, self.tasks + len(results.per_task))

    def coverage(self, **splits: Sequence[Task]) -> str:
        return f"the first attempts at {self.tasks} of train's tasks"
