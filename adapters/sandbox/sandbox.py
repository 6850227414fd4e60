"""Running commands that nobody has read: confined, within limits, and leaving nothing behind."""

import asyncio
import dataclasses
import os
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

from germline.adapters.sandbox.command import Command, Completed, WarmUp
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.connection import Connection, Message, WardenGone
from germline.adapters.sandbox.denials import denial
from germline.adapters.sandbox.launcher import MEGABYTE, Kernel, Launcher
from germline.adapters.sandbox.output import Capture
from germline.adapters.sandbox.paths import real_path
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.repository import throwaway_repository
from germline.evolve.errors import MachineryError, SetupError
lazy from germline.adapters.models.gateway import Gateway
lazy from germline.adapters.models.lease import Lease

_GRACE_SECONDS = 10
"""How long past a job's timeout its warden may take to answer."""
_SHORT_SECONDS = 0.02
"""A job that ends within this time has its output read at one go, afterwards."""
_EARLY_SLOTS = 2


@dataclasses.dataclass
class _Slot:
    device: str | None
    warden: Connection | None = None
    edition: int = 0

    async def close(self) -> None:
        warden, self.warden = self.warden, None
        if warden:
            await warden.close()


class Sandbox:
    """Runs up to `slots` commands at once under one profile, inside `async with`.

    With `devices`, there are no more slots than devices, and each has its own. `modules` are
    folders that come first on Python's import path. A slot starts when it is first needed, though
    entering starts the interpreters of the first two.
    """

    def __init__(
        self,
        config: SandboxConfig,
        profile: Profile,
        *,
        slots: int = 1,
        devices: Sequence[str] = (),
        python: Path | None = None,
        modules: Sequence[Path] = (),
        warm_up: WarmUp | None = None,
        gateway: Gateway | None = None,
        _kernel: Kernel | None = None,
    ) -> None:
        self._config, self._gateway = config, gateway
        self._launcher = Launcher(
            config,
            profile,
            python=python or Path(sys.executable),
            modules=modules,
            warm_up=warm_up or WarmUp(),
            gateway=gateway is not None,
            kernel=_kernel or Kernel(),
        )
        self._slots = [*map(_Slot, devices[:slots])] or [_Slot(None) for _ in range(slots)]
        self._idle: asyncio.LifoQueue[_Slot] = asyncio.LifoQueue()
        for slot in reversed(self._slots):
            self._idle.put_nowait(slot)

    async def __aenter__(self) -> Self:
        for slot in self._slots[:_EARLY_SLOTS]:
            self._launcher.start_early(slot.device)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.gather(self._launcher.close(), *(slot.close() for slot in self._slots))

    async def run(self, command: Command) -> Completed:
        """Return once all that the command started has ended. Cancelling ends it too.

        A failure that is not the command's own is raised: the gateway's, `MachineryError` if
        another try may work, and `SetupError` if none can.
        """
        slot = await self._idle.get()
        try:
            async with AsyncExitStack() as stack:
                job = self._describe(command)
                if self._launcher.profile.repository:
                    job["write"].append(
                        await stack.enter_async_context(throwaway_repository(command.cwd))
                    )
                try:
                    warden = await self._warden(slot, job["read"] + job["write"])
                    lease = await self._lease(warden, stack) if command.models else None
                    completed = await self._run(slot, command, job, lease)
                except BaseException as error:
                    await slot.close()
                    if isinstance(error, WardenGone):
                        raise MachineryError(f"the sandbox ended unexpectedly: {error}") from None
                    raise
        finally:
            self._idle.put_nowait(slot)
        if lease is None:
            return completed
        if lease.failure:
            raise lease.failure
        return dataclasses.replace(completed, usage=lease.usage, messages=lease.messages)

    def hide(self, folder: Path) -> None:
        """Add to what the profile hides."""
        self._launcher.hide(folder)

    def explain(self, command: Command, error: str) -> str | None:
        """If a command's error tells of something that the sandbox denied, say what opens it."""
        job, launcher = self._describe(command), self._launcher
        return denial(
            error, self._config, launcher.access, launcher.env, job["read"] + job["write"]
        )

    def _describe(self, command: Command) -> Message:
        return {
            "cwd": real_path(command.cwd),
            "read": [*map(real_path, command.read)],
            "write": [*map(real_path, command.write)],
            "timeout": command.timeout,
        }

    async def _warden(self, slot: _Slot, paths: list[str]) -> Connection:
        await self._launcher.prepare_for(paths)
        while not (slot.warden and slot.warden.alive and slot.edition == self._launcher.edition):
            await slot.close()
            slot.warden, slot.edition = await self._launcher.launch(slot.device)
        return slot.warden

    async def _lease(self, warden: Connection, stack: AsyncExitStack) -> Lease:
        if self._gateway is None:
            raise SetupError("this job calls models, but the run has none: give it --model")
        if self._config.network or not self._launcher.namespaces:
            return await stack.enter_async_context(self._gateway.lease())
        listener = socket.socket(fileno=(await warden.ask({}))["fds"][0])
        listener.set_inheritable(False)
        lease = await stack.enter_async_context(self._gateway.lease(listener.getsockname()[1]))
        await lease.serve(listener)
        return lease

    async def _run(
        self, slot: _Slot, command: Command, job: Message, lease: Lease | None
    ) -> Completed:
        fork = command.python and self._launcher.warm_up.start != "fresh"
        interpreter = [self._launcher.executable] if command.python and not fork else []
        job |= {
            "argv": [*interpreter, *command.argv],
            "fork": fork,
            "env": {**(lease.env if lease else {}), **command.env},
            "ports": [lease.port] if lease else [],
        }
        kept = int(self._config.output_mb * MEGABYTE)
        stdin, out, err = _input(command.stdin), Capture(kept), Capture(kept)
        timer = asyncio.get_running_loop().call_later(_SHORT_SECONDS, _follow, out, err)
        try:
            end = await self._ask(slot, job, [stdin, out.inlet, err.inlet])
        finally:
            timer.cancel()
            os.close(stdin)
            stdout, stderr = out.close(), err.close()
        if end.get("spoiled"):
            await slot.close()
        if end.get("failure"):
            raise MachineryError(f"the sandbox could not start a job: {end['failure']}")
        return Completed(
            returncode=end["status"],
            stdout=stdout,
            stderr=stderr,
            seconds=end["seconds"],
            timed_out=end["limit"] == "timeout",
            stopped=end["limit"] and self._describe_limit(end["limit"], command.timeout),
        )

    async def _ask(self, slot: _Slot, job: Message, streams: list[int]) -> Message:
        assert slot.warden is not None
        started = time.monotonic()
        try:
            async with asyncio.timeout(job["timeout"] + _GRACE_SECONDS):
                return await slot.warden.ask(job, streams)
        except TimeoutError:
            limit = "timeout"
        except WardenGone:
            # Where a job can kill its warden, trying it again would never end.
            if self._launcher.shields_warden:
                raise
            limit = "warden"
        await slot.close()
        return {
            "status": None,
            "limit": limit,
            "seconds": time.monotonic() - started,
        }

    def _describe_limit(self, limit: str, timeout: float) -> str:
        config = self._config
        return {
            "timeout": f"ran for more than {timeout:g} s",
            "memory_mb": f"used more than {config.memory_mb:g} MB of memory (sandbox.memory_mb)",
            "processes": f"had more than {config.processes} processes at once (sandbox.processes)",
            "disk_mb": f"wrote more than {config.disk_mb:g} MB (sandbox.disk_mb)",
            "warden": "lost the process that was watching it",
        }[limit]


def _follow(*captures: Capture) -> None:
    for capture in captures:
        capture.follow()


def _input(content: bytes) -> int:
    """Even empty input is not the host's /dev/null, whose mode a job run by root could change."""
    if not content:
        outlet, inlet = os.pipe()
        os.close(inlet)
        return outlet
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        return os.dup(file.fileno())
