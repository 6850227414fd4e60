"""What each operator and model consumed, the proposals that made no candidate included."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

from germline.adapters.viewer.timeline import Row
from germline.evolve import journal
from germline.evolve.steps import Checkpoint
from germline.store import Store

_Totals = defaultdict[tuple[str, str | None], defaultdict[str, float]]
"""Amounts by operator and model."""


@dataclass(slots=True)
class _Step:
    generation: int | None = None
    planned: str = "other"
    """The operator to charge if the step made no candidate."""
    charges: list[tuple[str | None, Mapping[str, float]]] = field(default_factory=list)
    """Each with its model."""

    def add_to(self, totals: _Totals, candidates: Sequence[Row]) -> None:
        operator = self.planned
        if self.generation is not None and self.generation < len(candidates):
            operator = candidates[self.generation].operator
        for model, amounts in self.charges:
            sums = totals[operator, model]
            for name, amount in amounts.items():
                sums[name] += amount


class Spending:
    """Sums each step once it has settled, so that an answer costs only what is open or new."""

    def __init__(self, store: Store) -> None:
        self._records = store.records
        self._lock = threading.Lock()
        self._settled: _Totals = defaultdict(lambda: defaultdict(int))
        self._unsettled: set[int] = set()
        self._next_step: int | None = None

    def totals(self, candidates: Sequence[Row]) -> list[dict[str, Any]]:
        """For each pair of operator and model: the fields of `Usage`, and `refused`."""
        with self._lock:
            checkpoint = Checkpoint.model_validate(self._records.get("run", "checkpoint") or {})
            still_open = {journal.OUTSIDE_STEPS, *checkpoint.open_steps}
            settled, passing = deepcopy(self._settled), {}
            for number, step in self._news():
                is_closed = number < checkpoint.next_step and number not in still_open
                if is_closed and (step.generation or 0) < len(candidates):
                    step.add_to(settled, candidates)
                else:
                    passing[number] = step
            self._settled, self._next_step = settled, checkpoint.next_step
            self._unsettled = still_open.union(passing)
        totals = deepcopy(settled)
        for step in passing.values():
            step.add_to(totals, candidates)
        return [
            {"operator": operator, "model": model, **amounts}
            for (operator, model), amounts in totals.items()
        ]

    def _news(self) -> Iterator[tuple[int, _Step]]:
        prefixes = [""]
        if self._next_step is not None:
            last, _ = next(self._records.scan(journal.KIND, reverse=True), ("0", None))
            numbers = self._unsettled.union(range(self._next_step, journal.step_of(last) + 1))
            prefixes = [journal.step_prefix(number) for number in sorted(numbers)]
        found = chain.from_iterable(self._records.scan(journal.KIND, each) for each in prefixes)
        for number, entries in groupby(found, lambda record: journal.step_of(record[0])):
            yield number, _tally(entries)


def _tally(entries: Iterable[tuple[str, dict[str, Any]]]) -> _Step:
    step, model = _Step(), None
    for key, entry in entries:  # In key order, so calls come before their refusals.
        match entry_kind(key):
            case "call":
                model = entry["worker"]
                step.charges.append((model, entry["reply"].get("usage", {})))
            case "refusal":
                step.charges.append((model, {"refused": 1}))
            case "commit":
                step.generation = entry["generation"]
            case "decision":
                step.planned = str(entry.get("operator", step.planned))
    return step


def entry_kind(key: str) -> str:
    """The `call` of `000000007/fork-2/call-1`."""
    return key.rpartition("/")[2].rpartition("-")[0]
