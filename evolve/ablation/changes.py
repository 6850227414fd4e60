"""The difference between the start and a winner, as changes that can be made one by one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal

from germline.evolve.ablation.blame import Blame, replaced_by
from germline.evolve.ablation.pairing import pair_lines
from germline.store import File, Snapshot
from germline.store.lines import hunks, lines_of

Kind = Literal["lines", "added", "deleted", "replaced", "mode"]
"""All but the first are changes to a whole file. A binary file or a link is `replaced`."""


@dataclass(frozen=True)
class Change:
    path: str
    kind: Kind
    generation: int
    """The candidate that introduced it."""
    old_line: int = 0
    """Where it begins in the start's file, from 0."""
    new_line: int = 0
    removed: tuple[bytes, ...] = ()
    added: tuple[bytes, ...] = ()


def find_changes(start: Snapshot, winner: Snapshot) -> list[Change]:
    """In order of path and line. A hunk is cut wherever another candidate's lines begin."""
    blame = Blame(start, winner)
    return [each for path in start.changed_paths(winner) for each in _in_file(blame, path)]


def with_changes(start: Snapshot, winner: Snapshot, changes: Iterable[Change]) -> Snapshot:
    """A draft of the start with some of the winner's changes, given in their order."""
    return start.draft(
        {
            path: _changed(start.files.get(path), winner.files.get(path), [*in_file])
            for path, in_file in groupby(changes, key=lambda change: change.path)
        }
    )


def _in_file(blame: Blame, path: str) -> Iterator[Change]:
    old, new = blame.start.files.get(path), blame.winner.files.get(path)
    if old is None or new is None or not (_is_text(old) and _is_text(new)):
        kind: Kind = "added" if old is None else "deleted" if new is None else "replaced"
        yield Change(path, kind, blame.introducer(path, lambda each: each.files.get(path) == new))
        return
    if old.executable != new.executable:

        def has_mode(snapshot: Snapshot) -> bool:
            return path in snapshot.files and snapshot.files[path].executable == new.executable

        yield Change(path, "mode", blame.introducer(path, has_mode))
    yield from _in_lines(blame, path, old.content, new.content)


def _in_lines(blame: Blame, path: str, old: bytes, new: bytes) -> Iterator[Change]:
    before, after, changed = lines_of(old), lines_of(new), hunks(old, new)
    removers = blame.removers(path, (n for lines, _ in changed for n in lines))
    writers = blame.writers(path, (n for _, lines in changed for n in lines))
    replaced = cache(lambda generation: replaced_by(blame.winner.store.get(generation), path))
    for was, now in changed:
        pairs = pair_lines(before[was.start : was.stop], after[now.start : now.stop])
        authors: list[int] = []
        present, following = {writers[n] for n in now}, writers[now[-1]] if now else None
        for i, j in reversed(pairs):
            if j is not None:
                author = following = writers[now[j]]
            else:
                author = removers[line := was[i or 0]]
                # A replacement that was itself replaced is no deletion: the two are one change.
                if following and author not in present and before[line] in replaced(author):
                    author = following
            authors.append(author)
        authors.reverse()
        old_line, new_line = was.start, now.start
        for generation, run in groupby(zip(authors, pairs, strict=True), key=lambda each: each[0]):
            own = [pair for _, pair in run]
            removed = tuple(before[was[i]] for i, _ in own if i is not None)
            added = tuple(after[now[j]] for _, j in own if j is not None)
            yield Change(path, "lines", generation, old_line, new_line, removed, added)
            old_line, new_line = old_line + len(removed), new_line + len(added)


def _changed(old: File | None, new: File | None, changes: list[Change]) -> File | None:
    if old is None or new is None or changes[0].kind == "replaced":
        return new
    lines = lines_of(old.content)
    for change in reversed(changes):
        lines[change.old_line : change.old_line + len(change.removed)] = change.added
    # A last line that has no line end may no longer be the last.
    ended = [line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]]
    mode = new if changes[0].kind == "mode" else old
    return File(b"".join(ended + lines[-1:]), executable=mode.executable)


def _is_text(file: File) -> bool:
    return not file.is_link and b"\0" not in file.content
