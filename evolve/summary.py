"""A run in one record: what `result.json` holds and `germline status` prints."""

from typing import Literal

from germline.evolve.candidates import read_candidate
from germline.evolve.comparison import Comparison
from germline.evolve.meter import Spent
from germline.evolve.results import Status
from germline.evolve.schema import Frozen
from germline.store import Snapshot, Store

State = Literal["running", "finished", "interrupted", "failed"]


class Progress(Frozen):
    """Where the driver stands."""

    state: State = "running"
    reason: str | None = None
    evaluator: str | None = None
    test: Comparison | None = None

    @classmethod
    def read(cls, store: Store) -> Progress:
        return cls.model_validate(store.records.get("run", "progress") or {})


class Summary(Frozen):
    state: State
    reason: str | None
    start_score: float | None
    best_score: float | None
    best_generation: int | None
    best_commit: str | None
    test: Comparison | None
    """The start and the winner on the test split, if there is one."""
    generations: int
    evaluations: int
    outcomes: dict[Status, int]
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float
    unpriced_calls: int
    seconds: float


def summarize(store: Store) -> Summary:
    progress, spent, best = Progress.read(store), Spent.read(store), store.best

    def score(snapshot: Snapshot | None) -> float | None:
        candidate = read_candidate(store, snapshot) if snapshot else None
        return candidate.score if candidate and candidate.evaluator == progress.evaluator else None

    return Summary(
        state=progress.state,
        reason=progress.reason,
        start_score=score(None if store.latest_generation is None else store.get(0)),
        best_score=score(best),
        best_generation=best.generation if best else None,
        best_commit=best.commit_id if best else None,
        test=progress.test,
        generations=store.latest_generation or 0,
        evaluations=spent.evaluations,
        outcomes=spent.outcomes,
        model_calls=spent.usage.calls,
        seconds=spent.seconds,
        **spent.usage.model_dump(exclude={"calls"}),
    )


def summarize_from_outside(store: Store) -> Summary:
    """A killed driver could not record that it stopped."""
    summary = summarize(store)
    if summary.state == "running" and not store.has_driver():
        return summary.model_copy(update={"state": "interrupted", "reason": "its driver is gone"})
    return summary
