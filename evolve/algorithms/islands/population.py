"""Members, and the islands that they live on."""

import math
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from germline.evolve.results import Results
from germline.store import Snapshot

_GENERATION = attrgetter("generation")
_WORST_FIRST = attrgetter("fitness", "generation")


@dataclass(frozen=True, eq=False)
class Member:
    snapshot: Snapshot
    generation: int
    results: Results
    fitness: float
    """Higher is better; minus infinity for a candidate that has no rank."""

    @property
    def ok(self) -> bool:
        return self.fitness > -math.inf


class Group:
    """At most `size` members, each on the branch of a slot that the next one reuses."""

    def __init__(self, name: str, size: int, branches: MutableMapping[str, Snapshot]) -> None:
        self.name = name
        self._slots = [f"{name}/{slot}" for slot in range(size)]
        self._branches = branches
        self._slot_of: dict[Member, str] = {}

    def __iter__(self) -> Iterator[Member]:
        return iter(self._slot_of)

    def __len__(self) -> int:
        return len(self._slot_of)

    @property
    def full(self) -> bool:
        return len(self) == len(self._slots)

    def ranked(self) -> list[Member]:
        return sorted(self, key=lambda member: (-member.fitness, member.generation))

    def worst(self) -> Member:
        """Of equals, the oldest, so that a search can drift across a plateau."""
        return min(self, key=_WORST_FIRST)

    def holds(self, member: Member) -> bool:
        return member.generation in map(_GENERATION, self)

    def restore(self, slot: str, member: Member) -> bool:
        """Take a member back from its branch, if the slot is one of this group's."""
        if slot not in self._slots or self.holds(member):
            return False
        self._slot_of[member] = slot
        return True

    def put(self, member: Member, replacing: Member | None = None) -> None:
        if replacing:
            slot = self._slot_of.pop(replacing)
        else:
            taken = set(self._slot_of.values())
            slot = next(each for each in self._slots if each not in taken)
        self._slot_of[member] = slot
        self._branches[slot] = member.snapshot

    def remove(self, member: Member) -> None:
        del self._branches[self._slot_of.pop(member)]


class Island(Group):
    def would_admit(self, fitness: float) -> bool:
        return fitness > -math.inf and (not self.full or fitness >= self.worst().fitness)

    def admit(self, member: Member) -> bool:
        if self.holds(member) or not self.would_admit(member.fitness):
            return False
        self.put(member, self.worst() if self.full else None)
        return True


def migrants(islands: Sequence[Island], rate: float) -> list[tuple[Member, int]]:
    """Each island's best, with the index of the next island round the ring."""
    return [
        (member, (index + 1) % len(islands))
        for index, island in enumerate(islands)
        for member in island.ranked()[: math.ceil(rate * len(island))]
    ]
