"""Talking to a library that lives in an interpreter of its own. `channel.py` is the far end."""

import asyncio
import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from germline.evolve.errors import GermlineError, MachineryError, SetupError

CHANNEL = Path(__file__).resolve().with_name("channel.py")
CLOSING_SECONDS = 60
"""How long a library may take to clear up, as in removing a container."""
MAX_REPLY_BYTES = 64 * 2**20
_ERROR_TAIL = 2000
_BASICS = re.compile(r"PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR")


@dataclass
class Library:
    """Keeps a process for each rollout in flight, since importing the library takes seconds."""

    name: str
    python: Path
    script: Path
    env: Mapping[str, str]
    """Beside a few basics. The user's keys are not passed on."""
    _idle: list[Bridge] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not (self.python.is_file() and os.access(self.python, os.X_OK)):
            raise SetupError(
                f"there is no interpreter at {self.python}. {self.name} needs an environment of "
                "its own, with Python 3.12 or later: name its interpreter as benchmark.python"
            )
        basics = {name: value for name, value in os.environ.items() if _BASICS.fullmatch(name)}
        # LiteLLM would download its price list, and python-dotenv would load the user's keys.
        quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHON_DOTENV_DISABLED": "1"}
        self.env = {**basics, **quiet, **self.env}

    @property
    def _argv(self) -> list[str]:
        return [str(self.python), "-P", str(CHANNEL), str(self.script)]

    def ask_once(self, *, online: bool, **request: Any) -> dict[str, Any]:
        """For setting up, in a process of its own. Only this one can reach beyond loopback."""
        argv = [*self._argv, *(["--online"] if online else [])]
        done = subprocess.run(argv, input=_line(request), capture_output=True, env=self.env)
        reply = json.loads(done.stdout) if done.stdout else {"error": _tail(done.stderr)}
        if "error" in reply:
            raise self.failure(reply["error"], lasting=True)
        return dict(reply)

    @asynccontextmanager
    async def bridge(self) -> AsyncIterator[Bridge]:
        """A process that is left in the middle of a rollout is ended, and never used again."""
        bridge = self._idle.pop() if self._idle else await self._start()
        try:
            yield bridge
        except BaseException:
            bridge.at_rest = False
            raise
        finally:
            if bridge.at_rest:
                self._idle.append(bridge)
            else:
                await bridge.close()

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(bridge.close() for bridge in idle))

    def failure(self, cause: str, *, lasting: bool) -> GermlineError:
        if lasting:
            return SetupError(f"{self.name} cannot run in {self.python}: {cause}")
        return MachineryError(f"{self.name} failed: {cause}")

    async def _start(self) -> Bridge:
        log = tempfile.TemporaryFile()  # noqa: SIM115
        process = await asyncio.create_subprocess_exec(
            *self._argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=self.env,
            limit=MAX_REPLY_BYTES,
            start_new_session=True,
        )
        return Bridge(self, process, log)


class Bridge:
    def __init__(self, library: Library, process: asyncio.subprocess.Process, log: IO[bytes]):
        self.at_rest = False
        """Whether its last rollout has been finished."""
        self._library, self._process, self._log = library, process, log
        self._turn = asyncio.Lock()
        self._owed = 0
        self._failure: GermlineError | None = None

    async def ask(self, op: str, **request: Any) -> dict[str, Any]:
        """A rollout ends with the op `finish`. After one failure, every request fails."""
        assert self._process.stdin is not None
        async with self._turn:
            if self._failure:
                raise self._failure
            self.at_rest = False
            self._process.stdin.write(_line({"op": op, **request}))
            self._owed += 1
            while self._owed:  # Replies to requests that were cancelled come first.
                reply = await self._read()
                self._owed -= 1
            self.at_rest = op == "finish"
            return reply

    async def close(self) -> None:
        """A cancellation waits for it, since a library that is killed leaves its container."""
        closing, cancelled = asyncio.create_task(self._end()), None
        while not closing.done():
            try:
                await asyncio.shield(closing)
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    async def _end(self) -> None:
        process = self._process
        assert process.stdin is not None
        with self._log, suppress(ProcessLookupError):
            process.stdin.close()
            process.send_signal(signal.SIGINT)
            try:
                await asyncio.wait_for(process.wait(), CLOSING_SECONDS)
            except TimeoutError:
                os.killpg(process.pid, signal.SIGKILL)

    async def _read(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        if (line := await self._process.stdout.readline()).endswith(b"\n"):
            reply = dict(json.loads(line))
        else:
            self._log.seek(0)
            reply = {"error": f"its process ended\n{_tail(self._log.read())}".strip()}
        if "error" in reply:
            self._failure = self._library.failure(
                reply["error"], lasting=reply.get("lasting", False)
            )
            raise self._failure
        return reply


def _line(message: Mapping[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _tail(log: bytes) -> str:
    return log[-_ERROR_TAIL:].decode(errors="replace").strip()
