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
from support.model_server import ModelServer

_DEFAULT = Path.home() / ".cache/germline-environments"
ROOT = Path(os.environ.get("GERMLINE_ENVIRONMENTS") or _DEFAULT).expanduser()
PROGRAMS = ROOT / "clis/node_modules/.bin"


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

    async def delegate(self, prompt, lead, subagent, **values):
        """Check that an evolved skill and subagent reach the model, and return its first request.

        `lead` scripts the main conversation, and `subagent` maps a file's name to its text.
        """

        def reply(request):
            if "SUBAGENT'S ORDERS" in request.prompt:
                return "IT IS SOUND"
            return "Checked." if "IT IS SOUND" in request.prompt else lead(request)

        files = {"skills/counting/SKILL.md": skill("counting", "SKILL'S STEPS")} | subagent
        with ModelServer(reply) as server:
            async with self.start(server, max_calls=8, **values) as agent:
                agent.update(agent.snapshot.edit({path: files[path].encode() for path in files}))
                outcome = await agent.run(prompt)
        assert (outcome.status, outcome.output) == ("ok", "Checked."), outcome.error_message
        assert outcome.usage.calls == server.count
        assert any("SUBAGENT'S ORDERS" in each["content"] for each in outcome.messages)
        assert any("SKILL'S STEPS" in each.prompt for each in server.requests)
        return server.requests[0]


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
