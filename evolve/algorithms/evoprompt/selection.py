"""Who breeds and who survives, as pure functions."""

from collections.abc import Sequence
from random import Random
from typing import Literal

from germline.evolve.algorithms.base import Scored, best_first, roulette

Selection = Literal["wheel", "random", "tournament"]


def couples(
    population: Sequence[Scored], selection: Selection, random: Random
) -> list[list[Scored]]:
    """Two parents for each slot."""
    if selection == "tournament":
        return [[best_first(random.sample(population, 2))[0] for _ in range(2)] for _ in population]
    if selection == "wheel":
        weights = (each.fitness for each in population)
        population = roulette(random, population, weights, k=len(population))
    return [random.sample(population, 2) for _ in population]


def top(candidates: Sequence[Scored], size: int) -> list[Scored]:
    """The best distinct texts, repeated from the top if there are too few."""
    distinct = best_first({each.snapshot.id: each for each in candidates}.values())
    return [distinct[slot % len(distinct)] for slot in range(size)]


def donors(population: Sequence[Scored], slot: int, random: Random) -> list[Scored]:
    """The occupants of three other slots."""
    return random.sample([*population[:slot], *population[slot + 1 :]], 3)
