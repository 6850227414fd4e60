"""Reading, comparing and editing git trees, at a cost in proportion to what differs."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from germline.store.errors import StoreError
from germline.store.objects import Objects, object_id
from germline.store.paths import MAX_DEPTH

REGULAR, EXECUTABLE, LINK, FOLDER, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o40000, 0o160000
EMPTY = object_id("tree", b"")

_ROW = re.compile(rb"(0?(\d+) ([^\0]+)\0.{20})", re.DOTALL)
_CACHED_ROWS = 100_000

Rows = dict[bytes, bytes]
"""A tree's raw rows by name. A folder's name ends in a slash, which gives git's order."""


class Entry(NamedTuple):
    mode: int
    id: str


Difference = tuple[str, Entry | None, Entry | None]
"""A path, what it was and what it is."""


def _entry(row: bytes | None) -> Entry | None:
    return Entry(int(row[: row.index(b" ")], 8), row[-20:].hex()) if row else None


def _subtree(row: bytes | None) -> str:
    return row[-20:].hex() if row else EMPTY


class Trees:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._cache: dict[str, Rows] = {}
        self._cached_rows = 0

    def find(self, tree: str, path: str) -> Entry | None:
        """Look up one file, or one folder if `path` ends in a slash."""
        row = None
        for name in re.findall(rb"[^/]*/|[^/]+", os.fsencode(path)):
            row = self._rows(tree).get(name)
            tree = _subtree(row)
        return _entry(row)

    def walk(self, tree: str) -> Iterator[tuple[str, Entry]]:
        """Every file, in git's order."""
        return ((path, new) for path, _, new in self.diff(EMPTY, tree) if new)

    def diff(
        self, old: str, new: str, *, folders: bool = False, prefix: str = ""
    ) -> Iterator[Difference]:
        """The files that differ, in git's order, and with `folders` the trees above them too."""
        if old == new:
            return
        if prefix.count("/") > MAX_DEPTH:
            raise StoreError(f"{prefix} is nested more than {MAX_DEPTH} folders deep")
        before, after = self._rows(old), self._rows(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            path, was, now = prefix + os.fsdecode(name), before.get(name), after.get(name)
            if folders or path[-1] != "/":
                yield path, _entry(was), _entry(now)
            if path[-1] == "/":
                yield from self.diff(_subtree(was), _subtree(now), folders=folders, prefix=path)

    def edit(self, tree: str, changes: Mapping[str, Entry | None]) -> tuple[str, list[bytes]]:
        """Work out a changed tree: its id, and the tree objects that the caller must write."""
        made: list[bytes] = []
        return self._edit(tree, changes, "", made), made

    def _edit(
        self, tree: str, changes: Mapping[str, Entry | None], prefix: str, made: list[bytes]
    ) -> str:
        here: dict[str, Entry | None] = {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name + slash, {})[rest] = entry
            else:
                here[name] = entry
        rows = self._rows(tree).copy()
        for name, inner in below.items():
            subtree = self._edit(_subtree(rows.get(os.fsencode(name))), inner, prefix + name, made)
            here[name] = None if subtree == EMPTY else Entry(FOLDER, subtree)
        for name, entry in here.items():
            key = os.fsencode(name)
            if entry:
                rows[key] = b"%o %s\0%s" % (entry.mode, key.rstrip(b"/"), bytes.fromhex(entry.id))
            else:
                rows.pop(key, None)
        for name in here:
            key = os.fsencode(name).rstrip(b"/")
            if key in rows and key + b"/" in rows:
                raise StoreError(f"{prefix}{name.rstrip('/')} would be both a file and a folder")
        content = b"".join([rows[name] for name in sorted(rows)])
        oid = object_id("tree", content)
        if rows:
            made.append(content)
            self._remember(oid, rows)
        return oid

    def _rows(self, tree: str) -> Rows:
        if tree == EMPTY:
            return {}
        rows = self._cache.get(tree)
        if rows is None:
            found = _ROW.findall(self.objects.read(tree))
            rows = {name + b"/" if mode == b"40000" else name: row for row, mode, name in found}
            self._remember(tree, rows)
        return rows

    def _remember(self, tree: str, rows: Rows) -> None:
        if self._cached_rows > _CACHED_ROWS:
            self._cache, self._cached_rows = {}, 0
        self._cache[tree] = rows
        self._cached_rows += len(rows) + 8
