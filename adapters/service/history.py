"""What the service remembers of a run, and when that calls for an analysis."""

import json
from typing import Any

from pydantic import BaseModel

from germline.adapters.service.protocol import MAX_TEXT, Observation, Order, RunInfo
from germline.adapters.service.settings import AnalysisSettings
from germline.evolve.results import Trajectory
from germline.evolve.text import clip


def observation(outcome: Trajectory) -> Observation:
    """Private metrics are left behind."""
    return Observation(
        status=outcome.status,
        score=outcome.score,
        metrics=clip(json.dumps(outcome.metrics), MAX_TEXT) if outcome.metrics else "",
        remarks=clip(outcome.error_message or outcome.feedback, MAX_TEXT),
    )


class Row(BaseModel):
    """One candidate, by its first outcome under the latest evaluator that has scored it."""

    generation: int
    snapshot: str
    parents: list[int]
    subject: str
    outcome: Observation
    fingerprint: str | None = None
    added: dict[str, Any] = {}
    """The figures of the agent's evaluators."""

    @classmethod
    def of(cls, order: Order, outcome: Observation, added: dict[str, Any]) -> Row:
        known = {"generation", "snapshot", "parents", "subject", "fingerprint"}
        return cls(**order.model_dump(include=known), outcome=outcome, added=added)


def row_key(run: str, generation: int) -> str:
    return f"{run}/{generation:09d}"


class Standing(BaseModel):
    run: RunInfo
    candidates: int = 0
    best: Row | None = None
    latest: Row | None = None
    improved_at: int = 0
    analysed_at: int = 0
    """Both count candidates."""
    version: int = 0
    """Of what `GET /analysis` answers."""

    def after(self, row: Row, run: RunInfo) -> Standing:
        changes: dict[str, Any] = {"run": run, "candidates": self.candidates + 1}
        score, best = row.outcome.score, self.best
        record = best.outcome.score if best and best.fingerprint == row.fingerprint else None
        if row.outcome.status == "ok" and score is not None:
            if record is None or (score < record if run.minimize else score > record):
                changes |= {"best": row, "improved_at": self.candidates + 1}
            if row.added:
                changes |= {"latest": row, "version": self.version + 1}
        return self.model_copy(update=changes)

    def occasion(self, settings: AnalysisSettings) -> str | None:
        """Why the agent should wake now, if it should."""
        if self.analysed_at < self.improved_at + settings.plateau <= self.candidates:
            stalled = self.candidates - self.improved_at
            return f"the last {stalled} candidates have not improved on the best score"
        if (fresh := self.candidates - self.analysed_at) >= settings.every:
            return f"{fresh} new candidates have been scored"
        return None
