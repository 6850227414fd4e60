"""The one gate through which files enter a tree. Everything is checked before anything is kept."""

import os
import re
from collections.abc import Mapping

from germline.store import layout
from germline.store.errors import DraftRefused, StoreError
from germline.store.files import Changes, File, StoredFile, check_size
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.paths import (
    RULES_PATH,
    check_link,
    check_path,
    is_read_by_git,
    is_reserved,
    is_runtime,
)
from germline.store.rules import Rules, Scope, dump_manifest
from germline.store.secrets import Secrets
from germline.store.trees import EMPTY, EXECUTABLE, Trees

MAX_FILES = 200_000
MAX_TOTAL_BYTES = 2 << 30


def check_total(path: str, count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_TOTAL_BYTES:
        limit = f"{MAX_FILES} files and {MAX_TOTAL_BYTES >> 30} GiB"
        raise DraftRefused(f"{path} takes one change past the limit of {limit}")


def first_tree(
    trees: Trees, secrets: Secrets, files: Changes, rules: Rules, agent_type: str | None
) -> str:
    """Write a tree from nothing, and return its id."""
    real = _real_changes(trees, EMPTY, files)
    for path, file in real.items():
        check_access(path, rules, rules.full_scope)
        if file and file.is_link:
            check_link(path, os.fsdecode(file.content))
    real[RULES_PATH] = File(dump_manifest(rules, agent_type))
    return _write(trees, secrets, EMPTY, real)


def next_tree(
    trees: Trees, secrets: Secrets, base: str, changes: Changes, rules: Rules, scope: Scope
) -> str:
    """Write a changed tree, and return its id."""
    real = _real_changes(trees, base, changes)
    if "none" in scope.values():  # To accept a hidden file's own content would give it away.
        for path in changes:
            if scope.get(rules.component_of(path) or "") == "none":
                check_access(path, rules, scope)
    for path, file in real.items():
        check_access(path, rules, scope)
        if file and file.is_link:
            raise DraftRefused(f"{path} is a link, and a commit cannot add or retarget one")
    return _write(trees, secrets, base, real) if real else base


def _real_changes(trees: Trees, base: str, changes: Changes) -> dict[str, File | None]:
    real: dict[str, File | None] = {}
    for path, new in changes.items():
        check_path(path)
        old = trees.find(base, path) if base != EMPTY else None
        if isinstance(new, bytes):
            new = File(new, executable=old is not None and old.mode == EXECUTABLE)
        elif not isinstance(new, File | None):
            raise DraftRefused(f"The content of {path} must be bytes, not {type(new).__name__}")
        if new is None and old is None:
            raise DraftRefused(f"{path} cannot be deleted: the snapshot has no such file")
        if new is None or new.entry != old:
            real[path] = new
    return real


def check_access(path: str, rules: Rules, scope: Scope) -> None:
    component = rules.component_of(path)
    if component is None and is_reserved(path):
        raise DraftRefused(f"{path} cannot be changed: .germline holds the rules")
    if component is None and is_runtime(path):
        raise DraftRefused(f"{path} is a cache or a dotenv file, which no snapshot may hold")
    if component is None:
        raise DraftRefused(f"{path} fits no component (there are: {', '.join(rules.components)})")
    if scope[component] != "rw":
        state = "read-only" if scope[component] == "r" else "hidden"
        raise DraftRefused(f"{path} is outside the scope: its component, {component}, is {state}")


def _write(trees: Trees, secrets: Secrets, base: str, changes: Mapping[str, File | None]) -> str:
    blobs: list[tuple[bytes, str | None]] = []
    total = 0
    for path, file in changes.items():
        if file:
            check_size(path, size := file.size)
            total += size
            check_total(path, len(blobs), total)
            secrets.check(path, content := file.content)
            # Another repository's word for an id is not taken.
            blobs.append((content, None if isinstance(file, StoredFile) else file.id))
    if delicate := {path: file for path, file in changes.items() if file and is_read_by_git(path)}:
        _check_with_git(delicate)
    entries = {path: file.entry if file else None for path, file in changes.items()}
    tree = trees.write(base, entries)
    trees.objects.write_blobs(blobs)
    return tree


def _check_with_git(files: Mapping[str, File]) -> None:
    """Refuse what would fail `git fsck`, and with it every push and bundle of the run."""
    with layout.scratch_repository() as scratch:
        trees = Trees(Objects(scratch))
        trees.write(EMPTY, {path: file.entry for path, file in files.items()})
        for file in files.values():
            trees.objects.write("blob", file.content)
        try:
            git(scratch, "fsck", "--strict")
        except StoreError as error:
            faults = re.findall(r"error in \w+ (\w+): (\w+)", str(error))
            if not faults:
                raise
            oid, fault = faults[0]
            paths = [path for path, file in files.items() if file.id == oid] or files
            raise DraftRefused(f"Git does not allow {' or '.join(paths)}: {fault}") from None
