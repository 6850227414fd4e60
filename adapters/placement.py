"""The settings that say where evaluations take place."""

import os

from pydantic import Field

from germline.evolve.schema import Settings

MAX_DEFAULT_WORKERS = 8


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_WORKERS)


class Placement(Settings):
    workers: int = Field(default_factory=default_workers, ge=1, le=4096)
    """Evaluations at once."""
