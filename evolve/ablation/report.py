"""What an ablation found: the record that `germline ablate --json` prints."""

from germline.evolve.ablation.changes import Kind
from germline.evolve.results import Status
from germline.evolve.schema import Frozen


class Undone(Frozen):
    """A probe that lacks one change."""

    status: Status
    score: float | None
    loss: float | None
    """How much worse it is than with the change, also when the run minimises."""
    error: str | None = None


class Finding(Frozen):
    path: str
    kind: Kind
    line: int | None
    """Where it begins in the winner's file, from 1."""
    removed: str
    added: str
    generation: int
    """The candidate that introduced it."""
    subject: str
    kept: bool
    """Whether it is part of the minimal patch."""
    from_winner: Undone | None
    """None if the budget ended first."""
    from_minimal: Undone | None


class Standing(Frozen):
    generation: int
    commit: str
    score: float | None


class Check(Frozen):
    """Scores on samples that had no part in choosing the patch."""

    samples: int
    winner: float
    minimal: float


class Report(Frozen):
    start: Standing
    winner: Standing
    minimal: Standing
    changes: tuple[Finding, ...]
    over: str
    """The tasks and samples behind each probe's score."""
    noise: float
    """The standard deviation of one sample of the winner's score."""
    tolerance: float
    check: Check | None
    """None if the minimal patch is the winner itself."""
    cut_short: str | None
    """Why a smaller patch may have been missed."""
    evaluations: int
    """Those that ran. Cache hits are free."""
    cost: float
