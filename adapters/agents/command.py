"""The user's own agent: a folder and a command line."""

import shlex
import sys
from pathlib import Path

from pydantic import Field, field_validator

from germline.adapters.agents.config import AgentConfig
from germline.adapters.agents.hosted import HostedAgent
from germline.adapters.sandbox.command import Command
from germline.evolve.agent import Request
from germline.evolve.results import Trajectory


class CommandConfig(AgentConfig):
    command: list[str] = Field(min_length=1)
    """A string is split as a shell would split it. `{folder}` is where its own files are."""

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, command: object) -> object:
        if isinstance(command, list):
            return [str(word) if type(word) in (int, float) else word for word in command]
        return shlex.split(command) if isinstance(command, str) else command


class CommandAgent(HostedAgent):
    """Your own program, which reads a prompt on standard input and prints its answer."""

    Config = CommandConfig
    config: CommandConfig
    can_edit = True
    can_use_environment = True
    needs_model = False

    async def _run(self, request: Request) -> Trajectory:
        with request.check_out() as folder:
            argv = [self._word(word, request, folder) for word in self.config.command]
            is_script = len(argv) > 1 and argv[1].endswith(".py")
            if is_python := argv[0] in ("python", "python3"):
                argv[:1] = [] if is_script else [str(self.host.python or sys.executable)]
            workspace = request.working_dir or folder
            command = Command(
                argv,
                cwd=workspace,
                timeout=self.config.timeout,
                read=[folder] if request.working_dir else [],
                write=[workspace],
                env={"GERMLINE_FOLDER": str(folder)},
                stdin="\n\n".join(filter(None, [request.system, request.prompt])).encode(
                    errors="replace"
                ),
                python=is_python and is_script,
                models=True,
            )
            return await self.confine(command, checkout=request.working_dir is not None)

    def _word(self, word: str, request: Request, folder: Path) -> str:
        """A worker starts in another's checkout, where its own files need their whole paths."""
        if request.snapshot and word.removeprefix("./") in request.snapshot.files:
            return str(folder / word)
        return word.replace("{folder}", str(folder))
