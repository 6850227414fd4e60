"""Whether a winner's gain over the start is more than the luck of which tasks were drawn."""

from math import sqrt
from statistics import NormalDist, fmean, stdev

from pydantic import Field

from germline.evolve.results import Results
from germline.evolve.schema import Frozen


class Comparison(Frozen):
    """Mean scores on the same tasks, with the gain's 95% confidence interval."""

    tasks: int
    start: float
    winner: float
    gain: float
    low: float
    high: float
    figures: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The benchmark's own, such as pass^k, for the start and for the winner."""

    @property
    def significant(self) -> bool:
        """Whether the interval excludes zero, on either side."""
        return self.low > 0 or self.high < 0


def compare(start: Results, winner: Results) -> Comparison:
    """A paired t interval over tasks, each counted once however often it was sampled.

    A plain t interval is far too narrow when few tasks differ, and has no width when all differ
    alike. So two imagined tasks join the real ones, one won and one lost by the whole scale, as in
    Bonett and Price's interval for paired proportions.
    """
    before, after = start.per_task, winner.per_task
    if not before or before.keys() != after.keys():
        raise ValueError("a comparison needs scores on the same tasks, and at least one")
    scores = [*before.values(), *after.values()]
    lowest, highest = min(scores), max(scores)
    bounded = lowest >= 0 and highest <= 1
    scale = 1.0 if bounded else (highest - lowest or abs(highest))

    differences = [after[task_id] - before[task_id] for task_id in before]
    padded = [*differences, scale, -scale]
    margin = _t_quantile(max(1, len(differences) - 1)) * stdev(padded) / sqrt(len(padded))
    low, high = fmean(padded) - margin, fmean(padded) + margin
    return Comparison(
        tasks=len(differences),
        start=fmean(before.values()),
        winner=fmean(after.values()),
        gain=fmean(differences),
        low=max(low, -1.0) if bounded else low,
        high=min(high, 1.0) if bounded else high,
    )


def _t_quantile(freedom: int) -> float:
    """Student's 97.5th percentile. From 3 degrees of freedom, Fisher's series is within 1%."""
    if freedom < 3:
        return (12.706, 4.303)[freedom - 1]
    z = NormalDist().inv_cdf(0.975)
    return (
        z
        + (z**3 + z) / (4 * freedom)
        + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        + (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    )
