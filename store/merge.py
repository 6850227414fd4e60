"""Git's three-way merge, expressed as changes to one side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pygit2

from germline.store.errors import MergeConflict, StoreError
from germline.store.files import Changes, File, StoredFile
from germline.store.trees import LINK

if TYPE_CHECKING:
    from germline.store.snapshot import Snapshot


def merged_changes(
    base: "Snapshot | None",
    ours: "Snapshot",
    theirs: "Snapshot",
    resolutions: Mapping[str, bytes | None],
) -> Changes:
    """What `ours` must change to take in `theirs`."""
    trees = ours.store._trees
    base_tree = base.id if base else trees.objects.write("tree", b"")
    conflicts: dict[str, bytes | None] = {}
    try:
        repository = pygit2.Repository(trees.objects.git_dir)
        index = repository.merge_trees(base_tree, ours.id, theirs.id)
        for sides in list(index.conflicts or ()):
            paths = [side.path for side in sides if side]
            is_hidden = "none" in map(ours.access, paths)
            text = None if is_hidden else _with_markers(repository, *sides)
            conflicts |= dict.fromkeys(paths, text)
        unresolved = {path: text for path, text in conflicts.items() if path not in resolutions}
        if unresolved:
            raise MergeConflict(unresolved)
        for path in conflicts:
            del index.conflicts[path]
        merged = str(index.write_tree(repository))
    except (pygit2.GitError, KeyError, UnicodeError) as error:
        raise StoreError(f"Cannot merge: {error}") from error
    changes: dict[str, File | bytes | None] = {
        path: entry and StoredFile(trees.objects, path, entry)
        for path, _, entry in trees.diff(ours.id, merged)
    }
    for path, content in resolutions.items():
        if content is None and not trees.find(ours.id, path):
            changes.pop(path, None)
        else:
            changes[path] = content
    return changes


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
