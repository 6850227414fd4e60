"""Looking through a folder of the user's for what confined code must not see."""

import os
import re
from collections.abc import Collection
from pathlib import Path

_PRIVATE = re.compile(
    r"\.env(rc|[._-].*)?|.+\.env|\.(git|hg|svn|ssh|aws|azure|gnupg|kube|docker|claude|codex)"
    r"|\.(netrc|pypirc|npmrc|pgpass|git-credentials|secrets)|id_(rsa|ecdsa|ed25519)",
    re.IGNORECASE,
)
_WATCHED_FOLDERS = 64
_BARE = re.compile(rb"^\s*bare\s*=\s*true", re.MULTILINE)
_CACHES = re.compile(r"__pycache__|node_modules|site-packages|\.\w+_cache|\.(tox|nox|hypothesis)")


def is_private(name: str) -> bool:
    """Whether this is a usual name for credentials, or for history, which may hold some."""
    return bool(_PRIVATE.fullmatch(name))


def is_run(folder: str, names: set[str]) -> bool:
    """Whether this is a store or a mirror of one: a bare repository, or a folder with one."""
    if {"HEAD", "objects", "refs"} <= names:
        return True
    config = Path(folder, ".git/config")
    return ".git" in names and os.path.isfile(config) and bool(_BARE.search(config.read_bytes()))


def is_environment(names: set[str]) -> bool:
    return "pyvenv.cfg" in names or "conda-meta" in names


class Survey:
    """Finds credentials, repositories and runs, down to `depth` levels below `root`."""

    def __init__(self, root: str, skip: Collection[str], depth: int) -> None:
        self.private: list[str] = []
        self._times: dict[str, int] = {}
        home = os.path.realpath(Path.home())
        pending = [(root, 1)]
        for folder, level in pending:
            changed = _changed_at(folder)
            entries = listing(folder)
            names = {entry.name for entry in entries}
            if folder != root and is_run(folder, names):
                self.private.append(folder)
                continue
            if len(self._times) < _WATCHED_FOLDERS:
                self._times[folder] = changed
            for entry in () if folder != root and is_environment(names) else entries:
                if entry.path in skip:
                    continue
                if is_private(entry.name) or (folder == home and entry.name.startswith(".")):
                    self.private.append(entry.path)
                elif level < depth and entry.is_dir(follow_symlinks=False) and not is_cache(entry):
                    pending.append((entry.path, level + 1))

    def outdated(self) -> bool:
        """Whether the user may have saved a key or started another run since."""
        return any(_changed_at(folder) != then for folder, then in self._times.items())


def is_cache(entry: os.DirEntry[str]) -> bool:
    return bool(_CACHES.fullmatch(entry.name))


def listing(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries; none for a file, or where the user may not look."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _changed_at(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0
