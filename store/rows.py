"""One git tree, kept as its raw bytes, so that an edit never handles the rows it leaves alone."""

import bisect
import re
from array import array
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple, Self

_ROW = re.compile(rb"\d+ [^\0]+\0.{20}", re.DOTALL)


class Entry(NamedTuple):
    mode: int
    id: str


class Rows:
    """Entries by name. A folder's name ends in a slash, which gives git's order."""

    def __init__(self, content: bytes, starts: array[int]) -> None:
        """`starts` holds the offset of each row, and then that of the end."""
        self.content, self._starts, self._count = content, starts, len(starts) - 1

    @classmethod
    def parse(cls, content: bytes) -> Self:
        rows = _ROW.findall(content)
        return cls(b"".join(rows), array("I", accumulate(map(len, rows), initial=0)))

    def get(self, name: bytes) -> Entry | None:
        place, is_there = self._locate(name)
        return self._entry(place) if is_there else None

    def edited(self, changes: Mapping[bytes, Entry | None]) -> Rows:
        pieces: list[bytes | memoryview] = []
        starts = array("I", [0])

        def keep(first: int, end: int) -> None:
            shift, kept = starts[-1] - self._starts[first], self._starts[first + 1 : end + 1]
            starts.extend([start + shift for start in kept] if shift else kept)
            pieces.append(memoryview(self.content)[self._starts[first] : self._starts[end]])

        done = 0
        for name, entry in sorted(changes.items()):
            place, is_there = self._locate(name)
            keep(done, place)
            done = place + is_there
            if entry:
                pieces.append(
                    b"%o %s\0%s" % (entry.mode, name.rstrip(b"/"), bytes.fromhex(entry.id))
                )
                starts.append(starts[-1] + len(pieces[-1]))
        keep(done, self._count)
        return Rows(b"".join(pieces), starts)

    def differences(self, other: Rows) -> Iterator[tuple[bytes, Entry | None, Entry | None]]:
        """Each name that differs, with its entry here and there."""
        i = j = 0
        while i < self._count and j < other._count:
            if shared := self._shared(i, other, j):
                i, j = i + shared, j + shared
                continue
            ours, theirs = self._name(i), other._name(j)
            was = self._entry(i) if ours <= theirs else None
            now = other._entry(j) if theirs <= ours else None
            yield min(ours, theirs), was, now
            i, j = i + bool(was), j + bool(now)
        yield from ((self._name(n), self._entry(n), None) for n in range(i, self._count))
        yield from ((other._name(n), None, other._entry(n)) for n in range(j, other._count))

    def _locate(self, name: bytes) -> tuple[int, bool]:
        """Where a name belongs, and whether it is there."""
        place = bisect.bisect_left(range(self._count), name, key=self._name)
        return place, place < self._count and self._name(place) == name

    def _shared(self, i: int, other: Rows, j: int) -> int:
        """How many rows are the same from these places on."""
        content, starts = memoryview(self.content), self._starts
        low, high = 0, min(self._count - i, other._count - j) + 1
        trial = 1  # Then all that are left, and then by halves.
        while high - low > 1:
            rows = content[starts[i + low] : starts[i + trial]]
            if other.content.startswith(rows, other._starts[j + low]):
                low, trial = trial, high - 1 if trial == 1 else (trial + high) // 2
            else:
                high, trial = trial, (low + trial) // 2
        return low

    def _name(self, place: int) -> bytes:
        row = self.content[self._starts[place] : self._starts[place + 1] - 21]
        mode, _, name = row.partition(b" ")
        return name + b"/" if mode in (b"40000", b"040000") else name

    def _entry(self, place: int) -> Entry:
        row = self.content[self._starts[place] : self._starts[place + 1]]
        return Entry(int(row.partition(b" ")[0], 8), row[-20:].hex())
