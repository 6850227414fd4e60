"""The makers' real CLIs, from the folder of environments and from nowhere else."""

import os
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from germline.adapters.agents.host import Host
from germline.adapters.agents.roles import create_agent
from support.agents import use

_DEFAULT = Path.home() / ".cache/germline-environments"
PROGRAMS = Path(os.environ.get("GERMLINE_ENVIRONMENTS") or _DEFAULT) / "clis/node_modules/.bin"


@dataclass(frozen=True)
class Cli:
    agent: str
    executable: str
    model: str
    instruction_file: str
    shell: Callable
    """The scripted reply that makes it run a command."""

    @property
    def program(self):
        if not (program := PROGRAMS / self.executable).exists():
            pytest.skip(f"{self.executable} is not installed in {PROGRAMS}")
        return program

    def settings(self, server, **values):
        price = {"input": 1, "output": 2}
        model = {"name": self.model, "base_url": server.url, "retries": 0, "price": price}
        model |= {"api_key_env": "TEST_MODEL_KEY"} | values.pop("model", {})
        return {"agent": self.agent, "program": str(self.program), "model": model} | values

    @asynccontextmanager
    async def start(self, server, host=None, **values):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TEST_MODEL_KEY", KEY)
            async with host or Host() as host:
                agent = create_agent(self.settings(server, **{"timeout": 120} | values), host)
                try:
                    yield agent
                finally:
                    await agent.aclose()


KEY = "made-up-key-0123456789"
CLAUDE_CODE = Cli(
    "claude_code",
    "claude",
    "claude-sonnet-4-6",
    "CLAUDE.md",
    lambda line: use("Bash", command=line),
)
CODEX = Cli("codex", "codex", "gpt-5.5", "AGENTS.md", lambda line: use("exec_command", cmd=line))


def skill(name, text):
    return f"---\nname: {name}\ndescription: Use it always.\n---\n\n{text}\n"
