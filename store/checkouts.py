"""The pool of worktrees, and reading a folder back as changes to a snapshot."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from germline.store import commits, folders
from germline.store.disk import StrPath
from germline.store.drafts import check_total
from germline.store.errors import DraftRefused, StoreError, explains_os_errors
from germline.store.files import File
from germline.store.paths import RULES_PATH, USER_RULES_PATH, is_runtime
from germline.store.rules import Rules
from germline.store.trees import Trees
from germline.store.worktree import Worktree
lazy from germline.store.snapshot import Snapshot

_PREFIX = "checkout-"


class Checkouts:
    def __init__(self, trees: Trees, working_dir: Path, *, linked: bool) -> None:
        """Unless `linked`, checkouts are plain temporary folders and the store is not touched."""
        self._trees = trees
        self._admin = trees.objects.git_dir / "worktrees" if linked else None
        self._working_dir = working_dir if linked else Path(tempfile.gettempdir()).resolve()
        self._lock = threading.Lock()
        self._idle: list[Worktree] = []
        self._lent: dict[str, Worktree] = {}
        self._closed = False

    @contextlib.contextmanager
    def lend(self, snapshot: Snapshot, working_dir: StrPath | None) -> Iterator[Path]:
        worktree = self._take(snapshot, working_dir)
        self._lent[name := str(worktree.path)] = worktree
        try:
            yield worktree.path
        finally:
            del self._lent[name]
            # A folder that the caller chose is the caller's to delete, so it is not kept.
            if self._closed or (
                working_dir is not None and worktree.path.parent != self._working_dir
            ):
                explains_os_errors(worktree.remove)()
            else:
                with self._lock:
                    self._idle.append(worktree)

    def changes_in(self, directory: StrPath, snapshot: Snapshot) -> dict[str, File | None]:
        """How a folder may differ from what the snapshot shows. Unchanged files can be listed."""
        worktree = self._lent.get(os.path.abspath(directory))
        # Never resolve a checkout's own path: whoever ran in it may have made it a link.
        place = worktree.path if worktree else os.path.realpath(directory)
        held = worktree and worktree.snapshot
        if held:
            _check_shows_enough(held, snapshot)
        if not (held and held.id == snapshot.id and held.scope == snapshot.scope):
            worktree = None

        def is_content(found: folders.Found) -> bool:
            return found.name != ".git" and not is_runtime(found.name)

        def enters(found: folders.Found) -> bool:
            if worktree and found.path in worktree.files:
                gone.append(found.path)
            return is_content(found)

        gone: list[str] = []
        present: dict[str, File] = {}
        known, total = worktree.known if worktree else folders.NOTHING, 0
        with folders.opened(place) as root:
            for found in folders.walk(root, enters, known, gone):
                if is_content(found):
                    gone.append(found.path)  # In case it has taken the place of a folder.
                    present[found.path] = found.read()
                    total += found.status.st_size
                    check_total(found.path, len(present), total)
        if worktree:
            deleted = {file for path in gone for file in worktree.files_at(path)}
        else:
            deleted = set(snapshot.files)
            if not held and RULES_PATH not in present and USER_RULES_PATH not in deleted:
                _check_same_rules(present.pop(USER_RULES_PATH, None), snapshot.rules)
        return {**dict.fromkeys(deleted - {".git", RULES_PATH}), **present}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().remove()

    def remove_abandoned(self) -> None:
        """Delete the worktrees of writers that died. Only for a store with no other writer."""
        assert self._admin
        for admin in self._admin.glob(f"{_PREFIX}*"):
            # In a copy of a run, `gitdir` still names the original's worktree.
            with contextlib.suppress(OSError):
                link = Path(os.fsdecode((admin / "gitdir").read_bytes().rstrip(b"\n")))
                if link.is_file() and link.read_bytes() == b"gitdir: %s\n" % bytes(admin):
                    folders.remove(link.parent)
            folders.remove(admin)
        for path in self._working_dir.glob(f"{_PREFIX}*"):
            folders.remove(path)

    @explains_os_errors
    def _take(self, snapshot: Snapshot, working_dir: StrPath | None) -> Worktree:
        parent = self._working_dir if working_dir is None else Path(working_dir).resolve()
        with self._lock:
            idle = self._idle if working_dir is None or parent == self._working_dir else []
            alike = [w for w in idle if w.snapshot and w.snapshot.scope == snapshot.scope]
            if alike:
                idle.remove(worktree := alike[-1])
            elif len(idle) >= 8:
                worktree = idle.pop(0)
            else:
                name = _PREFIX + os.urandom(5).hex()
                worktree = Worktree(self._trees, parent / name, self._admin and self._admin / name)
        head = snapshot.commit_id
        if head is None and self._admin:
            draft = commits.serialise(snapshot.id, (), "A draft")
            head = self._trees.objects.write("commit", draft)
        try:
            worktree.prepare(snapshot, head)
        except BaseException:
            worktree.remove()
            raise
        return worktree


def _check_shows_enough(held: Snapshot, committer: Snapshot) -> None:
    """Files that a checkout never showed must not pass for deleted."""
    for name, access in held.scope.items():
        if access == "none" and committer.scope.get(name, "none") != "none":
            raise StoreError(f"This checkout hides {name}: commit it with a scope that does too")


def _check_same_rules(file: File | None, rules: Rules) -> None:
    """As at capture, a plain folder's components.yaml holds its rules and is no file of its own."""
    try:
        found = Rules.parse(file.content, USER_RULES_PATH) if file else rules
    except StoreError as error:
        raise DraftRefused(str(error)) from None
    if found != rules:
        raise DraftRefused(f"{USER_RULES_PATH} has other rules, and a commit cannot change them")
