"""Writing, syncing and locking single files."""

import ctypes
import fcntl
import os
import threading
import weakref
from pathlib import Path

StrPath = str | os.PathLike[str]

_renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def write_all(descriptor: int, data: bytes) -> None:
    done = os.write(descriptor, data)
    while done < len(data):
        done += os.write(descriptor, memoryview(data)[done:])


def create(path: StrPath, data: bytes, mode: int = 0o666, *, dir_fd: int | None = None) -> None:
    """Write a new file, whole or not at all. An existing name, or a link, is an error."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd)
    try:
        write_all(descriptor, data)
    except BaseException:
        os.unlink(path, dir_fd=dir_fd)
        raise
    finally:
        os.close(descriptor)


def replace(new: str, path: str) -> None:
    """Rename a file over another, atomically, without waiting for the disk.

    ext4 writes out a file that is renamed over another, but not one that is swapped with it.
    """
    if _renameat2 and os.path.isfile(path):
        names = (_AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(path))
        if _renameat2(*names, _RENAME_EXCHANGE) == 0:
            return os.unlink(new)
    return os.rename(new, path)


def sync(*paths: StrPath) -> None:
    """Make files, or a folder's list of names, safe from a power cut."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:  # git has just packed it, and syncs its own work.
            continue
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class FileLock:
    """A lock among threads, processes and hosts, which ends with the process that holds it."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
        self._threads = threading.RLock()
        self._depth = 0
        _open_locks.add(self)

    def try_alone(self) -> bool:
        """Take the lock until `close` or `share`, unless someone else has it."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def share(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_SH)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            if not self._depth:
                fcntl.flock(self._file, fcntl.LOCK_EX)
        except BaseException:
            self._threads.release()
            raise
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                fcntl.flock(self._file, fcntl.LOCK_UN)
        finally:
            self._threads.release()


def is_locked(path: Path) -> bool:
    """Whether someone holds a `FileLock` alone. Asking holds it up for an instant."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


_open_locks: weakref.WeakSet[FileLock] = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    for lock in _open_locks:
        lock.close()


os.register_at_fork(after_in_child=_drop_inherited_locks)
