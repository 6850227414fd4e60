"""Running miniagent's harness: in the driver while its code is our own, and otherwise confined."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from pydantic import PositiveInt

from germline.adapters.agents import attempt
from germline.adapters.agents.config import AgentConfig
from germline.adapters.agents.hosted import HostedAgent
from germline.adapters.agents.miniagent.harness.src import agent, tools
from germline.adapters.sandbox.command import Command, WarmUp
from germline.adapters.sandbox.warden.files import remove_tree
from germline.evolve.agent import Request
from germline.evolve.benchmark_digest import digest
from germline.evolve.edits import as_text
from germline.evolve.results import Trajectory
from germline.store import File, Snapshot

HARNESS = Path(__file__).resolve().with_name("harness")
RUNNER = HARNESS.with_name("confined.py")
_IMPORTS = (
    "asyncio, concurrent.futures.thread, encodings.idna, http.client, json, pathlib, tempfile"
)


class MiniAgentConfig(AgentConfig):
    max_calls: PositiveInt = 30
    tools: bool = True
    """False for a model that cannot call tools."""


class MiniAgent(HostedAgent):
    """A small tool-using agent whose prompt, skills and code can all evolve."""

    Config = MiniAgentConfig
    config: MiniAgentConfig
    can_edit = True
    can_use_environment = True
    instruction_file = "prompts/system.md"
    warm_up = WarmUp(imports=[f"import {_IMPORTS}"], script=RUNNER)

    @property
    def folder(self) -> Path:
        return self.config.folder or HARNESS

    @property
    def fingerprint(self) -> str:
        """The built-in code runs in place of a harness's own, if that has none."""
        return digest([super().fingerprint, RUNNER, agent, tools])

    async def _run(self, request: Request) -> Trajectory:
        assert request.snapshot is not None
        harness = _read(request.snapshot)
        session: dict[str, Any] = {
            "files": harness.texts,
            "instructions": request.system,
            "max_calls": self.config.max_calls,
        }
        if not self.config.tools:
            session["tools"] = []
        elif request.environment:
            session["tools"] = [*request.environment.tools]
        with ExitStack() as stack:

            @cache
            def folders() -> tuple[Path, Path]:
                """Made when first needed, which for most questions is never."""
                own = stack.enter_context(request.check_out())
                return own, request.working_dir or stack.enter_context(_workspace())

            async def confined(**job: Any) -> Trajectory:
                own, workspace = folders()
                source = (own if harness.has_code else HARNESS) / "src"
                command = Command(
                    [str(RUNNER)],
                    cwd=workspace,
                    timeout=self.config.timeout,
                    read=[own] if harness.has_code else [own, source],
                    write=[workspace],
                    env={"GERMLINE_FOLDER": str(own)},
                    stdin=json.dumps({"source": str(source), **job}).encode(),
                    python=True,
                    models="task" in job,
                )
                return await self.confine(command, checkout=request.working_dir is not None)

            async def use(name: str, arguments: str) -> str:
                result = await confined(call=[name, arguments])
                if result.status != "ok":
                    raise _Stopped(result)
                return result.output

            # An edit is one job, so that `git diff` shows all of it.
            if request.working_dir or not harness.trusted:
                return await confined(task=request.prompt, session=session)
            session.setdefault("tools", tools.TOOLS)
            trusted = SimpleNamespace(**session, ask=self._ask, use=use, say=_nobody)
            if lent := attempt.current.get().environment:
                trusted.use, trusted.say = lent.use, lent.say
            try:
                return Trajectory(output=(await agent.solve(request.prompt, trusted)).strip())
            except _Stopped as stopped:
                return stopped.outcome

    async def _ask(self, messages: Any, tools: Any = ()) -> dict[str, Any]:
        return dict((await self.complete(messages, tools)).messages[0])


async def _nobody(message: str) -> None:
    return None


class _Stopped(Exception):
    """A tool broke a limit, which ends the attempt as it would end a confined loop."""

    def __init__(self, outcome: Trajectory) -> None:
        self.outcome = outcome


class _Harness(NamedTuple):
    texts: dict[str, str]
    has_code: bool
    trusted: bool
    """Whether it has no code but the built-in."""


@lru_cache(maxsize=64)
def _read(snapshot: Snapshot) -> _Harness:
    texts = {
        path: text
        for path, file in snapshot.files.items()
        if path.startswith(("prompts/", "skills/"))
        and not file.is_link
        and (text := as_text(file.content))
    }
    code = {path: file for path, file in snapshot.files.items() if path.startswith("src/")}
    return _Harness(texts, bool(code), trusted=not code or code == _own_code())


@cache
def _own_code() -> dict[str, File]:
    return {f"src/{path.name}": File(path.read_bytes()) for path in HARNESS.glob("src/*.py")}


@contextmanager
def _workspace() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="germline-workspace-")).resolve()
    try:
        yield folder
    finally:
        remove_tree(str(folder))
