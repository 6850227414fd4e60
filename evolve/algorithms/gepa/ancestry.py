"""Who descends from whom, and who had which version of a module, kept as the pool changes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import xxhash

from germline.evolve.algorithms.instruction import file_text
from germline.store import Snapshot


class Ancestry:
    """Reads each ancestor once, so that looking for a merge does not walk whole lineages."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._lineages: dict[int, set[int]] = {}
        self._versions: dict[int, list[int]] = {}
        self._holders: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
        """The generations that had a version, by the module's place and the version."""

    def follow(self, snapshots: Iterable[Snapshot]) -> None:
        """Make these the candidates that can be asked about."""
        self._lineages = {each.generation or 0: self._lineage(each) for each in snapshots}

    def bases(self, earlier: int, later: int) -> list[int]:
        """The common ancestors since which exactly one of a pair has changed some module.

        There are none if one of the pair descends from the other.
        """
        ours, theirs = self._lineages[earlier], self._lineages[later]
        if earlier in theirs:
            return []
        found: set[int] = set()
        for module, pair in enumerate(
            zip(self._versions[earlier], self._versions[later], strict=True)
        ):
            for version in pair if pair[0] != pair[1] else ():
                found |= self._holders[module, version] & ours & theirs
        return sorted(found)

    def _lineage(self, snapshot: Snapshot) -> set[int]:
        """The generations of a candidate and of all its ancestors."""
        if known := self._lineages.get(snapshot.generation or 0):
            return known
        found: set[int] = set()
        unvisited = [snapshot]
        while unvisited:
            ancestor = unvisited.pop()
            if (generation := ancestor.generation or 0) in self._lineages:
                found |= self._lineages[generation]
            elif generation not in found:
                found.add(generation)
                self._read(ancestor, generation)
                unvisited += ancestor.parents
        return found

    def _read(self, snapshot: Snapshot, generation: int) -> None:
        if generation not in self._versions:
            texts = (file_text(snapshot, path).encode() for path in self._modules)
            self._versions[generation] = [*map(xxhash.xxh3_128_intdigest, texts)]
            for held in enumerate(self._versions[generation]):
                self._holders[held].add(generation)
