"""What a run evolves."""

from collections.abc import Callable
from dataclasses import dataclass

from germline.evolve.executor import Executor
from germline.store import Snapshot


@dataclass(frozen=True)
class Target:
    """A program with its evaluator, or an agent on a benchmark."""

    snapshot: Snapshot
    """The start, under the widest scope that the user allows."""
    executor: Executor
    instruction_file: str | None = None
    """The one file that algorithms which evolve a single prompt rewrite."""
    activate: Callable[[Snapshot], None] | None = None
    """Told of the winner at the end."""
