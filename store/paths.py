"""Which paths a snapshot may hold."""

import os
import re

from germline.store.errors import StoreError

RULES_PATH = ".germline/components.yaml"
USER_RULES_PATH = "components.yaml"
MAX_DEPTH = 100
MAX_PATH_BYTES = 2048

_RUNTIME = re.compile(
    r"(?:^|/)(?:__pycache__|\.venv|node_modules|\.(?:pytest|mypy|ruff)_cache|\.hypothesis|\.[tn]ox"
    r"|\.ipynb_checkpoints|\.DS_Store|[^/]*\.py[co]|\.envrc|\.env(?:\.[^/]*)?)(?:/|\Z)"
)
# Every spelling that some file system takes for `.git`, all of which `git fsck` rejects.
_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)", re.IGNORECASE)
_GITMODULES = re.compile(r"(?:^|/)\.gitmodules[. ]*\Z", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def is_runtime(path: str) -> bool:
    """Whether this is a cache or a dotenv file, or lies in one."""
    return _RUNTIME.search(path) is not None


def is_reserved(path: str) -> bool:
    return path.partition("/")[0].lower() == ".germline"


def check_path(path: object) -> None:
    """Refuse what is not a plain relative path that git and every checkout can hold."""
    if not isinstance(path, str):
        raise StoreError(f"A path must be a string, not {path!r}")
    try:
        names = os.fsencode(path).split(b"/")
    except UnicodeEncodeError:
        raise StoreError(f"{path!r} is not a valid file name") from None
    if not names[0] or b".." in names:
        raise StoreError(f"{path!r} is not a path inside the tree")
    if b"" in names or b"." in names or "\0" in path:
        raise StoreError(f"{path!r} is not a plain path such as 'src/main.py'")
    if _GIT.search(_INVISIBLE.sub("", path)):
        raise StoreError(f"{path!r} uses a name that git reserves")
    if len(names) > MAX_DEPTH:
        raise StoreError(f"{path} is nested more than {MAX_DEPTH} folders deep")
    if max(map(len, names)) > 255 or sum(map(len, names)) > MAX_PATH_BYTES:
        raise StoreError(f"{path} is too long: 255 bytes a name, {MAX_PATH_BYTES} a path")


def check_link(path: str, target: str) -> None:
    """Refuse a link that could leave the tree.

    It may climb only at its start, where the folders are real. So no other link, now or after any
    later change, can turn it outwards.
    """
    names = [name for name in target.split("/") if name not in ("", ".")]
    climbs = names.count("..")
    inside = climbs <= path.count("/") and ".." not in names[climbs:]
    if not inside or target[:1] in ("", "/") or "\0" in target or _GIT.search(target):
        raise StoreError(f"{path} is a link that may leave the tree: {target!r}")
    if _GITMODULES.search(_INVISIBLE.sub("", path)):
        raise StoreError(f"{path} is a link, which git does not allow under that name")
