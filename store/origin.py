"""Where a run's start came from, and adding a branch to that repository."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import pygit2

from germline.store import commits, layout, refs
from germline.store.errors import StoreError, explains_os_errors
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.patches import Files, write_tree
from germline.store.snapshot import Snapshot
from germline.store.trees import Trees

MAX_COMMITS_SEARCHED = 10_000


class Origin(NamedTuple):
    snapshot: Snapshot
    """The start. For a run that continues others, that of the first one, as a draft."""
    imported_from: str | None
    """The commit that it was taken from, unless it came from plain files."""
    time: int
    """When, in seconds since 1970."""


def find_origin(candidate: Snapshot) -> Origin:
    store = candidate.store
    commit = store._history.commit(store.get(0).commit_id or "")
    while commit.parents:
        parent = store._history.commit(commit.parents[0])
        if parent.author != commits.AUTHOR or parent.claimed_generation is None:
            break
        commit = parent
    time = int(git(store.git_dir, "log", "-1", "--format=%ct", commit.id))
    return Origin(Snapshot(store, commit.tree), next(iter(commit.parents), None), time)


class Repository:
    """Someone's own repository. Only objects and one new branch are ever added to it."""

    def __init__(self, git_dir: Path, top: Path) -> None:
        self.top = top
        self._git_dir = git_dir
        common = git(git_dir, "rev-parse", "--path-format=absolute", "--git-common-dir")
        self._trees = Trees(Objects(Path(os.fsdecode(common.rstrip(b"\n")))))

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """The repository that a folder lies in. A run is none."""
        place = folder.resolve()
        found = pygit2.discover_repository(place) if place.is_dir() else None
        if found is None or layout.find(Path(found)):
            return None
        top = next((up for up in (place, *place.parents) if (up / ".git").exists()), place)
        return cls(Path(found), top)

    def has(self, commit_id: str) -> bool:
        return commit_id in self._trees.objects

    def commits_around(self, time: int) -> Iterator[str]:
        """The history of HEAD: back from a moment, and then on from it."""
        options = (f"--max-count={MAX_COMMITS_SEARCHED}", "--first-parent", "--ignore-missing")
        for period in ([f"--min-age={time}"], [f"--max-age={time + 1}", "--reverse"]):
            listed = git(self._git_dir, "rev-list", *options, *period, "HEAD", "--")
            yield from listed.decode().split()

    def difference(self, commit_id: str, files: Files) -> str | None:
        """The first path at which a commit has other content."""
        tree = self._tree_of(commit_id)
        for path, file in files.items():
            entry = self._trees.find(tree, path)
            if (entry and entry.id) != (file and file.id):
                return path
        return None

    def check_new_branch(self, name: str) -> None:
        try:
            checked = git(self._git_dir, "check-ref-format", "--branch", name)
        except StoreError, ValueError:
            checked = b""
        if checked != os.fsencode(f"{name}\n"):
            raise StoreError(f"{name!r} is not a valid branch name")
        references = refs.Refs(self._trees.objects.git_dir)
        head = git(self._git_dir, "branch", "--show-current")
        if references.read(refs.BRANCHES + name) or head == checked:
            raise StoreError(f"{self.top} already has a branch {name}; choose another name")
        references.check_room(refs.BRANCHES + name)

    @explains_os_errors
    def add_branch(self, name: str, base: str, changes: Files, message: str) -> str:
        """Commit changes on top of `base`, as the repository's user. No hook runs."""
        self.check_new_branch(name)
        tree = write_tree(self._trees, self._tree_of(base), changes)
        try:
            repository = pygit2.Repository(self._git_dir)
            author = _author(repository)
            commit = repository.create_commit(None, author, author, message, tree, [base])
        except pygit2.GitError as error:
            raise StoreError(f"Cannot commit in {self.top}: {error}") from error
        git(self._git_dir, "update-ref", refs.BRANCHES + name, str(commit), "")
        return str(commit)

    def _tree_of(self, commit_id: str) -> str:
        return commits.parse(commit_id, self._trees.objects.read(commit_id)).tree


def _author(repository: pygit2.Repository) -> pygit2.Signature:
    try:
        return repository.default_signature
    except KeyError, pygit2.GitError:
        name, email = commits.AUTHOR.rstrip(">").split(" <")
        return pygit2.Signature(name, email)
