"""The pool of candidates, and the Pareto fronts that parents are drawn from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from random import Random

from germline.evolve.algorithms.base import Scored


@dataclass(frozen=True)
class Member(Scored):
    per_task: Mapping[str, float]
    """Fitness by dev task."""


class Pool:
    """Holds only those who could ever be drawn: at most one for each task, and the best overall.

    A member is pruned whenever members that outrank it cover its fronts. They lose a front only
    when it does, so that is for good, and forgetting it changes no later draw.
    """

    def __init__(self, members: Iterable[Member]) -> None:
        self.members: list[Member] = []
        """Best first."""
        self.survivors: list[Member] = []
        self._records: dict[str, float] = {}
        self._fronts: dict[int, set[str]] = {}
        for member in members:
            self.add(member)

    def add(self, newcomer: Member) -> None:
        scores, records = newcomer.per_task, self._records
        broken = {task for task in scores if task not in records or scores[task] > records[task]}
        records.update((task, scores[task]) for task in broken)
        fronts = {generation: front - broken for generation, front in self._fronts.items()}
        fronts[newcomer.generation] = {task for task in scores if scores[task] == records[task]}

        ranked = sorted([*self.members, newcomer], key=lambda each: each.rank, reverse=True)
        uncovered, contenders = set(records), []
        for member in ranked:
            # The fronts on which no member outranks this one.
            if (heads := fronts[member.generation] & uncovered) or member is ranked[0]:
                contenders.append((member, heads))
                uncovered -= heads
        self.members = [member for member, _ in contenders]
        self._fronts = {each.generation: fronts[each.generation] for each in self.members}

        # From the lowest mean upward, prune whoever leaves no front empty.
        self.survivors, held = [], set[str]()
        for member, heads in reversed(contenders):
            if not heads <= held:
                self.survivors.append(member)
                held |= fronts[member.generation]
        self.survivors = self.survivors or self.members[:1]

    def weight(self, member: Member) -> int:
        """How many fronts a member occupies."""
        return len(self._fronts[member.generation])

    def draw(self, random: Random) -> Member:
        weights = [self.weight(member) or 1 for member in self.survivors]
        return random.choices(self.survivors, weights)[0]
