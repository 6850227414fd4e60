from pydantic import Field, NonNegativeInt, PositiveInt

from germline.evolve.algorithms.base import EvidenceParameters


class SkillOptParameters(EvidenceParameters):
    num_epochs: PositiveInt = 4
    batch_size: PositiveInt = 40
    max_steps: NonNegativeInt | None = None
    """The most batches, over all epochs."""
    reflection_minibatch_size: PositiveInt = 8
    """Attempts shown in one request for a patch."""
    merge_batch_size: int = Field(8, ge=2)
    """Patches combined in one request."""
    edit_budget: PositiveInt = 4
    """The most edits that one batch applies."""
    success_threshold: float = 0.0
    """An attempt succeeds if it finishes and scores above this."""
    use_slow_update: bool = True
    use_meta_skill: bool = True
    slow_update_samples: PositiveInt = 20
    """Train tasks on which the versions at two epochs' ends are compared."""
