"""Deciding what the next step does: the operator, the model, the parents."""

from collections.abc import Callable, Mapping, Sequence
from random import Random

from germline.evolve.algorithms.islands import selection
from germline.evolve.algorithms.islands.archive import Archive
from germline.evolve.algorithms.islands.bandit import Arm
from germline.evolve.algorithms.islands.parameters import IslandsParameters
from germline.evolve.algorithms.islands.population import Island, Member
from germline.evolve.algorithms.islands.state import IslandsState, Plan, defer
from germline.evolve.drafts import checked
from germline.evolve.errors import Refused
from germline.store import MergeConflict, Snapshot

SPECULATIVE_MERGES = 0.1
"""How often two members are merged at random, when no known improvement waits for a merge."""


class Planner:
    def __init__(
        self,
        params: IslandsParameters,
        state: IslandsState,
        islands: Sequence[Island],
        archive: Archive,
        arms: Mapping[Arm, float],
        get: Callable[[int], Snapshot],
    ) -> None:
        self._params = params
        self._state = state
        self._islands = islands
        self._archive = archive
        self._arms = arms
        self._get = get

    def plan(self, random: Random) -> Plan:
        """Draw arms until one has something to work on."""
        island = random.randrange(len(self._islands))
        arms = dict(self._arms)
        while arms:
            arm = self._state.bandit.choose(arms, random)
            if plan := self._prepare(arm, island, random):
                return plan
            del arms[arm]
        raise Refused("no operator has anything to work on")

    def _prepare(self, arm: Arm, island: int, random: Random) -> Plan | None:
        ranked = self._islands[island].ranked() or self._archive.ranked()
        if arm.operator == "merge":
            return self._conflict(arm) if arm.model else self._merge(island, ranked, random)
        if arm.operator == "repair":
            return self._repair(arm, island, nothing_works=not ranked)
        step = self._state.tune_step if arm.operator == "tune" else None
        plan = Plan(operator=arm.operator, model=arm.model, island=island, tune_step=step)
        if not ranked:
            return None if arm.operator == "cross" else plan.model_copy(update={"parents": (0,)})
        parent = self._parent(ranked, random)
        parents, inspirations = [parent], []
        if arm.operator == "cross":
            mates = [each for each in ranked if each.generation != parent.generation]
            if not mates:
                return None
            parents.append(self._select(mates, random))
        elif arm.model:
            inspirations = selection.inspirations(
                parent, ranked, self._archive, self._params.inspirations, random
            )
        return plan.model_copy(
            update={"parents": _generations(parents), "inspirations": _generations(inspirations)}
        )

    def _parent(self, ranked: Sequence[Member], random: Random) -> Member:
        if len(self._archive) and random.random() < self._params.archive_rate:
            return random.choice(self._archive.ranked())
        return self._select(ranked, random)

    def _select(self, ranked: Sequence[Member], random: Random) -> Member:
        if self._params.selection == "weighted":
            return selection.weighted(ranked, self._state.children, random)
        return selection.power_law(ranked, self._params.power_law_exponent, random)

    def _repair(self, arm: Arm, island: int, *, nothing_works: bool) -> Plan | None:
        if self._state.broken:
            generation, island = self._state.broken.pop()
        elif nothing_works:
            generation = 0
        else:
            return None
        return Plan(operator="repair", model=arm.model, island=island, parents=(generation,))

    def _merge(self, island: int, ranked: Sequence[Member], random: Random) -> Plan | None:
        """Offer a waiting improvement to its island's best."""
        while self._state.unmerged:
            generation, home = self._state.unmerged.pop()
            try:
                if parents := self._with_best(generation, home, try_it=True):
                    return Plan(operator="merge", island=home, parents=parents)
            except MergeConflict:
                defer(self._state.conflicted, generation, home)
        if len(ranked) < 2 or random.random() > SPECULATIVE_MERGES:
            return None
        pair = tuple(sorted(random.sample(ranked, 2), key=ranked.index))
        return Plan(operator="merge", island=island, parents=_generations(pair))

    def _conflict(self, arm: Arm) -> Plan | None:
        while self._state.conflicted:
            generation, home = self._state.conflicted.pop()
            if parents := self._with_best(generation, home, try_it=False):
                return Plan(operator="merge", model=arm.model, island=home, parents=parents)
        return None

    def _with_best(self, generation: int, island: int, *, try_it: bool) -> tuple[int, int] | None:
        """The island's best and the candidate, unless one already holds all of the other."""
        if island >= len(self._islands) or not len(self._islands[island]):
            return None
        best, other = self._islands[island].ranked()[0], self._get(generation)
        ours = best.snapshot
        if ours.merge_base(other) in (ours, other):
            return None
        if try_it and checked(ours, lambda: ours.draft_merge(other)).id in (ours.id, other.id):
            return None
        return best.generation, generation


def _generations(members: Sequence[Member]) -> tuple[int, ...]:
    return tuple(member.generation for member in members)
