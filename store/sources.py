"""Where a first snapshot comes from: a folder, or a revision of another repository."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pygit2

from germline.store import commits, disk, folders, layout
from germline.store.drafts import check_total
from germline.store.errors import StoreError
from germline.store.files import Changes, File, StoredFile
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.paths import RULES_PATH, USER_RULES_PATH, is_reserved, is_runtime
from germline.store.rules import Patterns, Rules, parse_manifest
from germline.store.secrets import Secrets
from germline.store.trees import EMPTY, Trees


class Source(NamedTuple):
    files: Changes
    rules: Rules
    agent_type: str | None


def read_folder(
    folder: disk.StrPath, given: Patterns | Rules | None, working_dir: Path, *, curated: bool
) -> Source:
    """Read the files that the rules select, or with `curated` all that a snapshot could hold."""
    top = Path(folder).resolve()
    if not top.is_dir():
        raise StoreError(f"{folder} is not a folder")
    agent_type = None
    if given is not None:
        rules = Rules(given)
    elif (top / RULES_PATH).is_file():
        rules, agent_type = parse_manifest(_read_in(top, RULES_PATH))
    elif (top / USER_RULES_PATH).is_file():
        rules = Rules.parse(_read_in(top, USER_RULES_PATH), str(top / USER_RULES_PATH))
    else:
        raise StoreError(f"{folder} has no {USER_RULES_PATH}, and no rules were given")
    # Rules are kept in canonical form, so their file's comments and order cannot matter.
    holds_rules = given is None and not (top / RULES_PATH).is_file()

    patterns = {pattern for listed in rules.components.values() for pattern in listed}

    def is_content(found: folders.Found) -> bool:
        return not (found.name == ".git" or is_runtime(found.name) or is_reserved(found.path))

    def enters(found: folders.Found) -> bool:
        if found.path in patterns and not rules.reaches_into(found.path):
            raise StoreError(f"Pattern {found.path!r} names a folder: write {found.path}/**")
        if not is_content(found) or not (curated or rules.reaches_into(found.path)):
            return False
        return top / found.path != working_dir and layout.find(top / found.path) is None

    files: dict[str, File] = {}
    total = 0
    with folders.opened(top) as root:
        for found in folders.walk(root, enters):
            if found.is_link and any(p.startswith(f"{found.path}/") for p in patterns):
                raise StoreError(f"{top / found.path} is a link, and nothing is read through one")
            is_rules = found.path == USER_RULES_PATH
            if found.is_folder or not is_content(found) or (is_rules and holds_rules):
                continue
            if rules.component_of(found.path) or (curated and not is_rules):
                files[found.path] = found.read()
                total += found.status.st_size
                check_total(found.path, len(files), total)
    if not files:
        raise StoreError(f"No file in {folder} fits the rules {dict(rules.components)}")
    return Source(files, rules, agent_type)


def _read_in(top: Path, path: str) -> bytes:
    if (top / path).resolve() != top / path:
        raise StoreError(f"{top / path} is a link, and nothing is read through one")
    with folders.opened((top / path).parent) as parent:
        name = os.path.basename(path)
        return folders.Found(path, parent, name, os.lstat(name, dir_fd=parent)).read().content


def read_manifest(trees: Trees, tree: str) -> tuple[Rules, str | None]:
    entry = trees.find(tree, RULES_PATH)
    if entry is None:
        raise StoreError(f"Tree {tree[:10]} is not a snapshot: it has no {RULES_PATH}")
    return parse_manifest(trees.objects.read(entry.id))


def read_snapshot(trees: Trees, tree: str) -> Source:
    """Read another store's snapshot, all of it."""
    files = {}
    for path, entry in trees.walk(tree):
        if path != RULES_PATH:
            files[path] = StoredFile(trees.objects, path, entry)
            check_total(path, len(files), 0)  # A few trees can repeat each other without end.
    return Source(files, *read_manifest(trees, tree))


def find_commit(git_dir: Path, revision: str) -> str:
    arguments = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    try:
        return git(git_dir, "rev-parse", *arguments).decode().strip()
    except StoreError, ValueError:
        raise StoreError(f"{git_dir} has no revision {revision!r}") from None


class Revision:
    """A commit of another repository, which is only ever read."""

    def __init__(self, path: disk.StrPath, revision: str) -> None:
        place = Path(path).resolve()
        found = pygit2.discover_repository(place) if place.is_dir() else None
        if found is None:
            raise StoreError(f"{path} is not a git repository")
        own_dir = Path(found)
        self.commit_id = find_commit(own_dir, revision)
        if len(self.commit_id) != len(EMPTY):
            raise StoreError(f"{path} uses SHA-256 ids, and only SHA-1 history can be imported")
        common = git(own_dir, "rev-parse", "--path-format=absolute", "--git-common-dir")
        self._git_dir = Path(os.fsdecode(common.rstrip(b"\n")))
        self._trees = Trees(Objects(self._git_dir))
        self._tree = commits.parse(self.commit_id, self._trees.objects.read(self.commit_id)).tree
        top = next((up for up in (place, *place.parents) if (up / ".git").exists()), place)
        if place != top and not place.is_relative_to(own_dir):
            inner = self._trees.find(self._tree, f"{place.relative_to(top)}/")
            if inner is None:
                raise StoreError(f"{path} is not part of {revision} in {top}")
            self._tree = inner.id

    def read(self, given: Patterns | Rules | None) -> Source:
        trees, tree = self._trees, self._tree
        is_snapshot = trees.find(tree, RULES_PATH) is not None
        entries = dict(trees.walk(tree))
        if given is not None:
            rules = Rules(given)
        elif is_snapshot:
            return read_snapshot(trees, tree)
        elif USER_RULES_PATH in entries:
            text = trees.objects.read(entries.pop(USER_RULES_PATH).id)
            rules = Rules.parse(text, USER_RULES_PATH)
        else:
            raise StoreError(f"The revision has no {USER_RULES_PATH}, and no rules were given")
        files = {
            path: StoredFile(trees.objects, path, entry)
            for path, entry in entries.items()
            if rules.component_of(path)
        }
        if not files:
            raise StoreError(f"No file in the revision fits the rules {dict(rules.components)}")
        return Source(files, rules, read_manifest(trees, tree)[1] if is_snapshot else None)

    def check_history(self, secrets: Secrets) -> None:
        if not secrets:
            return
        for line in git(self._git_dir, "rev-list", "--objects", self.commit_id).splitlines():
            oid, _, path = os.fsdecode(line).partition(" ")
            place = f"{path or f'Commit {oid[:10]}'}, in the history of {self._git_dir},"
            secrets.check(place, self._trees.objects.read(oid))

    def copy_history(self, into: Objects) -> None:
        wanted = f"{self.commit_id}\n".encode()
        with tempfile.TemporaryFile(dir=into.git_dir) as pack:
            git(self._git_dir, "pack-objects", "-q", "--revs", "--stdout", feed=wanted, output=pack)
            pack.seek(0)
            git(into.git_dir, "index-pack", "--stdin", feed=pack)
        if (self._git_dir / "shallow").exists():
            ends = (self._git_dir / "shallow").read_text().split()
            with open(into.git_dir / "shallow", "a") as shallow:
                shallow.writelines(f"{oid}\n" for oid in ends if oid in into)
            disk.sync(into.git_dir / "shallow", into.git_dir)
