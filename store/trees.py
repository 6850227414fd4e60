"""Reading, comparing and editing git trees, at a cost in proportion to what differs."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping

from germline.store.cache import Recent
from germline.store.errors import DraftRefused, StoreError
from germline.store.listing import Listing
from germline.store.objects import Objects, object_id
from germline.store.paths import MAX_DEPTH
from germline.store.rows import Entry as Entry
from germline.store.rows import Rows

REGULAR, EXECUTABLE, LINK, FOLDER, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o40000, 0o160000
EMPTY = object_id("tree", b"")

_NO_ROWS, _NO_PATHS = Rows.parse(b""), Listing([], frozenset())
_CACHED_BYTES, _CACHED_LOOKUPS, _CACHED_COMPARISONS = 4 << 20, 4096, 64

Difference = tuple[str, Entry | None, Entry | None]
"""A path, what it was and what it is."""


def _subtree(entry: Entry | None) -> str:
    return entry.id if entry else EMPTY


def _is_link(entry: Entry | None) -> bool | None:
    return None if entry is None else entry.mode == LINK


class Trees:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._recent = Recent[Rows](_CACHED_BYTES)
        self._listed = EMPTY, _NO_PATHS
        self.find: Callable[[str, str], Entry | None] = functools.lru_cache(_CACHED_LOOKUPS)(
            self._find
        )
        """Look up one file, or one folder if the path ends in a slash."""
        self.changed_paths = functools.lru_cache(_CACHED_COMPARISONS)(self._changed_paths)

    def listing(self, tree: str) -> Listing:
        """A tree's paths, worked out from those of the last one listed."""
        last, listing = self._listed
        try:
            differences = list(self.diff(last, tree))
        except StoreError:  # The last one may be a draft that `git gc` has pruned since.
            listing, differences = _NO_PATHS, list(self.diff(EMPTY, tree))
        changes = {
            path: _is_link(now) for path, was, now in differences if _is_link(was) != _is_link(now)
        }
        listing = listing.edited(changes) if changes else listing
        self._listed = tree, listing
        return listing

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
            raise DraftRefused(f"{prefix} is nested more than {MAX_DEPTH} folders deep")
        for name, was, now in self._rows(old).differences(self._rows(new)):
            path = prefix + os.fsdecode(name)
            if folders or path[-1] != "/":
                yield path, was, now
            if path[-1] == "/":
                yield from self.diff(_subtree(was), _subtree(now), folders=folders, prefix=path)

    def write(self, tree: str, changes: Mapping[str, Entry | None]) -> str:
        """Write a changed tree, unless it is refused, and return its id."""
        made: dict[str, bytes] = {}
        edited = self._edit(tree, changes, "", made)
        for oid, content in made.items():
            self.objects.write("tree", content, oid)
        return edited

    def _find(self, tree: str, path: str) -> Entry | None:
        folder, slash, name = path.rpartition("/")
        if not slash:
            return self._rows(tree).get(os.fsencode(name))
        if name:  # In two steps, each of which other lookups share.
            return self.find(_subtree(self.find(tree, folder + slash)), name)
        for name in folder.split("/"):
            tree = _subtree(entry := self._rows(tree).get(os.fsencode(name + slash)))
        return entry

    def _changed_paths(self, old: str, new: str) -> tuple[str, ...]:
        return tuple(sorted([path for path, _, _ in self.diff(old, new)]))

    def _edit(
        self, tree: str, changes: Mapping[str, Entry | None], prefix: str, made: dict[str, bytes]
    ) -> str:
        here: dict[bytes, Entry | None] = {}
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name + slash, {})[rest] = entry
            else:
                here[os.fsencode(name)] = entry
        rows = self._rows(tree)
        for name, inner in below.items():
            key = os.fsencode(name)
            subtree = self._edit(_subtree(rows.get(key)), inner, prefix + name, made)
            here[key] = None if subtree == EMPTY else Entry(FOLDER, subtree)
        rows = rows.edited(here)
        for key, entry in here.items():
            bare = key.rstrip(b"/")
            if entry and rows.get(bare + b"/" if key == bare else bare):
                raise DraftRefused(f"{prefix}{os.fsdecode(bare)} would be both a file and a folder")
        oid = object_id("tree", rows.content)
        if rows.content or not prefix:
            made[oid] = rows.content
            self._recent.put(oid, rows, len(rows.content))
        return oid

    def _rows(self, tree: str) -> Rows:
        if tree == EMPTY:
            return _NO_ROWS
        rows = self._recent.get(tree)
        if rows is None:
            rows = Rows.parse(self.objects.read(tree))
            self._recent.put(tree, rows, len(rows.content))
        return rows
