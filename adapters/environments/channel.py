"""The far end of a bridge: `python channel.py SCRIPT` calls the script's `serve(channel)`.

It runs in another library's interpreter, so it needs only the standard library. Requests and
replies are JSON objects, one to a line, and every request gets exactly one reply.
"""

import importlib.util
import json
import os
import signal
import socket
import sys
import traceback
from typing import Any

_LOOPBACK = (None, "localhost", "127.0.0.1", "::1")


class Channel:
    def __init__(self) -> None:
        self._requests = open(os.dup(0), "rb")  # noqa: SIM115
        self._replies = open(os.dup(1), "wb")  # noqa: SIM115
        # Neither the library nor its children may read a request, or print among the replies.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> dict[str, Any]:
        """Raises `EOFError` once Germline has gone."""
        if not (line := self._requests.readline()):
            raise EOFError
        return dict(json.loads(line))

    def send(self, **reply: Any) -> None:
        self._replies.write(json.dumps(reply).encode() + b"\n")
        self._replies.flush()


def _refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    """So that no library in this process can fetch a price list or report its use."""
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX:
        host = arguments[1][0]
    else:
        return
    if host not in _LOOPBACK:
        print(refusal := f"Germline refused a connection to {host}", file=sys.stderr, flush=True)
        raise PermissionError(refusal)


def main() -> None:
    channel = Channel()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # It may be inherited as ignored.
    if "--online" not in sys.argv[2:]:
        sys.addaudithook(_refuse_other_hosts)
    spec = importlib.util.spec_from_file_location("germline_bridge", sys.argv[1])
    assert spec is not None and spec.loader is not None
    script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(script)
        script.serve(channel)
    except (EOFError, KeyboardInterrupt, BrokenPipeError):
        pass
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        # A library exits when it finds that something is not installed.
        lasting = isinstance(error, ImportError | SyntaxError | SystemExit)
        kind = "" if isinstance(error, SystemExit) else f"{type(error).__name__}: "
        channel.send(error=f"{kind}{error}", lasting=lasting)


if __name__ == "__main__":
    main()
