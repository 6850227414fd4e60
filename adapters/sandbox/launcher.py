"""Starting wardens, with the strongest confinement that this system offers."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from germline.adapters.sandbox.access import Access, inside
from germline.adapters.sandbox.command import WarmUp
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.connection import Connection, Message, WardenGone
from germline.adapters.sandbox.environment import environment
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.warden.landlock import ABI_SIGNALS, ABI_TCP
from germline.evolve.errors import SetupError

log = logging.getLogger(__name__)
MEGABYTE = 2**20
_START_SECONDS = 300
_STARTUP = Path(__file__).resolve().with_name("startup")


@dataclasses.dataclass(frozen=True)
class Kernel:
    """The most that may be used of the kernel. Tests lower it, to stand in for other systems."""

    namespaces: bool = True
    landlock: int = sys.maxsize
    """A version of its interface; 0 is none."""


class Launcher:
    """Holds what all of a sandbox's wardens share. One started at an older `edition` is stale."""

    def __init__(
        self,
        config: SandboxConfig,
        profile: Profile,
        *,
        python: Path,
        modules: Sequence[Path],
        warm_up: WarmUp,
        gateway: bool,
        kernel: Kernel,
    ) -> None:
        own = filter(None, (_STARTUP, warm_up.script))
        profile = dataclasses.replace(profile, read=(*profile.read, *own))
        self.config, self.profile, self.warm_up = config, profile, warm_up
        self.env = environment(config, profile.projects, modules)
        self.executable = str(python)
        self.namespaces = config.enabled and kernel.namespaces
        self.access: Access | None = None
        self.edition = 0
        self._python, self._gateway, self._landlock = python, gateway, kernel.landlock
        self._interpreter: Message = {}
        self._areas = {os.path.realpath(path) for path in profile.hide}
        self._hidden: set[tuple[str, int]] = set()
        self._surveying = asyncio.Lock()
        self._early: list[tuple[str | None, Connection]] = []
        self._check()

    @property
    def shields_warden(self) -> bool:
        """Whether jobs are kept from sending it signals."""
        return self.namespaces or (self.config.enabled and self._landlock >= ABI_SIGNALS)

    def hide(self, folder: Path) -> None:
        if folder not in self.profile.hide:
            self.profile = dataclasses.replace(self.profile, hide=(*self.profile.hide, folder))
            self._areas.add(os.path.realpath(folder))
            self.access = None
            self.edition += 1

    async def prepare_for(self, paths: Iterable[str]) -> None:
        """Move to a new edition if the wardens that are running could not hold such a job."""
        for path in paths:
            if not any(inside(path, area) for area in self._areas):
                self._areas.add(os.path.dirname(path))
                # Under Landlock alone, a warden that imports libraries gives up all other folders.
                self.edition += not self.namespaces and bool(self.warm_up.imports)
        if self.access and self.access.outdated():
            await self._survey()

    def start_early(self, device: str | None) -> None:
        """Start an interpreter for `launch` to use. It has no plan yet, so it cannot go stale."""
        with contextlib.suppress(SetupError):  # The first job will say so.
            self._early.append((device, self._connect(device)))

    async def close(self) -> None:
        early, self._early = self._early, []
        await asyncio.gather(*(warden.close() for _, warden in early))

    async def launch(self, device: str | None) -> tuple[Connection, int]:
        """Return a warden that is ready, and its edition."""
        while True:
            edition = self.edition
            warden = self._take_early(device) or self._connect(device)
            try:
                if await self._set_up(warden):
                    return warden, edition
            except BaseException:
                await warden.close()
                raise
            await warden.close()

    def _take_early(self, device: str | None) -> Connection | None:
        for index, (its_device, warden) in enumerate(self._early):
            if its_device == device and warden.alive and warden.namespaces == self.namespaces:
                return self._early.pop(index)[1]
        return None

    def _connect(self, device: str | None) -> Connection:
        env = self.env | ({} if device is None else {"CUDA_VISIBLE_DEVICES": device})
        if self.config.enabled and not self.namespaces:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_STARTUP), env["PYTHONPATH"])))
        return Connection(
            self._python, env, namespaces=self.namespaces, network=self.config.network
        )

    async def _set_up(self, warden: Connection) -> bool:
        """False means that something has been given up, and another start may do."""
        warm_up = WarmUp()
        try:
            async with asyncio.timeout(_START_SECONDS):
                hello = await warden.receive()
                if "refused" in hello:
                    log.info("namespaces are not available (%s)", hello["refused"])
                    self.namespaces = False
                    return False
                self._interpreter, self.executable = hello, hello["executable"]
                self._landlock = min(self._landlock, hello["landlock"])
                plan = await self._plan(warden.scratch)
                warm_up = self.warm_up
                objection = (await warden.ask(plan))["objection"]
        except (WardenGone, TimeoutError) as error:
            if not warm_up.imports:
                cause = str(error) or "it does not answer"
                raise SetupError(f"cannot start a sandbox with {self._python}: {cause}") from None
            # A fresh process will meet the same trouble, as an outcome that says what it is.
            log.info("each job starts a fresh interpreter, since a warm one failed: %s", error)
        else:
            if not objection or warm_up.start == "fork":
                return True
            log.info("each job starts a fresh interpreter, since %s", objection)
        self.warm_up = WarmUp(start="fresh")
        self.edition += 1
        return False

    async def _plan(self, scratch: str) -> Message:
        config = self.config
        plan: Message = {"confined": config.enabled, "landlock": 0}
        if config.enabled:
            self._check_kernel()
            access = await self._survey()
            plan["landlock"], plan["links"] = self._landlock, access.links
            plan["areas"] = sorted(self._areas)
            plan["rules"] = (
                access.mounts(scratch) if self.namespaces else access.grants(scratch, self._areas)
            )
        return plan | {
            "network": config.network,
            "gateway": self._gateway,
            "processes": config.processes,
            "memory_bytes": int(config.memory_mb * MEGABYTE),
            "disk_bytes": max(int(config.disk_mb * MEGABYTE), 1),
            "imports": list(self.warm_up.imports),
            "script": self.warm_up.script and str(self.warm_up.script),
            "own_modules": list(self.warm_up.own_modules),
        }

    async def _survey(self) -> Access:
        async with self._surveying:
            while self.access is None or self.access.outdated():
                profile = self.profile
                access = await asyncio.to_thread(
                    Access, self.config, profile, self.env, self._interpreter
                )
                if profile is not self.profile:
                    continue
                hidden = access.hidden()
                self.edition += self.access is not None and hidden != self._hidden
                self.access, self._hidden = access, hidden
                break
            assert self.access is not None
            return self.access

    def _check(self) -> None:
        if not self.config.enabled:
            return
        if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
            raise _cannot_confine("that needs Linux on x86-64 or ARM64")
        for setting, paths in (("read", self.config.read), ("write", self.config.write)):
            for path in paths:
                if not path.exists():
                    raise SetupError(f"sandbox.{setting} names {path}, which does not exist")
        for path in (*self.profile.read, *self.config.read, *self.config.write):
            if os.path.realpath(path) in ("/", "/proc", "/dev"):
                raise SetupError(f"the sandbox cannot open all of {path}; use a folder inside it")

    def _check_kernel(self) -> None:
        if self.namespaces:
            return
        if not self._landlock:
            raise _cannot_confine("it offers neither user namespaces nor Landlock")
        if self._gateway and not self.config.network and self._landlock < ABI_TCP:
            raise SetupError(
                "this system cannot let confined code reach models and nothing else: that needs "
                "user namespaces or Linux 6.7. Set sandbox.network=true to open the network."
            )


def _cannot_confine(reason: str) -> SetupError:
    return SetupError(
        f"this system cannot confine model-written code: {reason}. "
        "To run it with access to your files and network, set sandbox.enabled=false."
    )
