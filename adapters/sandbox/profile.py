"""What each kind of confined code may read, besides the system and its own job's folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Profile:
    read: tuple[Path, ...] = ()
    """Readable, apart from the credentials, repositories and runs that lie inside."""
    hide: tuple[Path, ...] = ()
    """Out of sight wherever they lie, apart from what a job is given of them."""
    projects: bool = False
    """Whether `PYTHONPATH` and the sources of packages installed as editable can be read."""
    repository: bool = False
    """Whether a job's working directory is a git repository that holds only what it shows."""

    @classmethod
    def evaluator(cls, *task: Path, hide: Sequence[Path] = ()) -> Self:
        """Reads the task's files."""
        return cls(read=task, hide=tuple(hide), projects=True)

    @classmethod
    def target(cls, *, hide: Sequence[Path] = ()) -> Self:
        """Reads only what its job is given: its snapshot and its workspace."""
        return cls(hide=tuple(hide))

    @classmethod
    def worker(cls, *, hide: Sequence[Path] = ()) -> Self:
        """Sees only its checkout's files, in a throwaway repository so that `git diff` works."""
        return cls(hide=tuple(hide), repository=True)
