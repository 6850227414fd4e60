"""A maker's own command-line agent, run headless from a private home that holds its harness."""

import os
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from germline.adapters.agents import attempt
from germline.adapters.agents.config import AgentConfig
from germline.adapters.agents.host import Host
from germline.adapters.agents.hosted import HostedAgent
from germline.adapters.models.config import Provider
from germline.adapters.sandbox.command import Command
from germline.adapters.sandbox.warden.files import remove_tree
from germline.evolve.agent import Request
from germline.evolve.benchmark_digest import digest
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory

PATIENCE_MS = 24 * 3600 * 1000
"""How long a CLI waits for a reply. Germline keeps the time; a retry would be paid for twice."""
_OUTPUT_TAIL = 1000


class CliConfig(AgentConfig):
    program: Path | None = None
    """The CLI. By default, the one on the `PATH`."""


@dataclass(frozen=True)
class Invocation:
    """How to run a CLI once. It asks nobody's permission, so it must be confined."""

    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: str
    files: Mapping[str, str]
    """Germline's own, by name in the home folder."""


class CliAgent(HostedAgent):
    Config = CliConfig
    config: CliConfig
    can_edit = True
    can_use_environment = True

    executable: ClassVar[str]
    package: ClassVar[str]
    """Its name for npm."""
    provider: ClassVar[Provider]
    settings_folder: ClassVar[str]
    """Where in a home folder it looks for a user's own files. The snapshot goes there."""
    harness: ClassVar[Path]
    """The files that it starts from, unless it is given a `folder`."""

    def __init__(self, config: CliConfig, host: Host) -> None:
        self.program = self._find(config.program)
        if (model := config.model) and model.base_url and not model.provider:
            # An address alone would be taken for OpenAI's protocol.
            model = model.model_copy(update={"provider": self.provider})
            config = config.model_copy(update={"model": model})
        super().__init__(config, host)
        assert self._model is not None
        self.model_name = self._model.route.model
        if self._model.route.provider != self.provider:
            raise SetupError(
                f"{self.executable} cannot use the model {self.name}: it needs one of the provider "
                f"{self.provider}, or a base_url that speaks that provider's protocol"
            )

    @abstractmethod
    def _invocation(self, request: Request, home: Path) -> Invocation: ...

    @property
    def folder(self) -> Path:
        return self.config.folder or self.harness

    @property
    def installation(self) -> Path:
        """All that `program` needs. npm puts the binary in a package beside the launcher's."""
        packages = (each for each in self.program.parents if each.parent.name == "node_modules")
        return [self.program, *packages][-1]

    @property
    def fingerprint(self) -> str:
        """Another release is another agent. Its files' sizes tell that without running it."""
        files = [self.program, *self.installation.rglob("*")]
        sizes = sorted(file.stat().st_size for file in files if file.is_file())
        return digest([super().fingerprint, CliAgent, sizes])

    def _answer(self, printed: str) -> str:
        """Its last message, from its standard output."""
        return printed

    async def _run(self, request: Request) -> Trajectory:
        outcome, this = await self._launch(request), attempt.current.get()
        if outcome.status == "crashed" and not this.calls:
            # If it gets no further with no harness at all, the harness is not at fault.
            this.ended = True  # So the request is counted, but not sent.
            bare = await self._launch(Request("Hello.", environment=request.environment))
            if bare.status == "crashed" and not this.calls:
                cause = f"{self.program} does not get as far as its model: {bare.error_message}"
                raise SetupError(f"{cause}\n{self._advice()}")
        return outcome

    async def _launch(self, request: Request) -> Trajectory:
        with _scratch("home") as home, _scratch("workspace") as empty:
            invocation, workspace = self._invocation(request, home), request.working_dir or empty
            self._furnish(home, request, invocation.files)
            command = Command(
                invocation.argv,
                cwd=workspace,
                timeout=self.config.timeout,
                read=[self.installation],
                write=[workspace, home],
                env={"HOME": str(home), "TMPDIR": str(home / "tmp"), **invocation.env},
                stdin=invocation.stdin.encode(errors="replace"),
                models=True,
            )
            outcome = await self.confine(command, checkout=request.working_dir is not None)
        output = self._answer(outcome.output).strip()
        if outcome.status != "crashed":
            return outcome.model_copy(update={"output": output})
        # A headless CLI may print its error in place of its answer.
        said = f"{outcome.error_message}\n{output[-_OUTPUT_TAIL:]}".strip()
        return Trajectory(status="crashed", error_message=said)

    def _furnish(self, home: Path, request: Request, files: Mapping[str, str]) -> None:
        with request.check_out() as harness:
            target = home / self.settings_folder
            shutil.copytree(harness, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        (home / "tmp").mkdir()
        for name, text in files.items():
            (home / name).write_text(text, encoding="utf-8", errors="replace")

    def _find(self, given: Path | None) -> Path:
        if found := shutil.which(given.absolute() if given else self.executable):
            return Path(os.path.realpath(found))
        missing = f"{given} is not a program" if given else f"{self.executable} is not on the PATH"
        raise SetupError(f"{missing}. {self._advice()}")

    def _advice(self) -> str:
        return f"Install it with `npm install -g {self.package}`, or give its path as `program`."


@contextmanager
def _scratch(purpose: str) -> Iterator[Path]:
    folder = os.path.realpath(tempfile.mkdtemp(prefix=f"germline-{purpose}-"))
    try:
        yield Path(folder)
    finally:
        remove_tree(folder)
