"""Which paths a snapshot may hold."""

import functools
import os
import re

from germline.store.errors import DraftRefused

RULES_PATH = ".germline/components.yaml"
USER_RULES_PATH = "components.yaml"
MAX_DEPTH = 100
MAX_PATH_BYTES = 2048

RUNTIME_NAMES = (
    *(".env", ".env.*", ".envrc", ".DS_Store"),
    *("__pycache__", "*.pyc", "*.pyo", ".venv", "node_modules", ".tox", ".nox"),
    *(".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints"),
)

_RUNTIME_NAME = "|".join(map(re.escape, RUNTIME_NAMES)).replace(r"\*", "[^/]*")
_RUNTIME = re.compile(rf"(?:^|/)(?:{_RUNTIME_NAME})(?:/|\Z)")
# Every spelling that some file system takes for `.git`, all of which `git fsck` rejects.
_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)", re.IGNORECASE)
# `.gitmodules` and `.gitattributes`, also by their short names on Windows.
_READ_BY_GIT = re.compile(r"\.git(?:modules|attributes)|gi(?:tmod|tatt|7\w*)~", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")

_remembered = functools.lru_cache(1024)
"""A search asks about the same few paths for every candidate."""


def is_runtime(path: str) -> bool:
    """Whether this is a cache or a dotenv file, or lies in one."""
    return _RUNTIME.search(path) is not None


def is_reserved(path: str) -> bool:
    return path.partition("/")[0].lower() == ".germline"


@_remembered
def is_read_by_git(path: str) -> bool:
    """Whether `git fsck` may look inside this file, or care what kind of file it is."""
    return _READ_BY_GIT.search(_INVISIBLE.sub("", path)) is not None


def check_path(path: object) -> None:
    """Refuse what is not a plain relative path that git and every checkout can hold."""
    if not isinstance(path, str):
        raise DraftRefused(f"A path must be a string, not {path!r}")
    _check_spelling(path)


@_remembered
def _check_spelling(path: str) -> None:
    try:
        encoded = os.fsencode(path)
    except UnicodeEncodeError:
        encoded = b""
    if os.fsdecode(encoded) != path:  # A second spelling of a name would slip past its rule.
        raise DraftRefused(f"{path!r} is not a valid file name")
    names = encoded.split(b"/")
    if not names[0] or b".." in names:
        raise DraftRefused(f"{path!r} is not a path inside the tree")
    if b"" in names or b"." in names or "\0" in path:
        raise DraftRefused(f"{path!r} is not a plain path such as 'src/main.py'")
    if _GIT.search(_INVISIBLE.sub("", path)):
        raise DraftRefused(f"{path!r} uses a name that git reserves")
    if len(names) > MAX_DEPTH:
        raise DraftRefused(f"{path} is nested more than {MAX_DEPTH} folders deep")
    if max(map(len, names)) > 255 or sum(map(len, names)) > MAX_PATH_BYTES:
        raise DraftRefused(f"{path} is too long: 255 bytes a name, {MAX_PATH_BYTES} a path")


def check_link(path: str, target: str) -> None:
    """Refuse a link that could leave the tree.

    It may climb only at its start, where the folders are real. So no other link, now or after any
    later change, can turn it outwards.
    """
    names = [name for name in target.split("/") if name not in ("", ".")]
    climbs = names.count("..")
    inside = climbs <= path.count("/") and ".." not in names[climbs:]
    if not inside or target[:1] in ("", "/") or "\0" in target or _GIT.search(target):
        raise DraftRefused(f"{path} is a link that may leave the tree: {target!r}")
