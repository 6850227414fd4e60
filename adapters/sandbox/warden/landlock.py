"""Landlock rule sets. See https://docs.kernel.org/userspace-api/landlock.html."""

from __future__ import annotations

import os
import struct

from .kernel import LINUX, call, checked, libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _NET_PORT = 1, 2
_BIND_TCP, _CONNECT_TCP = 1, 2
_ABSTRACT_SOCKETS_AND_SIGNALS = 3

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
REMOVE_FILE, MAKE_FILE, REFER, TRUNCATE = 1 << 5, 1 << 8, 1 << 13, 1 << 14
IOCTL_DEVICE, RESOLVE_UNIX = 1 << 15, 1 << 16
READ = EXECUTE | READ_FILE | READ_DIR
EVERYTHING = (1 << 17) - 1
_ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE | RESOLVE_UNIX

# The first version of the interface that can restrict each of these.
ABI_REFER, ABI_TRUNCATE, ABI_TCP, ABI_IOCTL, ABI_SIGNALS, ABI_UNIX = 2, 3, 4, 5, 6, 9
_SINCE = {REFER: ABI_REFER, TRUNCATE: ABI_TRUNCATE, IOCTL_DEVICE: ABI_IOCTL, RESOLVE_UNIX: ABI_UNIX}


def version() -> int:
    """The kernel's version of the interface; 0 without Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1) if LINUX else 0
    except OSError:
        return 0


def known_rights(abi: int) -> int:
    return EVERYTHING - sum(right for right, since in _SINCE.items() if abi < since)


class Ruleset:
    """Allows the `handled` rights only where granted, and TCP only to `ports`."""

    def __init__(self, handled: int, scoped: bool, ports: list[int] | None) -> None:
        attributes = struct.pack(
            "QQQ",
            handled,
            0 if ports is None else _BIND_TCP | _CONNECT_TCP,
            _ABSTRACT_SOCKETS_AND_SIGNALS if scoped else 0,
        )
        self._handled = handled
        self._fd = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
        for port in ports or ():
            self._add(_NET_PORT, struct.pack("QQ", _CONNECT_TCP, port))

    def grant(self, grants: list[tuple[str, int]]) -> None:
        for path, rights in grants:
            try:
                try:
                    fd = os.open(path, os.O_PATH | os.O_DIRECTORY)
                except NotADirectoryError:
                    fd, rights = os.open(path, os.O_PATH), rights & _ON_FILES
            except (FileNotFoundError, PermissionError):
                continue
            rights &= self._handled
            if rights:
                self._add(_PATH_BENEATH, struct.pack("=Qi", rights, fd))
            os.close(fd)

    def enforce(self) -> None:
        """On this process and all that it starts."""
        checked(libc.syscall(_RESTRICT_SELF, self._fd, 0), "landlock_restrict_self")
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    def _add(self, kind: int, rule: bytes) -> None:
        checked(libc.syscall(_ADD_RULE, self._fd, kind, rule, 0), "landlock_add_rule")
