"""Which candidate made each difference between the start and one of its descendants."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache

from germline.store import Snapshot
from germline.store.lines import hunks, lines_of


class Blame:
    def __init__(self, start: Snapshot, winner: Snapshot) -> None:
        self.start, self.winner = start, winner
        self._get = winner.store.get
        self._edit = cache(self._read_edit)

    def introducer(self, path: str, holds: Callable[[Snapshot], bool]) -> int:
        """The generation since which something has held of a file without a break."""
        snapshot = self._last_change(self.winner.generation or 0, path)
        while parent := next(filter(holds, snapshot.parents), None):
            snapshot = self._last_change(parent.generation or 0, path)
        return snapshot.generation or 0

    def writers(self, path: str, lines: Iterable[int]) -> dict[int, int]:
        """The generation that last wrote each of some lines of the winner's file."""

        def inherited(child: Snapshot, parent: Snapshot, wanted: Iterable[int]) -> dict[int, int]:
            changed = hunks(_content(parent, path), _content(child, path))
            starts = [new.start for _, new in changed]
            places = {}
            for line in wanted:
                position = bisect_right(starts, line)
                old, new = changed[position - 1] if position else (range(0), range(0))
                if line not in new:
                    places[line] = line - new.stop + old.stop
            return places

        blamed = self._trace(path, lines, inherited)
        if untouched := [line for line, number in blamed.items() if not self._get(number).parents]:
            # They are the start's own, and look new only because others have moved around them.
            file = self.winner.files[path]
            last = self.introducer(path, lambda each: each.files.get(path) == file)
            blamed |= dict.fromkeys(untouched, last)
        return blamed

    def removers(self, path: str, lines: Iterable[int]) -> dict[int, int]:
        """The generation that removed each of some lines of the start's file."""
        original = _content(self.start, path)

        @lru_cache(maxsize=16)
        def lacking(content: bytes) -> set[int]:
            return {line for old, _ in hunks(original, content) for line in old}

        def inherited(child: Snapshot, parent: Snapshot, wanted: Iterable[int]) -> dict[int, int]:
            return {line: line for line in lacking(_content(parent, path)).intersection(wanted)}

        return self._trace(path, lines, inherited)

    def _trace(
        self,
        path: str,
        lines: Iterable[int],
        inherited: Callable[[Snapshot, Snapshot, Iterable[int]], Mapping[int, int]],
    ) -> dict[int, int]:
        """Hand each line to the first parent that has it too, as `git blame` does.

        `inherited` maps those of a child's lines that a parent has to their numbers there.
        """
        blamed: dict[int, int] = {}
        pending = {self.winner.generation or 0: [(line, line) for line in lines]}
        while pending:
            generation = max(pending)
            child, suspects = self._last_change(generation, path), pending.pop(generation)
            for parent in child.parents:
                if suspects and (places := inherited(child, parent, [now for _, now in suspects])):
                    passed = [(line, places[now]) for line, now in suspects if now in places]
                    pending.setdefault(parent.generation or 0, []).extend(passed)
                    suspects = [(line, now) for line, now in suspects if now not in places]
            blamed |= {line: child.generation or 0 for line, _ in suspects}
        return blamed

    def _last_change(self, generation: int, path: str) -> Snapshot:
        """Go back over first parents that have the same file. All paths share what this reads."""
        while (edit := self._edit(generation)) and path not in edit[1]:
            generation = edit[0]
        return self._get(generation)

    def _read_edit(self, generation: int) -> tuple[int, set[str]] | None:
        """A candidate's first parent, and the paths in which the two differ."""
        child = self._get(generation)
        if not (parents := child.parents):
            return None
        return parents[0].generation or 0, set(parents[0].changed_paths(child))


def replaced_by(candidate: Snapshot, path: str) -> set[bytes]:
    """The lines that a candidate took out to put others in their place."""
    old = _content(candidate.parents[0], path)
    lines, changed = lines_of(old), hunks(old, _content(candidate, path))
    return {lines[n] for was, now in changed if now for n in was}


def _content(snapshot: Snapshot, path: str) -> bytes:
    file = snapshot.files.get(path)
    return file.content if file else b""
