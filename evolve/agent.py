"""Agents: the targets that solve tasks and the workers that propose changes."""

import atexit
import inspect
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from germline.evolve.benchmark_digest import digest
from germline.evolve.environment import Environment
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
    environment: Environment | None = None
    """Lent by the benchmark. Its instructions are in `system`, and its opening in `prompt`."""

    def read(self, path: str) -> str:
        """The text of one of the agent's own files, in this version."""
        if self.snapshot is None:
            raise SetupError(f"the agent cannot read {path}: it has no components.yaml")
        return self.snapshot.files[path].content.decode("utf-8-sig", errors="replace")

    @contextmanager
    def check_out(self) -> Iterator[Path]:
        """Lend a copy of the agent's own files, in this version. With none, it is empty."""
        with self.snapshot.check_out() if self.snapshot else tempfile.TemporaryDirectory() as copy:
            yield Path(copy)


class Agent(ABC):
    """A back end writes `_run`. With a `components.yaml` beside its module, it can be evolved."""

    can_edit: ClassVar[bool] = False
    """Whether it can change the files in `Request.working_dir`."""
    can_use_environment: ClassVar[bool] = False
    """Whether it can work through the tools of `Request.environment`, and talk to its user."""
    weight: float = 1.0
    """How much an algorithm with several workers favours this one at first."""
    instruction_file: str | None = None
    """The file that algorithms which evolve a single prompt rewrite."""

    def __init__(self, name: str | None = None, folder: Path | None = None) -> None:
        self.name = name or self.agent_type
        self._folder = folder
        self._snapshot: Snapshot | None = None
        self._scratch = ExitStack()

    @abstractmethod
    async def _run(self, request: Request) -> Trajectory:
        """Do the work. Raise `MachineryError` if a model or the machine failed, not the agent."""

    async def _attempt(self, request: Request) -> Trajectory:
        """Where a family of back ends puts what surrounds every `_run`."""
        return await self._run(request)

    async def aclose(self) -> None:
        """Release its processes and its temporary store."""
        self._scratch.close()

    @property
    def agent_type(self) -> str:
        return type(self).__name__

    @property
    def fingerprint(self) -> str:
        """Covers what decides its outcomes, apart from its snapshot."""
        return digest([type(self)])

    @property
    def folder(self) -> Path | None:
        """Where its first snapshot comes from. A plain model has none."""
        return self._folder or self._folder_of_module

    @cached_property
    def _folder_of_module(self) -> Path | None:
        file = getattr(inspect.getmodule(type(self)), "__file__", None)  # A notebook has none.
        if file and Path(file).with_name("components.yaml").is_file():
            return Path(file).parent
        return None

    @property
    def snapshot(self) -> Snapshot:
        """The active version. Outside a run, it lives in a temporary store."""
        if self._snapshot is None:
            folder = tempfile.mkdtemp(prefix="germline-")
            self._scratch.callback(shutil.rmtree, folder)
            atexit.register(self._scratch.close)
            return self.attach(self._scratch.enter_context(Store.init(folder)))
        return self._snapshot

    @property
    def component_rules(self) -> Rules:
        return self.snapshot.rules

    def plant(self, store: Store) -> Snapshot:
        """Make a candidate of the files in `folder`."""
        if self.folder is None:
            raise SetupError(f"the agent {self.name} has no files, so it has no snapshot")
        message = f"Start from {self.folder.name}"
        return store.capture(self.folder, agent_type=self.agent_type, message=message)

    def attach(self, store: Store) -> Snapshot:
        """Become the store's `gen_0`, which is planted first if the store is empty."""
        start = self.plant(store) if store.latest_generation is None else store.get(0)
        if start.agent_type != self.agent_type:
            found = start.agent_type or "a program"
            raise SetupError(f"{store.path} starts from {found}, not from {self.agent_type}")
        self._snapshot = start
        return start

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
        return await self._attempt(Request(prompt, system, working_dir, snapshot=snapshot))

    async def ask(self, prompt: str) -> str:
        return _output(await self.run(prompt))

    async def edit(self, directory: Path, prompt: str) -> str:
        """Change the files in `directory` and return an account of it. Nothing is committed."""
        if not self.can_edit:
            raise SetupError(f"the agent {self.name} cannot edit a directory")
        return _output(await self.run(prompt, directory))

    async def rollout(
        self, task: Task, snapshot: Snapshot | None = None, environment: Environment | None = None
    ) -> Trajectory:
        """Attempt a task as the active version, or as `snapshot` without activating it."""
        snapshot = snapshot or (self.snapshot if self.folder else None)
        request = Request(
            task.question, task=task, snapshot=snapshot and snapshot.with_full_scope()
        )
        if environment:
            prompt = "\n\n".join(filter(None, [task.question.strip(), environment.opening]))
            system = environment.instructions
            request = replace(request, prompt=prompt, system=system, environment=environment)
        return (await self._attempt(request)).on(task)


def _output(trajectory: Trajectory) -> str:
    if trajectory.status != "ok":
        raise MachineryError(trajectory.error_message or f"the agent ended as {trajectory.status}")
    return trajectory.output
