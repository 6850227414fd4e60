"""A maker's own command-line agent, run headless from a private home that holds its harness."""

import os
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import ClassVar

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
    """How to run a CLI once, wherever that is. `CliAgent.answer` reads what it prints.

    Whoever runs it adds a lease's `env`, and must confine it: it asks nobody's permission.
    """

    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: str
    files: Mapping[str, str] = field(default_factory=dict)
    """Germline's own, by name in the home folder."""


class CliAgent(HostedAgent):
    """`prepare` knows nothing of the sandbox, so a container can run the same harness."""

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
    def _invocation(self, request: Request, program: str, home: PurePath) -> Invocation: ...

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

    def prepare(
        self,
        request: Request,
        folder: Path,
        *,
        home: PurePath | None = None,
        program: str | None = None,
    ) -> Invocation:
        """Make a home of the empty `folder`, and say how to run the CLI with it.

        `home` and `program` are where the CLI will find that folder and itself, if not as here.
        """
        home = home or folder
        with request.check_out() as harness:
            target = folder / self.settings_folder
            shutil.copytree(harness, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        (folder / "tmp").mkdir()
        invocation = self._invocation(request, program or str(self.program), home)
        for name, text in invocation.files.items():
            (folder / name).write_text(text, encoding="utf-8", errors="replace")
        private = {"HOME": str(home), "TMPDIR": str(home / "tmp")}
        return replace(invocation, env={**private, **invocation.env})

    def answer(self, printed: str) -> str:
        """Its last message, from its standard output."""
        return printed

    async def _run(self, request: Request) -> Trajectory:
        with _scratch("home") as home, _scratch("workspace") as empty:
            invocation, workspace = self.prepare(request, home), request.working_dir or empty
            command = Command(
                invocation.argv,
                cwd=workspace,
                timeout=self.config.timeout,
                read=[self.installation],
                write=[workspace, home],
                env=invocation.env,
                stdin=invocation.stdin.encode(errors="replace"),
                models=True,
            )
            outcome = await self.confine(command, checkout=request.working_dir is not None)
        output = self.answer(outcome.output).strip()
        if outcome.status != "crashed":
            return outcome.model_copy(update={"output": output})
        await self._check_installation()
        # A headless CLI may print its error in place of its answer.
        said = f"{outcome.error_message}\n{output[-_OUTPUT_TAIL:]}".strip()
        return Trajectory(status="crashed", error_message=said)

    async def _check_installation(self) -> None:
        """A CLI that cannot start with no harness at all is not the harness's fault."""
        with _scratch("home") as folder:
            argv, timeout = [str(self.program), "--version"], self.config.timeout
            command = Command(argv, folder, timeout, [self.installation], [folder])
            outcome = await self.confine(replace(command, env={"HOME": str(folder)}))
        if outcome.status == "crashed":
            raise SetupError(
                f"{self.program} does not start: {outcome.error_message}\n{self._advice()}"
            )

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
