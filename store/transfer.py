"""Sending a snapshot to another store as git objects, and only those that it lacks.

The sender offers what a snapshot added to its parent. If the receiver needs more, it names the
objects, one level of folders at a time.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from germline.store import drafts
from germline.store.errors import StoreError, explains_os_errors
from germline.store.files import File, StoredFile, check_size
from germline.store.paths import RULES_PATH
from germline.store.snapshot import Snapshot
from germline.store.sources import read_manifest
from germline.store.store import Store
from germline.store.trees import EMPTY, FOLDER, LINK, Entry

_ROW = re.compile(rb"(40000|100644|100755|120000) ([^\0/]{1,255})\0(.{20})", re.DOTALL)
_REMEMBERED = 100_000


class GitObject(NamedTuple):
    kind: Literal["blob", "tree"]
    content: bytes


class Missing(StoreError):
    """The receiver needs these objects before it can have the snapshot."""

    def __init__(self, ids: Sequence[str]) -> None:
        super().__init__(f"{len(ids)} of the snapshot's git objects have not arrived")
        self.ids = list(ids)


def added_objects(snapshot: Snapshot) -> Iterator[GitObject]:
    """What a snapshot has and its first parent has not. Without a parent, nothing."""
    for parent in snapshot.parents[:1]:
        yield from _read(snapshot, _entries(snapshot, besides=parent.id))


def named_objects(snapshot: Snapshot, ids: Collection[str]) -> Iterator[GitObject]:
    """The objects that a receiver asked for. It can have none from outside the snapshot."""
    entries = _entries(snapshot, besides=EMPTY)
    if not ids or not entries.keys() >= set(ids):
        raise StoreError("The receiver asked for objects that are no part of the snapshot")
    return _read(snapshot, {oid: entries[oid] for oid in ids})


def _entries(snapshot: Snapshot, besides: str) -> dict[str, Entry]:
    differences = snapshot.store._trees.diff(besides, snapshot.id, folders=True)
    return {snapshot.id: Entry(FOLDER, snapshot.id)} | {e.id: e for _, _, e in differences if e}


def _read(snapshot: Snapshot, entries: dict[str, Entry]) -> Iterator[GitObject]:
    for mode, oid in entries.values():
        content = snapshot.store._trees.objects.read(oid)
        yield GitObject("tree" if mode == FOLDER else "blob", content)


class Receiver:
    """Takes objects from anyone. They are a snapshot only once they pass the store's own gate."""

    def __init__(self, store: Store) -> None:
        self._store, self._trees = store, store._trees
        self._whole: set[tuple[str, bool]] = set()
        """Objects of which nothing is missing, each with whether it is a tree."""
        self._latest = EMPTY
        """A snapshot that has passed, so that of the next only the difference is checked."""

    @explains_os_errors
    def accept(self, objects: Iterable[GitObject]) -> None:
        """Keep objects, under ids that are worked out here."""
        self._store._check_writable()
        for kind, content in objects:
            check_size("An object", len(content))
            self._store.secrets.check("An object", content)
            if kind == "tree":
                _rows(content)
            self._trees.objects.write(kind, content)

    @explains_os_errors
    def assemble(self, tree: str) -> Snapshot:
        """The snapshot with this id, as a draft without parents. It may raise `Missing`."""
        visited = self._check_whole(tree)
        if tree == EMPTY or self._rebuild(tree) != tree:
            raise StoreError(f"Tree {tree[:10]} is not a snapshot as a store would write it")
        if len(self._whole) > _REMEMBERED:
            self._whole.clear()
        self._whole |= visited
        self._latest = tree
        return Snapshot(self._store, tree)

    def _check_whole(self, tree: str) -> set[tuple[str, bool]]:
        """Return the objects that were not yet known to be whole."""
        objects = self._trees.objects
        pending, seen, missing = [(tree, True)], {(tree, True)}, []
        for oid, is_tree in pending:
            drafts.check_total("The snapshot", len(seen), 0)
            if oid not in objects:
                missing.append(oid)
            elif is_tree:
                rows = dict.fromkeys(_rows(objects.read(oid)))
                unseen = [row for row in rows if row not in self._whole and row not in seen]
                seen.update(unseen)
                pending += unseen
        if missing:
            raise Missing(list(dict.fromkeys(missing)))
        return seen

    def _rebuild(self, tree: str) -> str:
        trees, secrets = self._trees, self._store.secrets
        rules, agent_type = read_manifest(trees, tree)
        changes = self._changes(self._latest, tree)
        if RULES_PATH not in changes and not any(f and f.is_link for f in changes.values()):
            return drafts.next_tree(trees, secrets, self._latest, changes, rules, rules.full_scope)
        files = changes if self._latest == EMPTY else self._changes(EMPTY, tree)
        del files[RULES_PATH]
        return drafts.first_tree(trees, secrets, files, rules, agent_type)

    def _changes(self, base: str, tree: str) -> dict[str, File | None]:
        """Each file is hashed again, so that an entry cannot pass a tree off as a file."""
        changes: dict[str, File | None] = {}
        files: dict[Entry, File] = {}
        total = 0
        for count, (path, _, entry) in enumerate(self._trees.diff(base, tree, folders=True)):
            if entry and entry.mode != FOLDER:
                if entry not in files:
                    stored = StoredFile(self._trees.objects, path, entry)
                    files[entry] = File(
                        stored.content, executable=stored.executable, is_link=entry.mode == LINK
                    )
                changes[path] = files[entry]
                total += files[entry].size
            elif not path.endswith("/"):
                changes[path] = None
            drafts.check_total(path, count, total)
        return changes


def _rows(tree: bytes) -> list[tuple[str, bool]]:
    """Each entry's id, and whether it is a tree."""
    rows, position, previous = [], 0, b""
    while position < len(tree):
        row = _ROW.match(tree, position)
        name = row[2] + b"/" * (row[1] == b"40000") if row else b""
        if row is None or name <= previous:
            raise StoreError("A tree is malformed, or holds what no snapshot can")
        rows.append((row[3].hex(), row[1] == b"40000"))
        position, previous = row.end(), name
    return rows
