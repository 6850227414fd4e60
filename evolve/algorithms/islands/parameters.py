from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from germline.evolve.schema import Settings

Operator = Literal["diff", "rewrite", "cross", "merge", "tune", "agent"]

WITHOUT_MODEL: dict[Operator, float] = {"tune": 0.7, "merge": 0.3}
WITH_MODEL: dict[Operator, float] = {
    "diff": 0.5,
    "rewrite": 0.12,
    "cross": 0.08,
    "merge": 0.25,
    "tune": 0.05,
}
WITH_AGENT: dict[Operator, float] = {"agent": 0.75, "merge": 0.25}


class IslandsParameters(Settings):
    operators: dict[Operator, NonNegativeFloat] | None = None
    """Weights, which the bandit scales by what each gains. The default fits the workers."""
    islands: int = Field(2, ge=1, le=256)
    island_size: int = Field(12, ge=1, le=1000)
    selection: Literal["power_law", "weighted"] = "power_law"
    power_law_exponent: float = Field(2.5, ge=0, le=100)
    migration_interval: NonNegativeInt = 10
    """Candidates between migrations; 0 for none."""
    migration_rate: float = Field(0.1, ge=0, le=1)
    """The share of an island, best first, that is copied to the next."""
    archive_size: int = Field(20, ge=0, le=10_000)
    archive_rate: float = Field(0.1, ge=0, le=1)
    """How often the parent comes from the archive rather than the island."""
    features: tuple[str, ...] = ()
    """Metrics, or `complexity`, `diversity` or `score`, that divide the archive into cells."""
    feature_bins: PositiveInt = 10
    inspirations: NonNegativeInt = 2
    feedback: bool = True
    """Whether prompts show the evaluator's public metrics and feedback."""
    lesson_interval: NonNegativeInt = 25
    """Candidates between calls that draw lessons from the history; 0 for none."""
    repair_weight: NonNegativeFloat = 0.5
    """The weight of repairing a model's failed candidate, against 1 for all operators."""
    attempts: PositiveInt = 3
    """Calls for one edit, each told why the last was refused."""
    drop_cosmetic: bool = True
    """Whether a change to comments or spacing alone counts as a duplicate."""
    max_file_chars: PositiveInt = 200_000
    """How much of the parent's files a prompt may hold."""
