"""How much a score varies, and what that asks of a probe."""

import math
from collections import defaultdict
from statistics import variance

from germline.evolve.results import Results

STANDARD_ERRORS = 2.5
"""A probe as good as the winner falls this far short about once in 160 times."""
RESOLUTION = 0.1
"""The share of the winner's gain that probes should be able to tell from noise."""
MAX_SAMPLES = 8


def measure(results: Results) -> float:
    """The standard deviation of one sample's score, from the spread within each task."""
    by_task: defaultdict[str | None, list[float]] = defaultdict(list)
    for each in results.trajectories:
        by_task[each.task.task_id if each.task else None].append(each.score or 0.0)
    return math.sqrt(sum(map(variance, by_task.values()))) / len(by_task)


def samples_for(noise: float, gain: float) -> int:
    if not noise:
        return 1
    ratio = margin(noise, 1) / (RESOLUTION * abs(gain)) if gain else math.inf
    return max(2, math.ceil(min(MAX_SAMPLES, ratio * ratio)))


def margin(noise: float, samples: int) -> float:
    """How far chance may put a probe's mean below the winner's, which has twice the samples."""
    return STANDARD_ERRORS * noise * math.sqrt(1.5 / samples)
