from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from germline.evolve.schema import Settings


class AblationSettings(Settings):
    tolerance: NonNegativeFloat | None = None
    """The score that the minimal patch may lose. By default, what noise can account for."""
    tolerance_is_share: bool = False
    """Whether `tolerance` is a share of the winner's gain over the start."""
    samples: int | None = Field(None, ge=1, le=1000)
    """Evaluations averaged into one probe's score. By default, it follows the noise."""
    evaluations: PositiveInt | None = None
    """The budget. By default, it follows the number of changes."""
    dollars: PositiveFloat | None = None
    """What the probes' model calls may cost. By default, as much as the run's own budget."""
