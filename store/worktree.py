"""One linked worktree, brought to each snapshot by repairing only what differs."""

import contextlib
import os
import stat
from pathlib import Path
from typing import TYPE_CHECKING

from germline.store import disk, folders
from germline.store.files import File, StoredFile
from germline.store.folders import Found, Stamp, stamp
from germline.store.paths import RULES_PATH
from germline.store.trees import EMPTY, Trees
from germline.store.worktree_index import WorktreeIndex

if TYPE_CHECKING:
    from germline.store.snapshot import Snapshot


class Worktree:
    def __init__(self, trees: Trees, path: Path, admin: Path | None) -> None:
        """`admin` is git's folder for this worktree. Without one, it is a plain folder."""
        self.path = path
        self._trees, self._admin = trees, admin
        self._forget()

    def _forget(self) -> None:
        self.snapshot: Snapshot | None = None
        self.files: dict[str, File] = {}
        self.stamps: dict[str, dict[str, Stamp | None]] = {"": {}}
        self._unsettled: dict[str, Stamp] = {}
        """Files written so lately that another write could leave the same times."""
        self._index = WorktreeIndex()
        self._folder_mode = 0

    def prepare(self, snapshot: "Snapshot", head: str | None) -> None:
        """Make the folder hold exactly what the snapshot shows, whatever was left in it."""
        last = self.snapshot
        if not (last and last.rules == snapshot.rules and last.scope == snapshot.scope):
            self._start_afresh()
        else:
            try:
                self._restore_folder(self.path, None, os.lstat(self.path))
            except OSError:
                self._start_afresh()
        outdated = self._aim_at(snapshot)
        with folders.opened(self.path) as root:
            for path in self._sweep(root, outdated):
                self._unsettled[path] = stamp(folders.put(root, path, self.files[path]))
                self._set_stamp(path, None)
            self._settle(root)
        if self._admin and head:
            self._tell_git(self._admin, head)

    def remove(self) -> None:
        folders.remove(self.path)
        if self._admin:
            folders.remove(self._admin)

    def files_at(self, path: str) -> list[str]:
        """The file at this path, or all those below it."""
        inside = self.stamps.get(f"{path}/")
        if inside is None:
            return [path] if path in self.files else []
        return [file for name in inside for file in self.files_at(f"{path}/{name}")]

    def _start_afresh(self) -> None:
        self._forget()
        self.remove()
        self.path.mkdir(parents=True)
        self._folder_mode = self.path.stat().st_mode
        if self._admin:
            self._expect(".git", File(b"gitdir: %s\n" % bytes(self._admin)))

    def _aim_at(self, snapshot: "Snapshot") -> set[str]:
        """Expect another snapshot, and return the paths at which it differs."""
        outdated = set()
        everything = "none" not in snapshot.scope.values()
        differences = self._trees.diff(self.snapshot.id if self.snapshot else EMPTY, snapshot.id)
        # Deletions first, as a file may take the name of a folder, or the reverse.
        for path, _, entry in sorted(differences, key=lambda found: found[2] is not None):
            shown = everything or path == RULES_PATH or snapshot.access(path) != "none"
            self._index.set(path, entry, hidden=not shown)
            if shown and entry:
                self._expect(path, StoredFile(self._trees.objects, path, entry))
                outdated.add(path)
            elif shown:
                del self.files[path]
                self._unsettled.pop(path, None)
                self._expect_no(path)
        self.snapshot = snapshot
        return outdated

    def _sweep(self, root: int, outdated: set[str]) -> list[str]:
        """Delete whatever should not be there, and return the files to write."""

        def enters(found: Found) -> bool:
            wanted = f"{found.path}/" in self.stamps
            if wanted:
                self._restore_folder(found.name, found.parent, found.status)
            return wanted

        absent: list[str] = []
        for found in folders.walk(root, enters, self.stamps, absent):
            if found.path in outdated or not self._is_intact(found):
                folders.remove(found.name, found.parent)
                absent.append(found.path)
        return [file for path in absent for file in self.files_at(path)]

    def _is_intact(self, found: Found) -> bool:
        unchanged = self._unsettled.get(found.path) == stamp(found.status)
        if not unchanged or found.status.st_nlink > 1:
            return False
        file = self.files[found.path]
        mode = self._folder_mode & (0o777 if file.executable else 0o666)
        if not file.is_link and stat.S_IMODE(found.status.st_mode) != mode:
            return False
        return not _user_attributes(self.path / found.path) and found.read() == file

    def _restore_folder(self, name: disk.StrPath, parent: int | None, now: os.stat_result) -> None:
        if not stat.S_ISDIR(now.st_mode):
            raise NotADirectoryError(name)
        if now.st_mode != self._folder_mode:
            os.chmod(name, stat.S_IMODE(self._folder_mode), dir_fd=parent)
        with folders.opened(name, parent) as folder:
            for attribute in _user_attributes(folder):
                os.removexattr(folder, attribute)

    def _settle(self, root: int) -> None:
        """Trust the times of files that are older than the file system's clock is now."""
        os.utime(root)
        now = os.fstat(root).st_ctime_ns
        for path, written in list(self._unsettled.items()):
            if written[0] < now:
                self._set_stamp(path, self._unsettled.pop(path))

    def _expect(self, path: str, file: File) -> None:
        self.files[path] = file
        while path:
            self._set_stamp(path, None)
            path = path.rpartition("/")[0]

    def _expect_no(self, path: str) -> None:
        folder, slash, name = path.rpartition("/")
        del self.stamps[folder + slash][name]
        if folder and not self.stamps[folder + slash]:
            del self.stamps[folder + slash]
            self._expect_no(folder)

    def _set_stamp(self, path: str, value: Stamp | None) -> None:
        folder, slash, name = path.rpartition("/")
        self.stamps.setdefault(folder + slash, {})[name] = value

    def _tell_git(self, admin: Path, head: str) -> None:
        """Write git's side of the worktree, dropping what git commands have left there."""
        os.makedirs(admin, exist_ok=True)
        links = {"commondir": b"../..\n", "gitdir": bytes(self.path / ".git") + b"\n"}
        with folders.opened(admin) as folder:
            present = set(os.listdir(folder))
            # With `core.preferSymlinkRefs`, git makes HEAD a link to the branch.
            kept = {*links} if os.path.islink(admin / "HEAD") else {"HEAD", *links}
            for name in present - kept:
                folders.remove(name, folder)
            # In place, and to a free name: ext4 forces out a file that replaces another.
            descriptor = os.open("HEAD", os.O_WRONLY | os.O_CREAT, 0o666, dir_fd=folder)
            try:
                os.ftruncate(descriptor, os.write(descriptor, f"{head}\n".encode()))
            finally:
                os.close(descriptor)
            disk.create("index.new", self._index.serialise(), dir_fd=folder)
            os.rename("index.new", "index", src_dir_fd=folder, dst_dir_fd=folder)
            for name, content in links.items():
                if name not in present:
                    disk.create(name, content, dir_fd=folder)


def _user_attributes(file: int | Path) -> list[str]:
    """Extended attributes, in which one job could leave a message for the next."""
    with contextlib.suppress(AttributeError, OSError):  # Not every system has them.
        names = os.listxattr(file, follow_symlinks=isinstance(file, int))
        return [name for name in names if name.startswith("user.")]
    return []
