"""The driver's end of one warden."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from germline.adapters.sandbox.warden.files import remove_tree
from germline.evolve.errors import SetupError

Message = dict[str, Any]

_START = f"""\
import sys
at_start = set(sys.modules)
sys.path[0] = {str(Path(__file__).resolve().parent)!r}
if sys.version_info < (3, 9):
    sys.exit("it is older than Python 3.9")
writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, False
from warden.main import main
sys.dont_write_bytecode = writes_none
del sys.path[0]
main(at_start)
"""


class WardenGone(Exception):
    """The message is the end of what it wrote to standard error."""


class Connection:
    def __init__(
        self, python: Path, env: Mapping[str, str], *, namespaces: bool, network: bool
    ) -> None:
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="germline-"))
        """The warden's own folder, which it deletes when it ends."""
        self.namespaces = namespaces
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._received = b""
        self._fds: list[int] = []
        self._ended = False
        self._waiter: asyncio.Future[None] | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the warden)
        options = {"scratch": self.scratch, "namespaces": namespaces, "network": network}
        try:
            self._process = subprocess.Popen(
                [python, "-c", _START, str(theirs.fileno()), json.dumps(options)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                env=env,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the driver, which then stops in order.
            )
        except OSError as error:
            self._release()
            raise SetupError(f"cannot run the interpreter {python}: {error.strerror}") from error
        finally:
            theirs.close()
        self._loop.add_reader(self._socket.fileno(), self._read)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def ask(self, message: Message, fds: Sequence[int] = ()) -> Message:
        data = json.dumps(message).encode() + b"\n"
        try:
            sent = socket.send_fds(self._socket, [data], fds) if fds else 0
            if sent < len(data):
                await self._loop.sock_sendall(self._socket, data[sent:])
        except ConnectionError:
            raise self._gone() from None
        return await self.receive()

    async def receive(self) -> Message:
        """An answer's file descriptors are under `fds`."""
        while not self._received.endswith(b"\n"):
            if self._ended:
                raise self._gone()
            self._waiter = self._loop.create_future()
            await self._waiter
        message: Message = json.loads(self._received.decode())
        message["fds"] = self._fds
        self._received, self._fds = b"", []
        return message

    async def close(self) -> None:
        """Return once the warden and all that it started have ended."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._stop_reading()
        self._socket.close()
        try:
            await asyncio.to_thread(self._process.wait, 0.5)
        except subprocess.TimeoutExpired:
            self._process.terminate()  # It has not got as far as watching its input.
            await asyncio.to_thread(self._process.wait)
        finally:
            self._release()

    def _read(self) -> None:
        try:
            data, fds, _, _ = socket.recv_fds(self._socket, 16384, 1)
        except ConnectionError:
            data, fds = b"", []
        self._received += data
        self._fds += fds
        if data:
            self._wake()
        else:
            self._stop_reading()

    def _stop_reading(self) -> None:
        if not self._ended:
            self._ended = True
            self._loop.remove_reader(self._socket.fileno())
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _gone(self) -> WardenGone:
        end = self._errors.seek(0, os.SEEK_END)
        self._errors.seek(max(0, end - 1000))
        return WardenGone(self._errors.read().decode(errors="replace").strip() or "it was killed")

    def _release(self) -> None:
        self._socket.close()
        self._errors.close()
        for fd in self._fds:
            os.close(fd)
        self._fds = []
        with contextlib.suppress(FileNotFoundError):  # The warden may be deleting it too.
            remove_tree(self.scratch)
