"""How much this process can do at once."""

import os


def usable_cores() -> int:
    """A batch system or a container may lend fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
