"""The system calls that the standard library lacks."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

LINUX = sys.platform == "linux"
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP = 1, 4, 22
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38

libc = ctypes.CDLL(None, use_errno=True)
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_DUMPABLE = [ctypes.c_long(each) for each in (PR_SET_DUMPABLE, 1, 0, 0, 0)]
# Looked up here, once. Even `os._exit` would have each fork search the libraries for its symbol.
exit_at_once, flush_c_streams = libc._exit, libc.fflush
if LINUX:
    _prctl, _capset = libc.prctl, libc.capset


def checked(result: int, action: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{action}: {os.strerror(code)}")
    return result


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a C function whose integers are as wide as a register, as variadic ones need."""
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return checked(getattr(libc, name)(*wide), name)


def prctl(option: int, value: int) -> None:
    if LINUX:
        call("prctl", option, value, 0, 0, 0)


def mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    checked(libc.mount(*paths, kind.encode(), flags, options.encode()), f"mount {target}")


def forbid_new_privileges() -> None:
    """Running a program, even a setuid one or as root, never brings a capability back."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)


def allow_inspection() -> None:
    """As for any process, its user may read this one's entries in /proc."""
    if LINUX:
        checked(_prctl(*_DUMPABLE), "prctl")


def drop_capabilities() -> None:
    checked(_capset(_CAPABILITY_HEADER, bytes(24)), "capset")
