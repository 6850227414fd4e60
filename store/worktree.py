"""One linked worktree, brought to each snapshot by repairing only what differs."""

import contextlib
import os
import stat
from pathlib import Path

from germline.store import disk, folders
from germline.store.files import File, StoredFile
from germline.store.folders import Found, Known, Stamp, stamp
from germline.store.paths import RULES_PATH
from germline.store.trees import EMPTY, Trees
from germline.store.worktree_index import WorktreeIndex, tell_git
lazy from germline.store.snapshot import Snapshot


class Worktree:
    def __init__(self, trees: Trees, path: Path, admin: Path | None) -> None:
        """`admin` is git's folder for this worktree. Without one, it is a plain folder."""
        self.path = path
        self._trees, self._admin = trees, admin
        self._forget()

    def _forget(self) -> None:
        self.snapshot: Snapshot | None = None
        self.files: dict[str, File] = {}
        self.known = Known({"": {}}, {})
        self._unsettled: dict[str, Stamp] = {}
        """Files whose times do not vouch for them: outdated, or written within the clock's tick."""
        self._clock = 0
        """The file system's time at the last loan. Any later change has at least this time."""
        self._index = WorktreeIndex()
        self._folder_mode, self._folders_have_times = 0, False

    def prepare(self, snapshot: Snapshot, head: str | None) -> None:
        """Make the folder hold exactly what the snapshot shows, whatever was left in it."""
        last = self.snapshot
        if not (last and last.rules == snapshot.rules and last.scope == snapshot.scope):
            self._start_afresh()
        else:
            try:
                self._restore_mode(self.path, None, os.lstat(self.path))
            except OSError:
                self._start_afresh()
        outdated = self._aim_at(snapshot)
        with folders.opened(self.path) as root:
            _drop_user_attributes(root)
            for path in self._sweep(root, outdated):
                self._unsettled[path] = stamp(folders.put(root, path, self.files[path]))
                self._set_stamp(path, None)
            self._settle(root)
        if self._admin and head:
            tell_git(self._admin, self.path, head, self._index)

    def remove(self) -> None:
        folders.remove(self.path)
        if self._admin:
            folders.remove(self._admin)

    def files_at(self, path: str) -> list[str]:
        """The file at this path, or all those below it."""
        inside = self.known.names.get(f"{path}/")
        if inside is None:
            return [path] if path in self.files else []
        return [file for name in inside for file in self.files_at(f"{path}/{name}")]

    def _start_afresh(self) -> None:
        self._forget()
        self.remove()
        self.path.mkdir(parents=True)
        self._folder_mode = self.path.stat().st_mode
        self._folders_have_times = _shows_new_names(self.path)
        if self._admin:
            self._expect(".git", File(b"gitdir: %s\n" % bytes(self._admin)))

    def _aim_at(self, snapshot: Snapshot) -> set[str]:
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
        """Update or delete whatever should not be there, and return the files to make."""
        absent: list[str] = []
        for found in folders.walk(root, self._enters, self.known, absent):
            if not (self._is_as_written(found) and self._update(found, found.path in outdated)):
                folders.remove(found.name, found.parent)
                absent.append(found.path)
        return [file for path in absent for file in self.files_at(path)]

    def _enters(self, found: Found) -> bool:
        below = f"{found.path}/"
        if below not in self.known.names:
            return False
        self._restore_mode(found.name, found.parent, found.status)
        with folders.opened(found.name, found.parent) as folder:
            _drop_user_attributes(folder)
        # The stamp is from before the folder is listed, so a repair or any other change voids it.
        if self._folders_have_times and (before := stamp(found.status))[0] < self._clock:
            self.known.folders[below] = before
        return True

    def _is_as_written(self, found: Found) -> bool:
        """Whether this is our own file, of the right kind, with only its content in doubt."""
        if self._unsettled.get(found.path) != stamp(found.status) or found.status.st_nlink > 1:
            return False
        file = self.files[found.path]
        mode = stat.S_IFREG | self._folder_mode & (0o777 if file.executable else 0o666)
        is_alike = found.is_link if file.is_link else found.status.st_mode == mode
        return is_alike and not _user_attributes(f"{self.path}/{found.path}")

    def _update(self, found: Found, is_outdated: bool) -> bool:
        """Whether the file now has the right content."""
        file = self.files[found.path]
        if not is_outdated or file.is_link:
            return found.read() == file
        try:
            self._unsettled[found.path] = stamp(found.overwrite(file.content))
        except OSError:  # Such as a program that is still running.
            return False
        return True

    def _restore_mode(self, name: disk.StrPath, parent: int | None, now: os.stat_result) -> None:
        if not stat.S_ISDIR(now.st_mode):
            raise NotADirectoryError(name)
        if now.st_mode != self._folder_mode:
            os.chmod(name, stat.S_IMODE(self._folder_mode), dir_fd=parent)

    def _settle(self, root: int) -> None:
        """Trust the times of files that are older than the file system's clock is now."""
        os.utime(root)
        self._clock = os.fstat(root).st_ctime_ns
        for path, written in list(self._unsettled.items()):
            if written[0] < self._clock:
                self._set_stamp(path, self._unsettled.pop(path))

    def _expect(self, path: str, file: File) -> None:
        if path not in self.files:
            self._expect_name(path)
        elif written := self._set_stamp(path, None):
            self._unsettled[path] = written
        self.files[path] = file

    def _expect_name(self, path: str) -> None:
        folder, slash, name = path.rpartition("/")
        if folder + slash not in self.known.names:
            self.known.names[folder + slash] = {}
            self._expect_name(folder)
        self.known.names[folder + slash][name] = None
        self.known.folders.pop(folder + slash, None)

    def _expect_no(self, path: str) -> None:
        folder, slash, name = path.rpartition("/")
        del self.known.names[folder + slash][name]
        self.known.folders.pop(folder + slash, None)
        if folder and not self.known.names[folder + slash]:
            del self.known.names[folder + slash]
            self._expect_no(folder)

    def _set_stamp(self, path: str, value: Stamp | None) -> Stamp | None:
        """Return the one that it had."""
        folder, slash, name = path.rpartition("/")
        names = self.known.names[folder + slash]
        previous, names[name] = names[name], value
        return previous


def _shows_new_names(folder: Path) -> bool:
    """Whether a folder's times tell of a new name in it, as they fail to on some file systems."""
    with contextlib.suppress(OSError):
        os.utime(folder, (0, 0))
        before = folder.stat().st_mtime_ns
        (folder / RULES_PATH).parent.mkdir()
        return folder.stat().st_mtime_ns != before
    return False


def _user_attributes(file: int | str) -> list[str]:
    """Extended attributes, in which one job could leave a message for the next."""
    try:
        names = os.listxattr(file, follow_symlinks=isinstance(file, int))
    except AttributeError, OSError:  # Not every system has them.
        return []
    return [name for name in names if name.startswith("user.")]


def _drop_user_attributes(folder: int) -> None:
    for attribute in _user_attributes(folder):
        os.removexattr(folder, attribute)
