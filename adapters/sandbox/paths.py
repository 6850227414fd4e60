"""Resolving the paths of every job."""

import os
import sys


def real_path(path: str | os.PathLike[str]) -> str:
    """As `os.path.realpath`, which makes a system call and much else for each part of the path."""
    if sys.platform != "linux":
        return os.path.realpath(path)
    try:
        fd = os.open(path, os.O_PATH)
        try:
            return os.readlink(f"/proc/self/fd/{fd}")
        finally:
            os.close(fd)
    except OSError:
        return os.path.realpath(path)
