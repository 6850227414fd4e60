"""Finding, measuring and ending everything that this process has started."""

from __future__ import annotations

import contextlib
import os
import signal

_PAGE = os.sysconf("SC_PAGE_SIZE")


def read(path: str) -> bytes:
    """A file of /proc, or nothing if its process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def descendants() -> list[int]:
    """Orphans are among them, since this process adopts them."""
    if os.getpid() == 1:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]
    found = [os.getpid()]
    for pid in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                found += map(int, read(f"/proc/{pid}/task/{thread}/children").split())
    return found[1:]


def uses_more_memory(pids: list[int], limit: int) -> bool:
    resident = {pid: int((read(f"/proc/{pid}/statm") or b"0 0").split()[1]) * _PAGE for pid in pids}
    if sum(resident.values()) <= limit:
        return False
    # Forked workers share pages. Counting each page once is slower, so it comes second.
    shares = {pid: read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2] for pid in pids}
    sizes = [int(share.split()[0]) * 1024 if share else resident[p] for p, share in shares.items()]
    return sum(sizes) > limit


def end_all(group: int) -> None:
    """Return once no descendant is left. `group` is all that can be found without /proc."""
    if os.getpid() != 1:
        _kill(-group)
    with contextlib.suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            # For process 1, -1 means the rest of its namespace, at one stroke.
            for pid in [-1] if os.getpid() == 1 else descendants():
                _kill(pid)
            os.waitpid(-1, 0)


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
