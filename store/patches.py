"""Changes to plain files, with no trace of the store: as a git tree, or as a patch."""

from collections.abc import Mapping

from germline.store import layout
from germline.store.files import File
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.trees import EMPTY, Trees

Files = Mapping[str, File | None]
"""What is at each path. None stands for no file."""


def write_tree(trees: Trees, base: str, files: Files) -> str:
    for file in filter(None, files.values()):
        trees.objects.write("blob", file.content)
    return trees.write(base, {path: file.entry if file else None for path, file in files.items()})


def patch(before: Files, after: Files) -> bytes:
    """What `git apply` takes, with binary files, modes and deletions."""
    with layout.scratch_repository() as git_dir:
        trees = Trees(Objects(git_dir))
        sides = [write_tree(trees, EMPTY, files) for files in (before, after)]
        return git(git_dir, "diff-tree", "--patch", "--binary", "--no-renames", *sides)
