"""Starting one job, holding it to its limits, and ending all that it started."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import resource
import select
import signal
import sys
import time

from . import processes, script
from .confinement import Message, Unconfined
from .files import bytes_written
from .kernel import LINUX, PR_SET_DUMPABLE, allow_inspection, exit_at_once, prctl

_LOOK_EVERY = 0.05
_DISK_LOOK_EVERY = 0.5
_THREADS_PER_PROCESS = 16


class Runner:
    def __init__(self, confinement: Unconfined, own_fds: list[int]) -> None:
        self.confinement, self.plan = confinement, confinement.plan
        self._scheduling = _scheduling()
        self._wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        self._failures, self._report = os.pipe()
        self._own_fds = [*own_fds, self._wakeups, wake, self._failures]
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
        _lower_limit(resource.RLIMIT_CORE, 0)
        _lower_limit(resource.RLIMIT_FSIZE, self.plan["disk_bytes"])
        prctl(PR_SET_DUMPABLE, 0)  # No job may read or change this process's memory.

    def run(self, job: Message, streams: list[int]) -> Message:
        try:
            self.confinement.before_job(job)
        except OSError as error:
            return {"failure": str(error), "spoiled": True}
        threads = self._thread_limit()
        started = time.monotonic()
        if (pid := os.fork()) == 0:
            self._become(job, streams, threads)
        status, limit = self._wait(pid, job, started)
        seconds = time.monotonic() - started
        if status is None:
            os.kill(pid, signal.SIGKILL)
        processes.end_all(pid)
        for fd in streams:
            os.close(fd)
        end = {"status": status, "limit": limit, "seconds": seconds}
        if select.select([self._failures], [], [], 0)[0]:
            end["failure"] = os.read(self._failures, 65536).decode(errors="replace")
        return {**end, "spoiled": _scheduling() != self._scheduling}

    def _become(self, job: Message, streams: list[int], threads: int | None) -> None:
        """Never returns."""
        status = 127
        try:
            try:
                self._enter(job, streams, threads)
            except BaseException as error:
                os.write(self._report, str(error).encode(errors="replace") or b"unknown")
                raise
            os.close(self._report)
            if job["fork"]:
                status = script.run(job["argv"])
            else:
                _execute(job["argv"])
        finally:
            exit_at_once(status)

    def _enter(self, job: Message, streams: list[int], threads: int | None) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        # The wrappers in `signal` turn each number into an enum, at a tenth of a short job's cost.
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        for fd in streams + self._own_fds:
            os.close(fd)
        allow_inspection()
        if threads:
            _lower_limit(resource.RLIMIT_NPROC, threads)
        self.confinement.enter()
        os.chdir(job["cwd"])
        for name, value in job["env"].items():
            os.environ[name] = value

    def _thread_limit(self) -> int | None:
        """A hard stop between two looks. The kernel may count all of the user's threads."""
        if not LINUX or os.getuid() == 0:  # It does not hold root.
            return None
        running = int(processes.read("/proc/loadavg").split()[3].split(b"/")[1])
        return running + max(4096, _THREADS_PER_PROCESS * int(self.plan["processes"]))

    def _wait(self, pid: int, job: Message, started: float) -> tuple[int | None, str | None]:
        """Return the job's exit status, if it ended by itself, and the limit that it broke."""
        since = time.time() - 0.02  # Files are stamped by a coarser clock.
        deadline = started + job["timeout"]
        look, disk_look = started + _LOOK_EVERY, started + _DISK_LOOK_EVERY
        while True:
            pause = max(0, min(look, deadline) - time.monotonic())
            if select.select([self._wakeups], [], [], pause)[0]:
                os.read(self._wakeups, 4096)
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                if ended[0] == pid:
                    peak = ended[2].ru_maxrss * (1024 if LINUX else 1)
                    limit = "memory_mb" if peak > self.plan["memory_bytes"] else None
                    return os.waitstatus_to_exitcode(ended[1]), limit
            now = time.monotonic()
            if now >= deadline:
                return None, "timeout"
            if now >= look:
                if limit := self._broken_limit():
                    return None, limit
                look = now + _LOOK_EVERY
            if now >= disk_look:
                folders = self.confinement.written_folders(job)
                if bytes_written(folders, since) > self.plan["disk_bytes"]:
                    return None, "disk_mb"
                # A large checkout is looked at less often, so that this stays cheap.
                disk_look = now + max(_DISK_LOOK_EVERY, 50 * (time.monotonic() - now))

    def _broken_limit(self) -> str | None:
        pids = processes.descendants()
        if len(pids) > self.plan["processes"]:
            return "processes"
        in_files = sum(map(_bytes_used, self.confinement.memory_folders()))
        if processes.uses_more_memory(pids, self.plan["memory_bytes"] - in_files):
            return "memory_mb"
        return None


def _execute(argv: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except (OSError, ValueError) as error:
        print(f"{argv[0]}: {getattr(error, 'strerror', error)}", file=sys.stderr, flush=True)


def _scheduling() -> object:
    """What any process of the same user may change about this one, and jobs would inherit."""
    priority = os.getpriority(os.PRIO_PROCESS, 0)
    return (priority, os.sched_getaffinity(0), os.sched_getscheduler(0)) if LINUX else priority


def _bytes_used(file_system: str) -> int:
    try:
        status = os.statvfs(file_system)
    except OSError:
        return 0
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def _lower_limit(kind: int, value: int) -> None:
    current = resource.getrlimit(kind)[0]
    if current != resource.RLIM_INFINITY:
        value = min(value, current)
    resource.setrlimit(kind, (value, value))
