from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from germline.evolve.algorithms.base import EvidenceParameters


class GepaParameters(EvidenceParameters):
    max_metric_calls: PositiveInt | None = None
    """The rollouts that it may ask for, cached or not. By default, ten whole iterations."""
    reflection_minibatch_size: PositiveInt = 3
    candidate_selection_strategy: Literal["pareto", "current_best"] = "pareto"
    acceptance_criterion: Literal["strict_improvement", "improvement_or_equal"] = (
        "strict_improvement"
    )
    skip_perfect_score: bool = True
    """Whether a minibatch on which the parent is perfect ends the iteration."""
    perfect_score: float = 1.0
    module_selector: Literal["round_robin", "all"] = "round_robin"
    use_merge: bool = True
    max_merge_invocations: NonNegativeInt = 5
    """How many merges may be admitted."""
    merge_val_overlap_floor: PositiveInt = 5
    """The dev tasks on which both parents of a merge must have scores."""
