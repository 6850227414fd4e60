"""Scoring subsets of the changes, within the ablation's own budget."""

import math
from collections.abc import Callable, Iterable, Sequence

from germline.evolve.ablation.changes import Change, with_changes
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import BudgetReached
from germline.evolve.evaluations import Evaluations
from germline.evolve.meter import Entry, Meter, Spent
from germline.evolve.results import Results, Task, Trajectory
from germline.evolve.run import Run
from germline.evolve.settings import Budget
from germline.store import DraftRefused, Snapshot

Subset = frozenset[int]
"""Changes, by their place in the list."""


class Allowance(Meter):
    """Counts evaluations apart from the run's, whose budget is left for a later resume."""

    def __init__(self, run: Run, dollars: float | None, on_charge: Callable[[], object]) -> None:
        super().__init__(run.store, Budget())
        self.spent = Spent()
        self.limit = math.inf
        self.held_back = 0
        """Evaluations that the search must leave for the final check."""
        self._run, self._dollars, self._on_charge = run, dollars or math.inf, on_charge

    @property
    def evaluations_left(self) -> float:
        return self.limit - self.held_back - self.spent.evaluations

    def admit_evaluation(self, *, running: int) -> None:
        if self.evaluations_left - running < 1:
            raise BudgetReached(f"used the budget of {self.limit:,.0f} evaluations")
        typical = self.spent.evaluation_cost / max(1, self.spent.evaluations)
        if self.spent.evaluation_cost + typical * (running + self.held_back) >= self._dollars:
            raise BudgetReached(f"used the budget of ${self._dollars:g}")

    def charge_call(self, call: Trajectory, *entries: Entry) -> None:
        """Money is spent whoever spends it, so model calls do count in the run's totals."""
        if call.usage.calls:
            self._run.meter.charge_call(call, *entries)
        else:
            self._run.store.records.write(entries)
        self._on_charge()


class Probes:
    def __init__(
        self,
        algorithm: Algorithm,
        winner: Snapshot,
        changes: Sequence[Change],
        allowance: Allowance,
    ) -> None:
        run = algorithm.run
        self._start, self._winner = algorithm.start.with_full_scope(), winner
        self._changes = changes
        self._evaluations = Evaluations(
            run.store, algorithm.target.executor, allowance, run.folders
        )
        self.tasks: Sequence[Task | None] = [*(algorithm.selection_tasks or [])] or [None]
        self.slots = algorithm.target.executor.slots
        self.everything: Subset = frozenset(range(len(changes)))

    def snapshot(self, subset: Iterable[int]) -> Snapshot:
        changes = [self._changes[index] for index in sorted(subset)]
        if len(changes) == len(self._changes):
            return self._winner
        return with_changes(self._start, self._winner, changes) if changes else self._start

    async def score(self, subset: Subset, samples: range) -> Results:
        """The attempts with these sample numbers. All earlier ones should have been taken."""
        try:
            snapshot = self.snapshot(subset)
        except DraftRefused as error:
            # As when a file is added where a folder has not been deleted.
            return Results((Trajectory(status="incorrect", error_message=str(error)),))
        results = await self._evaluations.evaluate(snapshot, self.tasks, samples.stop)
        attempts = enumerate(results.trajectories)
        return Results(tuple(each for n, each in attempts if n % samples.stop in samples))
