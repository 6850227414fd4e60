"""Handling folders that a job has had, however it left them. No link is followed."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat


def remove_tree(path: str) -> None:
    """Delete whatever is at `path`, at any depth and with any permissions."""
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            return os.unlink(path)
    except FileNotFoundError:
        return None
    os.chmod(path, 0o700)
    # Subfolders move up to the top before they are emptied, so no path grows too long.
    names = (f"{path}/{os.urandom(8).hex()}" for _ in itertools.count())
    folders = [path]
    for folder in folders:
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
                folders.append(next(names))
                os.rename(entry.path, folders[-1])
            else:
                os.unlink(entry.path)
        if folder != path:
            os.rmdir(folder)
    return os.rmdir(path)


def bytes_written(folders: list[str], since: float) -> int:
    """The space taken by what has changed since then, in folders that may still be changing."""
    total, pending = 0, list(folders)
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if status.st_ctime >= since:
                    total += max(status.st_blocks * 512, 4096)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(entry.path)
    return total
