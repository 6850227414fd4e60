"""What the search remembers, and what each step sets out to do."""

from pydantic import BaseModel, Field

from germline.evolve.algorithms.islands.archive import Ranges
from germline.evolve.algorithms.islands.bandit import Bandit
from germline.evolve.edits import INITIAL_STEP
from germline.evolve.schema import Frozen

BACKLOG = 16

Backlog = list[tuple[int, int]]
"""Generations that wait for something, each with its island."""


class IslandsState(BaseModel):
    bandit: Bandit = Field(default_factory=Bandit)
    tune_step: float = INITIAL_STEP
    children: dict[int, int] = {}
    feature_ranges: Ranges = {}
    unmerged: Backlog = []
    """Improvements that their island's best does not contain."""
    conflicted: Backlog = []
    """Those among them that git cannot merge by itself."""
    broken: Backlog = []
    """Models' candidates that failed, and may get one repair."""
    lessons: list[str] = []
    lessons_at: int = 0
    since_migration: int = 0
    crowned: int = 0
    """The last leader that was given a place in the population."""


def defer(backlog: Backlog, generation: int, island: int) -> None:
    if (generation, island) not in backlog:
        backlog.append((generation, island))
        del backlog[:-BACKLOG]


class Plan(Frozen):
    operator: str
    model: str | None = None
    island: int = 0
    parents: tuple[int, ...] = ()
    inspirations: tuple[int, ...] = ()
    tune_step: float | None = None
    seed: int = 0
    """The run's at the time, so that a step redone under another makes the same child."""
    submission: str | None = None
    """The commit, when a person made the change."""
