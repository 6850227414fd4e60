"""What to run in the sandbox, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from germline.evolve.results import Usage

_NO_USAGE = Usage()


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    timeout: float
    read: Sequence[Path] = ()
    """What this job may read, besides what the profile gives every job."""
    write: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    python: bool = False
    """`argv` is a Python script and its arguments. It is forked from a warm parent if possible."""
    models: bool = False
    """Whether the job gets a lease on the gateway, as base URLs and a token in its environment."""


@dataclass(frozen=True)
class Completed:
    returncode: int | None
    """Negative for a signal. None if a limit ended the job."""
    stdout: bytes
    stderr: bytes
    seconds: float
    timed_out: bool = False
    stopped: str | None = None
    """The limit that the job broke, time included, with the setting that raises it."""
    usage: Usage = _NO_USAGE
    messages: tuple[Mapping[str, Any], ...] = ()
    """The job's latest conversation with a model."""


@dataclass(frozen=True)
class WarmUp:
    """What a slot does once, so that its Python jobs need not."""

    start: Literal["auto", "fork", "fresh"] = "auto"
    imports: Sequence[str] = ()
    """Statements that import libraries. They must be the user's, never a candidate's."""
    script: Path | None = None
    """Compiled ahead, and readable by every job."""
    own_modules: Sequence[str] = ()
    """Names that the job's own files have, which no module loaded ahead may take from them."""
