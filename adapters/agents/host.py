"""What the agents of one process share: models, a budget, and the rules of confinement."""

import asyncio
import os
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Self

from germline.adapters.models.config import ModelConfig
from germline.adapters.sandbox.config import SandboxConfig
from germline.evolve.results import Trajectory
from germline.evolve.run import Run
lazy from germline.adapters.models.client import Model, connect

_FILES_PER_REQUEST = 32
"""A confined attempt holds about ten, for each of the target's and the workers' sandboxes."""


@dataclass
class Host:
    """Use it in `async with`. It needs no run, so any process can make one from plain settings."""

    concurrency: int = 4
    sandbox: SandboxConfig = field(default_factory=SandboxConfig)
    python: Path | None = None
    """The interpreter of confined agents."""
    hidden: list[Path] = field(default_factory=list)
    """What no confined agent may read, wherever it lies."""
    admit: Callable[[], None] = lambda: None
    """Called before each model request. It may raise `BudgetReached`."""
    charge: Callable[[Trajectory], None] = lambda reply: None
    """Called with each reply, before the agent sees it."""
    models: list[Model] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.requests = asyncio.Semaphore(self.concurrency)
        self.starts = asyncio.Semaphore((os.process_cpu_count() or 1) + 1)
        """Turns for confined commands to start in."""

    async def __aenter__(self) -> Self:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 256 + _FILES_PER_REQUEST * self.concurrency
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        return self

    async def __aexit__(self, *exception: object) -> None:
        for model in self.models:
            await model.aclose()

    def connect(self, config: ModelConfig) -> Model:
        """Agents with the same settings share a client, and so wait out its rate limit together."""
        model = next((each for each in self.models if each.config == config), None)
        if model is None:
            self.models.append(model := connect(config))
        return model

    def serve(self, run: Run) -> None:
        """Spend the run's budget from now on, and keep its store out of sight."""
        self.admit, self.charge = run.meter.admit_call, run.meter.charge_call
        self.hidden += [run.store.path, run.store.working_dir]
        if self.models:  # It is slow to load, and the start's evaluation is a wait anyway.
            asyncio.get_running_loop().run_in_executor(None, import_module, "aiohttp")
