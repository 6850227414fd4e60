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


class Spent(BaseModel):
    usage: Usage = Field(default_factory=Usage)
    outcomes: dict[Status, int] = {}
    """Evaluations that ran, by status. Cache hits are free."""
    seconds: float = 0.0

    @property
    def evaluations(self) -> int:
        return sum(self.outcomes.values())

    @classmethod
    def read(cls, store: Store) -> "Spent":
        return cls.model_validate(store.records.get("run", "spent") or {})


class Meter:
    """Stops new work at a limit. Work that is under way, and so paid for, always finishes."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self._store = store
        self._budget = budget
        self.spent = Spent.read(store)
        self._began = time.monotonic() - self.spent.seconds
        self.halted: str | None = None
        """Why the run is ending early, such as a target score that it has reached."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def charge_call(self, call: Trajectory, *entries: Entry) -> None:
        """Count a call and write its records, together or not at all."""
        if call.usage.calls and not call.usage_charged:
            self.spent.usage += call.usage
        self.save(entries)

    def charge_evaluation(self, outcome: Trajectory, *entries: Entry) -> None:
        self.spent.outcomes[outcome.status] = self.spent.outcomes.get(outcome.status, 0) + 1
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

    @property
    def calls_left(self) -> float:
        return _left(self._budget.calls, self.spent.usage.calls)

    def reached(self, *, evaluations_needed: int = 1) -> str | None:
        """The limit that rules out another candidate, if any does."""
        if self.halted:
            return self.halted
        if self.generations_left < 1:
            return f"reached generation {self._budget.generations}"
        if self.evaluations_left < evaluations_needed:
            return f"used the budget of {self._budget.evaluations} evaluations"
        if _left(self._budget.seconds, self.seconds) <= 0:
            return f"used the budget of {self._budget.seconds:g} seconds"
        return self._spent_on_models()

    def admit_call(self) -> None:
        """Refuse a model call that there is no budget for."""
        if reason := self._spent_on_models():
            raise BudgetReached(reason)

    def _spent_on_models(self) -> str | None:
        if _left(self._budget.dollars, self.spent.usage.cost) <= 0:
            return f"used the budget of ${self._budget.dollars:g}"
        if self.calls_left < 1:
            return f"used the budget of {self._budget.calls} model calls"
        return None


def _left(limit: float | None, used: float) -> float:
    return math.inf if limit is None else limit - used
