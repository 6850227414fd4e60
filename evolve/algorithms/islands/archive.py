"""The best candidates of all islands; with features, the best of each cell (MAP-Elites)."""

import math
from collections.abc import Iterable, MutableMapping, Sequence
from functools import cached_property

from germline.evolve.algorithms.islands.population import Group, Member
from germline.store import Snapshot

Ranges = dict[str, tuple[float, float]]


class Archive(Group):
    def __init__(
        self,
        size: int,
        branches: MutableMapping[str, Snapshot],
        *,
        features: Sequence[str],
        bins: int,
        ranges: Ranges,
        start: Snapshot,
    ) -> None:
        super().__init__("archive", size, branches)
        self.features = features
        self._bins = bins
        self._ranges = ranges
        self._start = start
        self._measured: dict[Member, dict[str, float]] = {}

    def missing_features(self, member: Member) -> list[str]:
        return [name for name in self.features if self._measure(member, name) is None]

    def restore(self, slot: str, member: Member) -> bool:
        return self._observe(member) and super().restore(slot, member)

    def admit(self, member: Member) -> bool:
        if not member.ok or self.holds(member) or not self._observe(member):
            return False
        cells = self._settle_cells()
        rival = cells.get(self._cell(member)) or (self.worst() if self.full and len(self) else None)
        admitted = member.fitness > rival.fitness if rival else not self.full
        if admitted:
            self.put(member, rival)
        self._measured = {each: self._measured[each] for each in self}
        return admitted

    def _observe(self, member: Member) -> bool:
        """Measure a member and widen the ranges to it. False if it lacks a feature."""
        values = {name: self._measure(member, name) for name in self.features}
        measured = {name: value for name, value in values.items() if value is not None}
        if len(measured) < len(values):
            return False
        self._measured[member] = measured
        for name, value in measured.items():
            low, high = self._ranges.get(name, (value, value))
            self._ranges[name] = (min(low, value), max(high, value))
        return True

    def _settle_cells(self) -> dict[object, Member]:
        """Wider ranges can bring two members into one cell, which the better keeps."""
        cells: dict[object, Member] = {}
        for member in self.ranked() if self.features else ():
            if cells.setdefault(self._cell(member), member) is not member:
                self.remove(member)
        return cells

    def _cell(self, member: Member) -> tuple[int, ...]:
        return tuple(self._bin(name, value) for name, value in self._measured[member].items())

    def _bin(self, name: str, value: float) -> int:
        low, high = self._ranges[name]
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.0
        return min(self._bins - 1, int(share * self._bins))

    def _measure(self, member: Member, name: str) -> float | None:
        """A metric of that name comes before a built-in feature."""
        values = [each.metrics.get(name) for each in member.results.trajectories]
        numbers = [
            each for each in values if isinstance(each, int | float) and abs(each) < math.inf
        ]
        if numbers:
            return sum(each / len(numbers) for each in numbers)
        if name == "score":
            return member.results.score
        if name == "complexity":
            changed = self._start.changed_paths(member.snapshot)
            return self._start_size + _size(member.snapshot, changed) - _size(self._start, changed)
        if name == "diversity":
            return sum(
                len(_lines(self._start, path) ^ _lines(member.snapshot, path))
                for path in self._start.changed_paths(member.snapshot)
            )
        return None

    @cached_property
    def _start_size(self) -> int:
        return _size(self._start, self._start.files)


def _size(snapshot: Snapshot, paths: Iterable[str]) -> int:
    return sum(file.size for file in map(snapshot.files.get, paths) if file)


def _lines(snapshot: Snapshot, path: str) -> set[bytes]:
    file = snapshot.files.get(path)
    return set(file.content.splitlines()) if file else set()
