from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from germline.evolve.algorithms.base import EvidenceParameters


class AceParameters(EvidenceParameters):
    mode: Literal["offline", "online"] = "offline"
    """Offline returns the best version on dev. Online keeps train's order and returns the last."""
    num_epochs: PositiveInt = 1
    batch_size: PositiveInt = 1
    max_steps: NonNegativeInt | None = None
    """The most batches, over all epochs."""
    max_reflection_rounds: PositiveInt = 3
    curator_frequency: PositiveInt = 1
    """Batches between calls to the curator."""
    edit_budget: PositiveInt = 4
    """The most bullets that the curator may add at once."""
    eval_steps: PositiveInt = 100
    """Batches between scorings on dev."""
    playbook_token_budget: PositiveInt = 80_000
    """At four characters a token."""
    success_threshold: float = 1.0
    """An attempt that scores less is tried again with the reflector's diagnosis."""
