"""The three ways to hold a job: namespaces (with Landlock, if any), Landlock alone, or nothing."""

from __future__ import annotations

import os
from typing import Any

from . import landlock, seccomp
from .files import remove_tree
from .kernel import drop_capabilities, forbid_new_privileges
from .namespaces import View

Message = dict[str, Any]
_RIGHTS = {
    "list": landlock.READ_DIR,
    "read": landlock.READ,
    "device": landlock.EVERYTHING,
    "write": landlock.EVERYTHING,
    # Enough for semaphores and shared memory, without a look at what others keep there.
    "shared": landlock.READ_FILE
    | landlock.WRITE_FILE
    | landlock.TRUNCATE
    | landlock.MAKE_FILE
    | landlock.REMOVE_FILE,
}
_OWN_THREADS = landlock.WRITE_FILE | landlock.TRUNCATE  # CUDA names its threads through /proc.


class Unconfined:
    """Only a temporary folder that is emptied after each job.

    As little as possible is left to `enter`, since a fork pays for each page that it touches.
    """

    _ruleset: landlock.Ruleset | None = None

    def __init__(self, scratch: str, plan: Message) -> None:
        self.plan, self.scratch = plan, scratch
        self.temporary = f"{scratch}/tmp"

    def prepare(self) -> None:
        """Once, in the warden, before it imports anything of the user's."""
        os.mkdir(self.temporary)

    def seal(self) -> None:
        """Once, in the warden, after those imports."""
        self.after_job()

    def before_job(self, job: Message) -> None:
        """In the warden, which is not used again if this fails."""

    def enter(self) -> None:
        """In the job's own process."""

    def after_job(self) -> None:
        """In the warden, once all of the job's processes have ended."""
        if self._ruleset:
            self._ruleset.close()
            self._ruleset = None
        self._clear()

    def _clear(self) -> None:
        remove_tree(self.temporary)
        os.mkdir(self.temporary)

    def written_folders(self, job: Message) -> list[str]:
        """Where the warden finds what the job has put on disk."""
        return [*job["write"], self.temporary]

    def memory_folders(self) -> list[str]:
        """The job's folders whose files take up memory."""
        return []


class LandlockAlone(Unconfined):
    def prepare(self) -> None:
        super().prepare()
        plan, abi = self.plan, self.plan["landlock"]
        self._rights = landlock.known_rights(abi)
        self._grants = [(path, _RIGHTS[access]) for path, access in plan["rules"].items()]
        self._grants += [("/proc", landlock.READ), (self.temporary, landlock.EVERYTHING)]
        forbid_new_privileges()
        seccomp.install(seccomp.beside_landlock(abi, plan["network"], plan["gateway"]))
        if plan["imports"]:  # Some libraries load any dotenv file that they can find.
            areas = [(path, landlock.READ) for path in (*plan["areas"], self.scratch)]
            handled = self._rights & (landlock.READ_FILE | landlock.REFER)
            ruleset = landlock.Ruleset(handled, scoped=False, ports=None)
            ruleset.grant([*self._grants, *areas, ("/", landlock.REFER)])
            ruleset.enforce()

    def before_job(self, job: Message) -> None:
        abi = self.plan["landlock"]
        ports = None if self.plan["network"] or abi < landlock.ABI_TCP else job["ports"]
        self._ruleset = landlock.Ruleset(self._rights, abi >= landlock.ABI_SIGNALS, ports)
        self._ruleset.grant(self._grants + _job_grants(job))

    def enter(self) -> None:
        assert self._ruleset is not None
        self._ruleset.grant([("/proc/self/task", _OWN_THREADS)])
        self._ruleset.enforce()
        drop_capabilities()


class Namespaces(Unconfined):
    def __init__(self, view: View, plan: Message) -> None:
        self.plan, self._view = plan, view
        self.temporary = "/tmp"

    def prepare(self) -> None:
        plan = self.plan
        if not plan["network"]:  # A closed connection would keep its port from the next job.
            with open(f"{self._view.root}/proc/sys/net/ipv4/tcp_max_tw_buckets", "w") as file:
                file.write("0")
        self._view.build(plan["rules"], plan["links"], plan["disk_bytes"])
        self._view.mount_private_folders()
        self._rights = landlock.known_rights(plan["landlock"])
        written = [path for path, access in plan["rules"].items() if access == "write"]
        self._grants = [("/", landlock.READ), ("/proc", _OWN_THREADS)]
        self._grants += [(path, landlock.EVERYTHING) for path in ("/dev", "/tmp", *written)]
        forbid_new_privileges()
        seccomp.install(seccomp.beside_namespaces())

    def seal(self) -> None:
        self._view.seal()

    def before_job(self, job: Message) -> None:
        self._view.add_job(job["read"], job["write"])
        abi = self.plan["landlock"]
        if abi >= landlock.ABI_REFER:  # The first version forbids moving files between folders.
            self._ruleset = landlock.Ruleset(self._rights, abi >= landlock.ABI_SIGNALS, ports=None)
            self._ruleset.grant(self._grants + _job_grants(job))

    def enter(self) -> None:
        for fd in self._view.job_mounts:
            os.close(fd)
        if self._ruleset:
            self._ruleset.enforce()
        drop_capabilities()

    def _clear(self) -> None:
        self._view.remove_job()

    def written_folders(self, job: Message) -> list[str]:
        return ["." + path for path in job["write"]]

    def memory_folders(self) -> list[str]:
        return self._view.private


def _job_grants(job: Message) -> list[tuple[str, int]]:
    return [(path, _RIGHTS[access]) for access in ("read", "write") for path in job[access]]
