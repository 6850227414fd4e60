"""The settings that every algorithm runs under."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from germline.evolve.schema import Settings


class Budget(Settings):
    """When a run ends: at the first limit it reaches, counted over all its resumptions."""

    generations: NonNegativeInt | None = None
    """The number of the last candidate."""
    evaluations: PositiveInt | None = None
    calls: NonNegativeInt | None = None
    """Model calls."""
    dollars: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    target_score: float | None = None


class RunSettings(Settings):
    description: str = ""
    """What the task is and what scores well, for the worker."""
    minimize: bool = False
    samples: int = Field(1, ge=1, le=10_000)
    """Evaluations averaged into one score."""
    seed: int = 42
    concurrency: int = Field(4, ge=1, le=4096)
    """Model requests in flight."""
    budget: Budget = Field(default_factory=Budget)
    max_fruitless: PositiveInt = 20
    """Model proposals in a row that make no candidate, after which the run ends."""
    allow_failing_start: bool = False
    """Go on even if the starting program crashes or times out."""
    keep_generations: NonNegativeInt | Literal["all"] = 200
    """How many of the newest `gen_N` folders stay on disk."""

    def fitness(self, score: float) -> float:
        """The score, signed so that higher is better."""
        return -score if self.minimize else score
