"""What each operator and model consumed, the proposals that made no candidate included."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

from germline.evolve import journal
from germline.evolve.candidates import Candidate
from germline.evolve.steps import Checkpoint
from germline.store import Store


@dataclass(slots=True)
class _Step:
    generation: int | None = None
    planned: str = "other"
    """The operator to charge if the step made no candidate."""
    by_model: dict[str | None, Counter[str]] = field(default_factory=dict)


class Spending:
    """Reads the journal once, and after that only the steps that were open or are new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._steps: dict[int, _Step] = {}
        self._checkpoint: Checkpoint | None = None

    def totals(self, candidates: Sequence[Candidate]) -> list[dict[str, Any]]:
        """For each pair of operator and model: the fields of `Usage`, and `refused`."""
        totals: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        with self._lock:
            self._catch_up()
            for step in self._steps.values():
                operator = step.planned
                if step.generation is not None and step.generation < len(candidates):
                    operator = candidates[step.generation].operator
                for model, amounts in step.by_model.items():
                    totals[operator, model].update(amounts)
        return [
            {"operator": operator, "model": model, **amounts}
            for (operator, model), amounts in totals.items()
        ]

    def _catch_up(self) -> None:
        records, earlier = self._store.records, self._checkpoint
        checkpoint = Checkpoint.model_validate(records.get("run", "checkpoint") or {})
        prefixes = [""]
        if earlier:
            last, _ = next(records.scan(journal.KIND, reverse=True), ("0", None))
            new = range(earlier.next_step, journal.step_of(last) + 1)
            unsettled = (journal.OUTSIDE_STEPS, *earlier.open_steps, *new)
            prefixes = [journal.step_prefix(step) for step in unsettled]
        found = chain.from_iterable(records.scan(journal.KIND, prefix) for prefix in prefixes)
        for number, entries in groupby(found, lambda record: journal.step_of(record[0])):
            self._steps[number] = _tally(entries)
        self._checkpoint = checkpoint


def _tally(entries: Iterable[tuple[str, dict[str, Any]]]) -> _Step:
    step, model = _Step(), None
    for key, entry in entries:  # In key order, so calls come before their refusals.
        match entry_kind(key):
            case "call":
                model = entry["worker"]
                step.by_model.setdefault(model, Counter()).update(entry["reply"].get("usage", {}))
            case "refusal":
                step.by_model.setdefault(model, Counter())["refused"] += 1
            case "commit":
                step.generation = entry["generation"]
            case "decision":
                step.planned = str(entry.get("operator", step.planned))
    return step


def entry_kind(key: str) -> str:
    """The `call` of `000000007/fork-2/call-1`."""
    return key.rpartition("/")[2].rpartition("-")[0]
