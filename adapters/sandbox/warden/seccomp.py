"""A system call filter for the few ways out that neither namespaces nor Landlock close."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct

from . import landlock
from .kernel import PR_SET_SECCOMP, call

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS = {  # in the order of MACHINES
    "add_key": (248, 217),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "mq_open": (240, 180),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "prlimit64": (302, 261),
    "request_key": (249, 218),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL, _X32_BIT = 0x7FFF0000, 0x50000, 0x40000000
_WORD, _SOCKET_TYPE, _AF_VSOCK, _MSG_FASTOPEN = 0xFFFFFFFF, 0xF, 40, 0x20000000

Condition = tuple[int, int, int, bool]
"""An argument's position, a mask, a value, and whether the masked argument equals that value."""
Rule = tuple[str, list[Condition]]
"""A call that is refused when all of the conditions hold."""


def _is(position: int, value: int, mask: int = _WORD) -> Condition:
    return position, mask, value, True


def _is_not(position: int, value: int, mask: int = _WORD) -> Condition:
    return position, mask, value, False


def _never(names: str) -> list[Rule]:
    return [(name, []) for name in names.split()]


# Key rings hold the user's tickets, and io_uring would open sockets unseen by this filter.
_ALWAYS = [*_never("add_key keyctl request_key io_uring_setup"), ("socket", [_is(0, _AF_VSOCK)])]


def beside_namespaces() -> list[Rule]:
    return [*_ALWAYS, ("prlimit64", [_is(0, os.getpid())])]


def beside_landlock(abi: int, network: bool, gateway: bool) -> list[Rule]:
    """Stand in for the namespaces, and for what this version of Landlock cannot restrict."""
    rules = [*_ALWAYS, ("prlimit64", [_is_not(0, 0)]), ("kill", [_is(0, _WORD)])]
    rules += _never("mq_open msgctl msgget msgrcv msgsnd shmat shmctl shmget")
    rules += _never("semctl semget semop semtimedop")
    not_unix = _is_not(0, socket.AF_UNIX)
    if not network and not gateway:
        rules.append(("socket", [not_unix]))
    elif not network:  # Landlock then keeps plain TCP connections to the gateway's port.
        fast_open = (_MSG_FASTOPEN, _MSG_FASTOPEN)
        rules += [
            ("socket", [not_unix, _is_not(0, socket.AF_INET)]),
            ("socket", [not_unix, _is_not(1, socket.SOCK_STREAM, _SOCKET_TYPE)]),
            ("socket", [not_unix, _is_not(2, 0), _is_not(2, socket.IPPROTO_TCP)]),
            ("sendto", [_is(3, *fast_open)]),
            ("sendmsg", [_is(2, *fast_open)]),
            ("sendmmsg", [_is(3, *fast_open)]),
        ]
    if abi < landlock.ABI_UNIX:  # A session bus or a container engine would do anything asked.
        connected = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        rules += [
            ("socket", [_is(0, socket.AF_UNIX)]),
            ("socketpair", [_is_not(1, kind, _SOCKET_TYPE) for kind in connected]),
        ]
    if abi < landlock.ABI_TRUNCATE:
        rules += _never("truncate openat2")
        for mode in (os.O_RDONLY, os.O_ACCMODE):  # Neither asks Landlock for the right to write.
            flags = (os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
            rules += [("open", [_is(1, *flags)]), ("openat", [_is(2, *flags)])]
    return rules


def install(rules: list[Rule]) -> None:
    """Refuse these calls to this process and all that it starts."""
    machine = os.uname().machine
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 2, MACHINES[machine]),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 0, 1, _X32_BIT),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),  # Another ABI numbers its calls differently.
    ]
    for name, conditions in rules:
        number = _NUMBERS[name][list(MACHINES).index(machine)]
        if number is None:
            continue
        tail = [(_RETURN, 0, 0, _FAIL | errno.EPERM)]
        for position, mask, value, equal in conditions:
            jumps = (0, len(tail)) if equal else (len(tail), 0)
            test = [(_LOAD, 0, 0, 16 + 8 * position), (_AND, 0, 0, mask)]
            tail = [*test, (_IF_EQUAL, *jumps, value), *tail]
        program += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, len(tail), number), *tail]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)
