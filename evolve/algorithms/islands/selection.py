"""Choosing parents and inspirations from members ranked best first."""

import math
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from statistics import median

from germline.evolve.algorithms.islands.population import Member

STEEPNESS = 10.0


def power_law(ranked: Sequence[Member], exponent: float, random: Random) -> Member:
    weights = [rank**-exponent for rank in range(1, len(ranked) + 1)]
    return random.choices(ranked, weights)[0]


def weighted(ranked: Sequence[Member], children: Mapping[int, int], random: Random) -> Member:
    """Favour members above the median, and among those the ones least tried."""
    scores = [member.fitness / 4 for member in ranked]  # So that no sum or difference overflows.
    middle = median(scores)
    spread = median(abs(score - middle) for score in scores) or 1e-6 / 4
    weights = [
        _sigmoid(STEEPNESS * ((score - middle) / spread)) / (1 + children.get(member.generation, 0))
        for member, score in zip(ranked, scores, strict=True)
    ]
    return random.choices(ranked, weights)[0]


def inspirations(
    parent: Member, ranked: Sequence[Member], archive: Iterable[Member], count: int, random: Random
) -> list[Member]:
    """The best of the parent's neighbours, and the other half at random for variety."""
    others = {each.generation: each for each in (*ranked, *archive)}
    others.pop(parent.generation, None)
    top, rest = [*others.values()][: (count + 1) // 2], [*others.values()][(count + 1) // 2 :]
    return top + random.sample(rest, min(len(rest), count - len(top)))


def _sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2
