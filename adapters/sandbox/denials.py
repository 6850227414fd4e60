"""Recognising, in an error message, something that the sandbox denied."""

import os
import re
from collections.abc import Mapping, Sequence

from germline.adapters.sandbox.access import Access, inside
from germline.adapters.sandbox.config import SandboxConfig

_PATH = re.compile(r"""['"](/[^'"\n]{1,1000})['"]|(?<![\w./])(/[^\s'":]{1,1000})""")
_ABSENT = re.compile(r"No such file|not found|does not exist|cannot open", re.IGNORECASE)
_REFUSED = re.compile(r"Permission denied|Read-only file system", re.IGNORECASE)
_NETWORK = re.compile(
    r"Network is unreachable|Connection refused|name resolution|Name or service not known"
    r"|resolve host|gaierror|ConnectError|ConnectionError|urlopen error"
    r"|socket\.py(?s:.){0,400}(Operation not permitted|Permission denied)"
)
_TOO_MUCH = re.compile(r"File too large|No space left on device|SIGXFSZ")
_MISSING_VARIABLE = re.compile(r"KeyError: '(\w+)'|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b")


def denial(
    error: str,
    config: SandboxConfig,
    access: Access | None,
    env: Mapping[str, str],
    own: Sequence[str],
) -> str | None:
    """`access` is None for a job that was not confined. `own` are the paths that it was given."""
    error = error[-4000:]
    if access:
        for line in reversed(error.splitlines()):
            if advice := _about_files(line, access, own):
                return advice
        if not config.network and _NETWORK.search(error):
            return "The sandbox has no network; sandbox.network=true opens it."
    if _TOO_MUCH.search(error):
        return f"A job may write {config.disk_mb:g} MB; sandbox.disk_mb raises that."
    for key, word in _MISSING_VARIABLE.findall(error):
        if (name := key or word) in os.environ and name not in env:
            return f"The sandbox withholds the variable {name}; sandbox.env=[{name}] passes it."
    return None


def _about_files(line: str, access: Access, own: Sequence[str]) -> str | None:
    refused = _REFUSED.search(line)
    if not refused and not _ABSENT.search(line):
        return None
    for quoted, bare in reversed(_PATH.findall(line.replace("\0", ""))):
        try:
            path = os.path.realpath(quoted or bare)
        except OSError:
            continue
        folder = os.path.dirname(path)
        if any(inside(path, each) for each in own):
            continue
        if access.of(path) == "none" and os.path.exists(path):
            return f"The sandbox hides {path}; add it to sandbox.read or sandbox.write."
        if refused or (access.of(path) == "none" and os.path.isdir(folder)):
            return f"The sandbox allows no writing in {folder}; add it to sandbox.write."
    if refused and not _PATH.search(line):
        return "Jobs write only to their own folders; sandbox.write and sandbox.read open others."
    return None
