"""Making drafts into candidates, and what is recorded about each."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

import xxhash

from germline.evolve import journal
from germline.evolve.edits import sketch
from germline.evolve.errors import Refused
from germline.evolve.folders import Folders
from germline.evolve.meter import Entry, Meter
from germline.evolve.results import Results, Status
from germline.evolve.schema import Frozen
from germline.evolve.text import first_line
from germline.store import File, Snapshot, Store

log = logging.getLogger("germline")

_ROWS_KEPT = 1024


class Candidate(Frozen):
    """One row of `germline candidates`."""

    generation: int
    commit: str
    snapshot: str
    parents: tuple[int, ...]
    operator: str
    model: str | None
    subject: str
    step: int | None
    sketch: int
    """Equal for candidates that differ only cosmetically."""
    group: str | None = None
    """The part of the population that it was bred for, such as an island."""
    at: float = 0.0
    """The run's seconds when it was committed."""
    spent: float = 0.0
    """The run's dollars by then."""
    cost: float = 0.0
    """The dollars of the calls that made it."""
    status: Status | Literal["pending"] = "pending"
    score: float | None = None
    evaluator: str | None = None
    """The fingerprint of the evaluator that gave the score."""
    over: str | None = None
    """The tasks and samples behind the score."""
    error: str | None = None
    decision: str | None = None

    def __str__(self) -> str:
        outcome = self.status if self.score is None else f"{self.score:.10g}"
        remarks = "; ".join(filter(None, (self.decision, self.error)))
        return f"gen_{self.generation} {self.operator} {outcome}: {self.subject} [{remarks}]"


class Duplicate(Refused):
    def __init__(self, draft: Snapshot, original: Snapshot) -> None:
        difference = "" if draft.id == original.id else ", apart from comments and spacing"
        super().__init__(f"the result is the same as gen_{original.generation}{difference}")
        self.original = original


def _key(generation: int | None) -> str:
    return f"{generation:09d}"


def read_candidate(store: Store, snapshot: Snapshot) -> Candidate:
    """What is known of a candidate, also one that was committed outside the engine."""
    record = store.records.get("candidate", _key(snapshot.generation))
    return Candidate.model_validate(record) if record else _describe(snapshot, sketch=0)


def read_candidates(store: Store) -> Iterator[Candidate]:
    if store.latest_generation is None:
        return
    recorded = store.records.scan("candidate")
    key, record = next(recorded, (None, None))
    for generation in range(store.latest_generation + 1):
        if key == _key(generation):
            yield Candidate.model_validate(record)
            key, record = next(recorded, (None, None))
        else:
            yield read_candidate(store, store.get(generation))


def _describe(snapshot: Snapshot, sketch: int, **figures: Any) -> Candidate:
    assert snapshot.generation is not None and snapshot.commit_id is not None
    trailers = snapshot.trailers
    return Candidate(
        generation=snapshot.generation,
        commit=snapshot.commit_id,
        snapshot=snapshot.id,
        parents=tuple(each.generation for each in snapshot.parents if each.generation is not None),
        operator=trailers.get("Operator", "edit" if snapshot.generation else "start"),
        model=trailers.get("Model"),
        group=trailers.get("Group"),
        subject=snapshot.message,
        step=journal.step_of(trailers["Step"]) if "Step" in trailers else None,
        sketch=sketch,
        **figures,
    )


class Candidates:
    def __init__(self, store: Store, meter: Meter, folders: Folders) -> None:
        self._store = store
        self._meter = meter
        self._folders = folders
        self._file_sketch = lru_cache(1024)(_file_sketch)
        self._sketch = lru_cache(1)(self._work_out_sketch)
        self._rows: dict[int | None, Candidate] = {}
        """The latest ones read or written. Only a run's driver writes them."""

    def read(self, snapshot: Snapshot) -> Candidate:
        return self._rows.get(snapshot.generation) or self._keep(
            read_candidate(self._store, snapshot)
        )

    def recover(self) -> None:
        """Register commits that have no record: the start, or one made just before a kill."""
        last, _ = next(self._store.records.scan("candidate", reverse=True), ("-1", None))
        for generation in range(int(last) + 1, (self._store.latest_generation or 0) + 1):
            snapshot = self._store.get(generation)
            self._register(snapshot, self._sketch_of(snapshot) if generation else 0)

    def original_of(self, draft: Snapshot, *, cosmetic: bool) -> Snapshot | None:
        """The earlier candidate that a draft repeats."""
        generation = self._store.records.get("seen", draft.id)
        if generation is None and cosmetic:
            generation = self._store.records.get("seen", f"{self._sketch_of(draft):032x}")
        return None if generation is None else self._store.get(generation)

    def publish(
        self,
        draft: Snapshot,
        *,
        message: str,
        trailers: dict[str, str],
        other_parents: Sequence[Snapshot],
    ) -> Snapshot:
        step = journal.current().step
        trailers = {"Group": step.group, **trailers} if step.group else trailers
        snapshot = draft.publish(message=message, trailers=trailers, other_parents=other_parents)
        self._register(snapshot, self._sketch_of(draft), step.take_cost())
        return snapshot

    def record(
        self, snapshot: Snapshot, results: Results, *, evaluator: str, over: str, decision: str
    ) -> None:
        """Write down the score that an algorithm selects on, and what it decided."""
        candidate = self.read(snapshot)
        failure = results.failure
        verdict = {
            "score": results.score,
            "status": results.status,
            "error": first_line(failure.error_message or "") or None if failure else None,
            "over": over,
            "evaluator": evaluator,
            "decision": decision or candidate.decision,
        }
        if not verdict.items() <= vars(candidate).items():
            recorded = candidate.model_copy(update=verdict)
            row = ("candidate", _key(snapshot.generation), recorded.model_dump())
            self._store.record(snapshot, verdict | {"evaluator": evaluator[:8]}, records=[row])
            log.info("%s", self._keep(recorded))

    def _register(self, snapshot: Snapshot, sketch: int, cost: float = 0.0) -> None:
        self._folders.begin_generation(snapshot)
        generation = snapshot.generation
        row = _describe(
            snapshot,
            sketch,
            at=round(self._meter.seconds, 2),
            spent=round(self._meter.spent.usage.cost, 6),
            cost=round(cost, 6),
        )
        entries: list[Entry] = [
            ("candidate", _key(generation), row.model_dump()),
            ("seen", snapshot.id, generation),
            ("seen", f"{sketch:032x}", generation),
        ]
        if key := snapshot.trailers.get("Step"):
            entries.append((journal.KIND, key, {"generation": generation}))
        self._store.records.write(entries)
        self._keep(row)

    def _keep(self, row: Candidate) -> Candidate:
        self._rows[row.generation] = row
        if len(self._rows) > _ROWS_KEPT:
            del self._rows[next(iter(self._rows))]
        return row

    def _sketch_of(self, snapshot: Snapshot) -> int:
        parents = snapshot.parents
        return self._sketch(parents[0], snapshot) if parents else int(snapshot.id[:32], 16)

    def _work_out_sketch(self, parent: Snapshot, child: Snapshot) -> int:
        """The parent's sketch with the changed files swapped, so the cost follows the change."""
        total = self.read(parent).sketch
        before, after = parent.with_full_scope().files, child.with_full_scope().files
        for path in parent.changed_paths(child):
            for file in (before.get(path), after.get(path)):
                if file is not None:
                    total ^= self._file_sketch(path, file)
        return total


def _file_sketch(path: str, file: File) -> int:
    facts = f"{file.executable} {sketch(path, file.content)} {path!a}"
    return xxhash.xxh128_intdigest(facts.encode())
