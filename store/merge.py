"""Git's three-way merge, expressed as changes to one side."""

from collections.abc import Container, Mapping, Sequence

import pygit2

from germline.store.errors import MergeConflict, StoreError
from germline.store.files import Changes, File, StoredFile
from germline.store.trees import EMPTY, LINK, Entry, Trees
lazy from germline.store.snapshot import Snapshot

_FEW_FILES = 200
"""Git reads every path of the trees that it merges. Beyond this many, they are cut down first."""


def merged_changes(
    base: Snapshot | None,
    ours: Snapshot,
    theirs: Snapshot,
    resolutions: Mapping[str, bytes | None],
) -> Changes:
    """What `ours` must change to take in `theirs`."""
    trees = ours.store._trees
    sides = [base.id if base else trees.objects.write("tree", b""), ours.id, theirs.id]
    entries: dict[str, Entry | None] = {}
    if len(ours.with_full_scope().files) > _FEW_FILES:
        entries, sides = _narrowed(trees, *sides)
    if sides:
        merged = _merge_with_git(ours, sides, resolutions)
        entries |= {path: entry for path, _, entry in trees.diff(sides[1], merged)}
    changes: dict[str, File | bytes | None] = {
        path: entry and StoredFile(trees.objects, path, entry) for path, entry in entries.items()
    }
    for path, content in resolutions.items():
        if content is None and not trees.find(ours.id, path):
            changes.pop(path, None)
        else:
            changes[path] = content
    return changes


def _narrowed(
    trees: Trees, base: str, ours: str, theirs: str
) -> tuple[dict[str, Entry | None], list[str]]:
    """Their changes that go in as they are, and the three trees cut down to the rest, if any."""
    our_changes, their_changes = (
        {path: (was, now) for path, was, now in trees.diff(base, side)} for side in (ours, theirs)
    )
    # A file that just one side rewrote can be no part of a conflict or a rename.
    entangled = {
        path: was
        for path, (was, now) in (our_changes | their_changes).items()
        if not (was and now) or (path in our_changes and path in their_changes)
    }
    plain = {path: now for path, (_, now) in their_changes.items() if path not in entangled}
    if len(plain) == len(their_changes):
        return plain, []
    parts = (
        {path: side[path][1] if path in side else was for path, was in entangled.items()}
        for side in (our_changes, their_changes)
    )
    return plain, [trees.write(EMPTY, part) for part in (entangled, *parts)]


def _merge_with_git(ours: Snapshot, trees: Sequence[str], resolved: Container[str]) -> str:
    """Merge a base, our tree and theirs into one that lacks the resolved conflicts."""
    conflicts: dict[str, bytes | None] = {}
    try:
        repository = pygit2.Repository(ours.store.git_dir)
        index = repository.merge_trees(trees[0], trees[1], trees[2])
        for sides in list(index.conflicts or ()):
            paths = [side.path for side in sides if side]
            is_hidden = "none" in map(ours.access, paths)
            text = None if is_hidden else _with_markers(repository, *sides)
            conflicts |= dict.fromkeys(paths, text)
        if unresolved := {path: text for path, text in conflicts.items() if path not in resolved}:
            raise MergeConflict(unresolved)
        for path in conflicts:
            del index.conflicts[path]
        return str(index.write_tree(repository))
    except (pygit2.GitError, KeyError, UnicodeError) as error:
        raise StoreError(f"Cannot merge: {error}") from error


def _with_markers(
    repository: pygit2.Repository,
    base: pygit2.IndexEntry | None,
    ours: pygit2.IndexEntry | None,
    theirs: pygit2.IndexEntry | None,
) -> bytes | None:
    if ours is None or theirs is None or LINK in (ours.mode, theirs.mode):
        return None
    sides = [side for side in (base, ours, theirs) if side]
    if any(b"\0" in repository.odb.read(side.id)[1] for side in sides):
        return None
    # Git labels the markers with the paths.
    ours = pygit2.IndexEntry("ours", ours.id, ours.mode)
    theirs = pygit2.IndexEntry("theirs", theirs.id, theirs.mode)
    try:
        result = repository.merge_file_from_index(base, ours, theirs)
    except UnicodeDecodeError:
        return None
    return result.contents.encode() if result else None
