"""Folders that anyone may have written. Nothing here follows a link or opens a special file."""

import contextlib
import errno
import operator
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from germline.store import disk
from germline.store.errors import DraftRefused, explains_os_errors
from germline.store.files import File, check_size
from germline.store.paths import MAX_DEPTH, is_runtime

Stamp = tuple[int, ...]

stamp: Callable[[os.stat_result], Stamp] = operator.attrgetter(
    "st_ctime_ns", "st_mtime_ns", "st_ino", "st_size"
)
"""No program can set the first, so a write shows even if it keeps the size and restores mtime."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Known(NamedTuple):
    """What a walk need not look into. Folders go by their path with a final slash."""

    names: dict[str, dict[str, Stamp | None]]
    """What each folder should hold. None never matches."""
    folders: dict[str, Stamp]
    """While a folder has this stamp, it holds just those names."""


NOTHING = Known({}, {})


class Found(NamedTuple):
    """One name met on a walk. `parent` is open only until the walk moves on."""

    path: str
    parent: int
    name: str
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.st_mode)

    @property
    def is_readable(self) -> bool:
        return os.access(self.name, os.R_OK | os.X_OK, dir_fd=self.parent)

    def read(self) -> File:
        if self.is_link:
            return File(os.fsencode(os.readlink(self.name, dir_fd=self.parent)), is_link=True)
        if not stat.S_ISREG(self.status.st_mode):
            raise DraftRefused(f"{self.path} is a special file, such as a pipe or a socket")
        check_size(self.path, self.status.st_size)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            descriptor = os.open(self.name, flags, dir_fd=self.parent)
        except PermissionError:
            raise DraftRefused(f"Cannot read {self.path}: permission denied") from None
        with open(descriptor, "rb") as file:
            content = file.read(self.status.st_size)
        return File(content, executable=bool(self.status.st_mode & stat.S_IXUSR))

    def overwrite(self, content: bytes) -> os.stat_result:
        """Write a plain file in place, which costs a fraction of making a new one."""
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(self.name, flags, dir_fd=self.parent)
        try:
            disk.write_all(descriptor, content)
            # Not beforehand: ext4 forces out a file that was emptied and written again.
            if len(content) < self.status.st_size:
                os.ftruncate(descriptor, len(content))
            return os.fstat(descriptor)
        finally:
            os.close(descriptor)


class opened:
    """A folder's descriptor, for the length of a `with` block."""

    def __init__(self, path: disk.StrPath, parent: int | None = None) -> None:
        self._path, self._parent = path, parent

    def __enter__(self) -> int:
        self._descriptor = os.open(self._path, _FOLDER, dir_fd=self._parent)
        return self._descriptor

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)


def walk(
    folder: int,
    enters: Callable[[Found], bool],
    known: Known = NOTHING,
    missing: list[str] | None = None,
    prefix: str = "",
    names: Iterable[str] | None = None,
) -> Iterator[Found]:
    """Yield all that differs from `known`, except the folders that `enters` lets it go into.

    It goes into unchanged folders without asking. Known paths that are gone are added to `missing`.
    """
    if prefix.count("/") > MAX_DEPTH:
        raise DraftRefused(f"{prefix} is nested more than {MAX_DEPTH} folders deep")
    expected = known.names.get(prefix, {})
    if names is None:
        names = os.listdir(folder)
        if missing is not None:
            missing += [prefix + name for name in expected.keys() - names]
    lstat, stamp_for = os.lstat, expected.get
    for name in names:
        status = lstat(name, dir_fd=folder)
        if stamp(status) == stamp_for(name):
            continue
        found, below = Found(prefix + name, folder, name, status), f"{prefix}{name}/"
        inner_names = known.names[below] if stamp(status) == known.folders.get(below) else None
        if inner_names is None:
            if not (found.is_folder and enters(found)):
                yield found
                continue
            if not found.is_readable:
                raise DraftRefused(f"Cannot read the folder {found.path}: permission denied")
        with opened(name, folder) as inner:
            yield from walk(inner, enters, known, missing, below, inner_names)


def put(root: int, path: str, file: File) -> os.stat_result:
    """Write a file, in place of whatever has its name or the name of a folder above it."""
    name, _, rest = path.partition("/")
    if rest:
        inner = _make_folder(name, root)
        try:
            return put(inner, rest, file)
        finally:
            os.close(inner)
    try:
        _create(name, root, file)
    except FileExistsError:
        remove(name, root)
        _create(name, root, file)
    return os.lstat(name, dir_fd=root)


def _make_folder(name: str, parent: int) -> int:
    try:
        return os.open(name, _FOLDER, dir_fd=parent)
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            os.unlink(name, dir_fd=parent)
        elif error.errno != errno.ENOENT:
            raise
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
    return os.open(name, _FOLDER, dir_fd=parent)


def _create(name: str, parent: int, file: File) -> None:
    if file.is_link:
        os.symlink(file.content, name, dir_fd=parent)
    else:
        disk.create(name, file.content, 0o777 if file.executable else 0o666, dir_fd=parent)


def remove(path: disk.StrPath, parent: int | None = None) -> None:
    """Delete anything, however deep it goes and whatever its permissions."""
    if _unlink_unless_folder(path, parent):
        return
    with opened(path, parent) as top:
        # Moving each inner folder up to the top needs neither recursion nor long paths.
        pending = os.listdir(top)
        while pending:
            name = pending.pop()
            if _unlink_unless_folder(name, top):
                continue
            with opened(name, top) as folder:
                for inner in os.listdir(folder):
                    if not _unlink_unless_folder(inner, folder):
                        pending.append(os.urandom(12).hex())
                        os.rename(inner, pending[-1], src_dir_fd=folder, dst_dir_fd=top)
            os.rmdir(name, dir_fd=top)
    os.rmdir(path, dir_fd=parent)


def _unlink_unless_folder(path: disk.StrPath, parent: int | None) -> bool:
    """Whether it is gone. A folder is unlocked instead."""
    try:
        os.unlink(path, dir_fd=parent)
        return True
    except FileNotFoundError:
        return True
    except IsADirectoryError, PermissionError:  # Not every system says the first of a folder.
        mode = os.lstat(path, dir_fd=parent).st_mode
        if not stat.S_ISDIR(mode):
            raise
    if mode & 0o700 != 0o700:
        os.chmod(path, 0o700, dir_fd=parent)
    return False


@explains_os_errors
def discard_runtime_files(directory: disk.StrPath) -> tuple[str, ...]:
    """Delete the caches and dotenv files in a folder, and return their paths."""
    discarded = []
    with opened(os.path.realpath(directory)) as root:
        for found in walk(root, lambda f: f.name != ".git" and not is_runtime(f.name)):
            if is_runtime(found.name):
                remove(found.name, found.parent)
                discarded.append(found.path)
    return tuple(sorted(discarded))
