"""Finding two lines of descent whose changes to the modules can be combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import NamedTuple

from germline.evolve.algorithms.base import roulette
from germline.evolve.algorithms.gepa.ancestry import Ancestry
from germline.evolve.algorithms.gepa.pool import Member
from germline.evolve.algorithms.instruction import file_text
from germline.evolve.results import Task
from germline.store import Snapshot

TRIES = 100
SCREEN_SIZE = 5


class Tried(NamedTuple):
    """The generations in a merge, the earlier of the pair first."""

    first: int
    second: int
    ancestor: int


@dataclass(frozen=True)
class Merge:
    first: Member
    second: Member
    ancestor: Snapshot

    @property
    def generations(self) -> Tried:
        return Tried(self.first.generation, self.second.generation, self.ancestor.generation or 0)

    def combine(self, modules: Sequence[str], random: Random) -> dict[str, str]:
        """The modules that the second parent brings to the first."""
        changes = {}
        for path in modules:
            base, ours, theirs = self._versions(path)
            if theirs not in (base, ours) and (ours == base or self._second_prevails(random)):
                changes[path] = theirs
        return changes

    def screen(self, dev: Sequence[Task], random: Random) -> list[Task]:
        """Up to two tasks that each parent wins, then ties, then any."""
        ours, theirs = self.first.per_task, self.second.per_task
        order = [task for task in dev if task.task_id in ours and task.task_id in theirs]
        random.shuffle(order)
        won = [task for task in order if ours[task.task_id] > theirs[task.task_id]]
        lost = [task for task in order if ours[task.task_id] < theirs[task.task_id]]
        tied = [task for task in order if ours[task.task_id] == theirs[task.task_id]]
        distinct = {task.task_id: task for task in (*won[:2], *lost[:2], *tied, *order)}
        return list(distinct.values())[:SCREEN_SIZE]

    def _versions(self, path: str) -> list[str]:
        sides = self.ancestor, self.first.snapshot, self.second.snapshot
        return [file_text(side, path) for side in sides]

    def _second_prevails(self, random: Random) -> bool:
        ours, theirs = self.first.fitness, self.second.fitness
        return random.random() < 0.5 if ours == theirs else theirs > ours


def find_merge(
    survivors: Sequence[Member],
    ancestry: Ancestry,
    tried: Sequence[Tried],
    overlap_floor: int,
    recorded_fitness: Callable[[Snapshot], float | None],
    random: Random,
) -> Merge | None:
    if len(survivors) < 2:
        return None
    ancestry.follow(each.snapshot for each in survivors)
    mean = cache(recorded_fitness)
    pairs = (
        tuple(
            sorted(random.sample(range(len(survivors)), 2), key=lambda i: survivors[i].generation)
        )
        for _ in range(TRIES)
    )
    for first, second in ((survivors[i], survivors[j]) for i, j in dict.fromkeys(pairs)):
        bases = ancestry.bases(first.generation, second.generation)
        if not bases or len(first.per_task.keys() & second.per_task.keys()) < overlap_floor:
            continue
        merges, weights = [], []
        for ancestor in map(first.snapshot.store.get, bases):
            merge, fitness = Merge(first, second, ancestor), mean(ancestor)
            outgrown = fitness is not None and fitness <= min(first.fitness, second.fitness)
            if outgrown and merge.generations not in tried:
                merges.append(merge)
                weights.append(fitness or 0.0)
        if merges:
            return roulette(random, merges, weights, k=1)[0]
    return None
