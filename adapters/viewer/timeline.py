"""A run's headline and its candidates, kept up to date for pages that ask what is new."""

import threading
import time
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from germline.evolve.candidates import Candidate, read_candidate, read_candidates
from germline.evolve.summary import Progress, summarize_from_outside
from germline.store import Store

RECENT = 1000
"""How far back a pending candidate is expected to get its score soon."""
REST_PER_SWEEP = 20
"""Any candidate may be scored again. Reading them all takes at most 1/20 of the time."""


class Row(NamedTuple):
    """What the page shows of a `Candidate`, in a fifth of its memory."""

    generation: int
    commit: str
    parents: tuple[int, ...]
    operator: str
    model: str | None
    group: str | None
    subject: str
    status: str
    score: float | None
    evaluator: str | None
    over: str | None
    error: str | None
    decision: str | None
    at: float
    spent: float
    cost: float


class Timeline:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self.candidates: list[Row] = []
        self._changes: list[int] = []
        """A generation for each change seen. A cursor is a position in this list."""
        self._swept_at: dict[str, Any] | None = None
        self._next_sweep = 0.0

    def since(self, cursor: int) -> dict[str, Any]:
        """The headline, and the candidates that are new or changed since an earlier answer."""
        with self._lock:
            # First, so that it never names a candidate that the page lacks.
            headline = self._headline()
            self._catch_up(headline)
            return {
                "headline": headline,
                "columns": Row._fields,
                "rows": [self.candidates[each] for each in sorted(set(self._changes[cursor:]))],
                "cursor": len(self._changes),
            }

    def _headline(self) -> dict[str, Any]:
        store = self._store
        config = store.records.get("run", "config") or {}
        summary = summarize_from_outside(store)
        return summary.model_dump() | {
            "name": store.path.name,
            "description": config.get("description", ""),
            "algorithm": config.get("algorithm", {}).get("name"),
            "minimize": config.get("minimize", False),
            "last_generation": config.get("budget", {}).get("generations"),
            "evaluator": Progress.read(store).evaluator,
            "significant": summary.test and summary.test.significant,
        }

    def _catch_up(self, headline: dict[str, Any]) -> None:
        store, began = self._store, time.monotonic()
        if headline != self._swept_at and began >= self._next_sweep:
            self._take(read_candidates(store))
            ended = time.monotonic()
            self._swept_at, self._next_sweep = headline, ended + (ended - began) * REST_PER_SWEEP
            return
        latest = store.latest_generation
        pending = [c.generation for c in self.candidates[-RECENT:] if c.status == "pending"]
        new = range(len(self.candidates), 0 if latest is None else latest + 1)
        self._take(read_candidate(store, store.get(each)) for each in (*pending, *new))

    def _take(self, candidates: Iterable[Candidate]) -> None:
        for row in map(Row._make, map(attrgetter(*Row._fields), candidates)):
            place = slice(row.generation, row.generation + 1)
            if self.candidates[place] != [row]:
                self.candidates[place] = [row]
                self._changes.append(row.generation)
