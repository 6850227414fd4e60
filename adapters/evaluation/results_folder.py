"""The folder that an evaluator is handed, before and after."""

import os
import stat
from pathlib import Path

from germline.adapters.sandbox.warden.files import remove_tree
from germline.store import disk

MAX_ENTRIES = 10_000
MAX_DEPTH = 16
LOGS = ("job_log.out", "job_log.err")


def make_empty(folder: Path) -> None:
    try:
        os.mkdir(folder)
    except FileNotFoundError:
        os.makedirs(folder)
    except FileExistsError:
        remove_tree(str(folder))
        os.mkdir(folder)


def tidy(folder: Path, limit_mb: float) -> str | None:
    """Leave only plain files and folders that the user can read, for others to handle unwarily.

    If there is too much, empty the folder and say so.
    """
    if excess := _tidy(str(folder), limit_mb):
        make_empty(folder)
    return excess


def withdraw_verdict(folder: Path) -> None:
    """The results of a job that broke a limit must not pass for finished ones after a kill."""
    remove_tree(f"{folder}/correct.json")


def read_verdict(folder: Path) -> dict[str, bytes]:
    paths = (folder / name for name in ("metrics.json", "correct.json"))
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def write_logs(folder: Path, *outputs: bytes) -> None:
    for name, output in zip(LOGS, outputs, strict=True):
        write(folder, name, output)


def write(folder: Path, name: str, content: bytes) -> None:
    """Take the place of whatever has that name, and follow no link."""
    path = f"{folder}/{name}"
    try:
        disk.create(path, content)
    except FileExistsError:
        remove_tree(path)
        disk.create(path, content)


def _tidy(root: str, limit_mb: float) -> str | None:
    entries = size = 0
    pending = [(root, 0)]
    while pending:
        path, depth = pending.pop()
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return "removed its results folder"
        folder = stat.S_ISDIR(status.st_mode)
        if not folder and (path == root or not stat.S_ISREG(status.st_mode)):
            os.unlink(path)
            if path == root:
                return "removed its results folder"
            continue
        mode = status.st_mode & 0o775 | (0o700 if folder else 0o600)
        if mode != stat.S_IMODE(status.st_mode) & ~(stat.S_ISGID if folder else 0):
            os.chmod(path, mode)
        if not folder:
            size += status.st_size
            if size > limit_mb * 2**20:
                return f"left more than {limit_mb:g} MB of results (sandbox.results_mb)"
            continue
        if depth > MAX_DEPTH or len(os.fsencode(path)) - len(root) > 1024:
            return f"left results nested more than {MAX_DEPTH} folders or 1,024 characters deep"
        with os.scandir(path) as found:
            for entry in found:
                if (entries := entries + 1) > MAX_ENTRIES:
                    return f"left more than {MAX_ENTRIES:,} files of results"
                pending.append((entry.path, depth + 1))
    return None
