"""What a run has spent, and what its budget still allows."""

import math
import time
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from germline.evolve.errors import BudgetReached
from germline.evolve.results import Status, Trajectory, Usage
from germline.evolve.settings import Budget
from germline.store import Store

Entry = tuple[str, str, Any]
"""A record's kind, key and value."""

MAX_UNPRICED_CALLS = 10
"""In a row, after which a budget in dollars is taken to be blind."""


class Spent(BaseModel):
    usage: Usage = Field(default_factory=Usage)
    outcomes: dict[Status, int] = {}
    """Evaluations that ran, by status. Cache hits are free."""
    evaluation_cost: float = 0.0
    """The dollars in `usage` that evaluations spent."""
    seconds: float = 0.0

    @property
    def evaluations(self) -> int:
        return sum(self.outcomes.values())

    @classmethod
    def read(cls, store: Store) -> Spent:
        return cls.model_validate(store.records.get("run", "spent") or {})


class Meter:
    """Stops new work at a limit. Work that is under way, and so paid for, always finishes."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self._store = store
        self._budget = budget
        self.spent = Spent.read(store)
        self._began = time.monotonic() - self.spent.seconds
        self._halted: str | None = None
        self._reserved = 0
        self._unpriced = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def charge_call(self, call: Trajectory, *entries: Entry) -> None:
        """Count a call and write its records, together or not at all."""
        if call.usage.calls and not call.usage_charged:
            self.spent.usage += call.usage
            self._unpriced = call.usage.unpriced_calls and self._unpriced + 1
        self.save(entries)

    def charge_evaluation(self, outcome: Trajectory, *entries: Entry) -> None:
        self.spent.outcomes[outcome.status] = self.spent.outcomes.get(outcome.status, 0) + 1
        self.spent.evaluation_cost += outcome.usage.cost
        self.charge_call(outcome, *entries)

    def save(self, entries: Iterable[Entry] = ()) -> None:
        self.spent.seconds = round(self.seconds, 3)
        self._store.records.write([*entries, ("run", "spent", self.spent.model_dump())])

    @property
    def generations_left(self) -> float:
        return _left(self._budget.generations, self._store.latest_generation or 0)

    @property
    def evaluations_left(self) -> float:
        return _left(self._budget.evaluations, self.spent.evaluations)

    def halt(self, reason: str) -> None:
        """End the run early, as at a target score. The first reason stands."""
        self._halted = self._halted or reason

    def reached(self, *, evaluations_needed: int = 1, calls_in_flight: int = 0) -> str | None:
        """The limit that rules out another candidate, if any does."""
        if self._halted:
            return self._halted
        if self.generations_left < 1:
            return f"reached generation {self._budget.generations}"
        if self.evaluations_left < evaluations_needed:
            return self._out_of_evaluations()
        if _left(self._budget.seconds, self.seconds) <= 0:
            return f"used the budget of {self._budget.seconds:g} seconds"
        return self._out_of_calls(calls_in_flight, evaluations_needed - 1)

    def admit_call(self) -> None:
        if reason := self._out_of_calls(0, 0):
            raise BudgetReached(reason)

    def admit_commit(self) -> None:
        if self.generations_left < 1:
            raise BudgetReached(f"reached generation {self._budget.generations}")

    def admit_evaluation(self, *, running: int) -> None:
        if self.evaluations_left - running < 1:
            raise BudgetReached(self._out_of_evaluations())

    def reserve(self, evaluations: int) -> None:
        """Keep back the dollars that this many evaluations are likely to cost."""
        self._reserved = evaluations

    def lift(self) -> None:
        """End the search's limits, for scoring that is not search."""
        self._budget = Budget()

    def _out_of_evaluations(self) -> str:
        return f"used the budget of {self._budget.evaluations} evaluations"

    def _out_of_calls(self, in_flight: int, evaluations_to_come: int) -> str | None:
        each = self.spent.evaluation_cost / max(1, self.spent.evaluations)
        reserve = each * (self._reserved + evaluations_to_come)
        if _left(self._budget.dollars, self.spent.usage.cost + reserve) <= 0:
            return f"used the budget of ${self._budget.dollars:g}"
        if self._budget.dollars and self._unpriced >= MAX_UNPRICED_CALLS:
            return "replies carry no token counts, so use budget.calls in place of budget.dollars"
        if _left(self._budget.calls, self.spent.usage.calls + in_flight) < 1:
            return f"used the budget of {self._budget.calls} model calls"
        return None


def _left(limit: float | None, used: float) -> float:
    return math.inf if limit is None else limit - used
