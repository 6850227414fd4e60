"""Agents: the targets that solve tasks and the workers that propose changes."""

import inspect
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.results import Task, Trajectory
from germline.store import Rules, Snapshot, Store


@dataclass(frozen=True)
class Request:
    """What an agent is asked to do."""

    prompt: str
    system: str = ""
    """Text that stays the same from one request to the next."""
    working_dir: Path | None = None
    task: Task | None = None
    """Set in a rollout. It holds the answer, so a back end keeps it from what it runs."""
    snapshot: Snapshot | None = None
    """The version of itself that the agent runs as, if it has files."""


class Agent(ABC):
    """A back end writes `_run`. With a `components.yaml` beside its module, it can be evolved."""

    can_edit: ClassVar[bool] = False
    """Whether it can change the files in `Request.working_dir`."""
    weight: float = 1.0
    """How much an algorithm with several workers favours this one at first."""

    def __init__(self, name: str | None = None, folder: Path | None = None) -> None:
        self.name = name or self.agent_type
        self._folder = folder
        self._snapshot: Snapshot | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    @abstractmethod
    async def _run(self, request: Request) -> Trajectory:
        """Do the work. Raise `MachineryError` if a model or the machine failed, not the agent."""

    @property
    def agent_type(self) -> str:
        return type(self).__name__

    @property
    def folder(self) -> Path | None:
        """Where its first snapshot comes from. A plain model has none."""
        folder = self._folder or Path(inspect.getfile(type(self))).parent
        return folder if self._folder or (folder / "components.yaml").is_file() else None

    @property
    def snapshot(self) -> Snapshot:
        """The active version. Outside a run, it lives in a temporary store."""
        if self._snapshot is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="germline-agent-")
            return self.attach(Store.init(self._scratch.name))
        return self._snapshot

    @property
    def component_rules(self) -> Rules:
        return self.snapshot.rules

    def attach(self, store: Store) -> Snapshot:
        """Become the store's `gen_0`, which is captured from `folder` if the store is empty."""
        if self.folder is None:
            raise SetupError(f"the agent {self.name} has no files, so it has no snapshot")
        if store.latest_generation is None:
            store.capture(self.folder, agent_type=self.agent_type, message=f"Start {self.name}")
        self._snapshot = store.get(0)
        return self._snapshot

    def set_scope(self, scope: Mapping[str, str]) -> None:
        self._snapshot = self.snapshot.with_scope(scope)

    def update(self, snapshot: Snapshot) -> None:
        """Activate a descendant of the agent's first snapshot, under the present scope."""
        active = self.snapshot
        if snapshot.agent_type != active.agent_type:
            raise SetupError(f"that snapshot is of {snapshot.agent_type}, not {active.agent_type}")
        if snapshot.rules != active.rules:
            raise SetupError("that snapshot has other component rules than the agent")
        if snapshot.store is not active.store or snapshot.merge_base(active) is None:
            raise SetupError("that snapshot does not descend from the agent's first one")
        self._snapshot = snapshot.with_scope(active.scope)

    async def run(
        self, prompt: str, working_dir: Path | None = None, *, system: str = ""
    ) -> Trajectory:
        snapshot = self.snapshot.with_full_scope() if self.folder else None
        return await self._run(Request(prompt, system, working_dir, snapshot=snapshot))

    async def ask(self, prompt: str) -> str:
        return _output(await self.run(prompt))

    async def edit(self, directory: Path, prompt: str) -> str:
        """Change the files in `directory` and return an account of it. Nothing is committed."""
        if not self.can_edit:
            raise SetupError(f"the agent {self.name} cannot edit a directory")
        return _output(await self.run(prompt, directory))

    async def rollout(self, task: Task, snapshot: Snapshot | None = None) -> Trajectory:
        """Attempt a task as the active version, or as `snapshot` without activating it."""
        snapshot = snapshot or (self.snapshot if self.folder else None)
        request = Request(
            task.question, task=task, snapshot=snapshot and snapshot.with_full_scope()
        )
        return (await self._run(request)).model_copy(update={"task": task})


def _output(trajectory: Trajectory) -> str:
    if trajectory.status != "ok":
        raise MachineryError(trajectory.error_message or f"the agent ended as {trajectory.status}")
    return trajectory.output
