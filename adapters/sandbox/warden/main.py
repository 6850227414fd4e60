"""The warden's life. Messages are lines of JSON, and each request gets one answer.

warden: what its interpreter reads      driver: the plan
warden: ready                           driver: a job, with its three streams
warden: how the job ended               driver: a job, or a request for a listening socket...
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import socket
import sys

from . import landlock, processes, script
from .confinement import LandlockAlone, Message, Namespaces, Unconfined
from .files import remove_tree
from .jobs import Runner
from .kernel import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, prctl
from .namespaces import View, enter_user_namespace


def main(at_start: set[str]) -> None:
    """`at_start` are the modules that the interpreter loads before any script."""
    channel = socket.socket(fileno=int(sys.argv[1]))
    options = json.loads(sys.argv[2])
    scratch = options["scratch"]
    try:
        if options["namespaces"]:
            enter_user_namespace()
        alive = _leave_a_guard(channel, scratch)
        view = View(scratch, options["network"]) if options["namespaces"] else None
    except OSError as error:
        return _send(channel, {"refused": str(error)})
    _send(channel, _describe_interpreter())
    plan = _receive(channel)[0]
    if view:
        confinement: Unconfined = Namespaces(view, plan)
    else:
        confinement = (LandlockAlone if plan["landlock"] else Unconfined)(scratch, plan)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # Out of memory, the kernel ends jobs before it ends the driver.
    confinement.prepare()
    os.environ["TMPDIR"] = confinement.temporary
    if plan["confined"]:
        os.environ["HOME"] = confinement.temporary
    objection = _warm_up(plan, at_start, confinement.temporary)
    confinement.seal()
    runner = Runner(confinement, [channel.fileno(), alive])
    gc.freeze()  # Collections in a job then leave these objects' pages shared.
    _send(channel, {"objection": objection})
    while True:
        request, streams = _receive(channel)
        if "argv" in request:
            _send(channel, runner.run(request, streams))
            confinement.after_job()  # The driver need not wait for this.
        else:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                _send(channel, {}, listener.fileno())


def _leave_a_guard(channel: socket.socket, scratch: str) -> int:
    """Return in a child. The parent stays to end everything when the driver or that child goes.

    The guard's standard input is a pipe from the driver, which closes however the driver ends.
    """
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    gone, alive = os.pipe()
    if (warden := os.fork()) == 0:
        os.close(gone)
        os.setpgid(0, 0)
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        return alive
    try:
        nudged, nudge = os.pipe()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: os.write(nudge, b"."))
        os.close(alive)
        channel.close()
        select.select([0, gone, nudged], [], [])
        os.kill(warden, signal.SIGKILL)
        processes.end_all(warden)
        remove_tree(scratch)
    finally:
        os._exit(0)


def _describe_interpreter() -> Message:
    editable = [
        path
        for name, finder in sys.modules.items()
        if name.startswith("__editable__")
        for path in getattr(finder, "MAPPING", {}).values()
    ]
    return {
        "executable": sys.executable,
        "prefixes": [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix],
        "path": [*sys.path, *editable],
        "landlock": landlock.version(),
    }


def _warm_up(plan: Message, at_start: set[str], temporary: str) -> str | None:
    """Return the reason not to fork, if there is one."""
    own, loaded = set(plan["own_modules"]), set(sys.modules)
    taken = {*own, __package__} - at_start - set(sys.builtin_module_names)
    home = os.open(".", os.O_RDONLY)
    os.chdir("/")
    script.warm_up(plan["script"], plan["imports"], temporary)
    os.fchdir(home)
    os.close(home)
    for name in loaded:  # The warden's own modules give way to the task's.
        if name.partition(".")[0] in taken:
            del sys.modules[name]
    if clashes := own & (set(sys.modules) - loaded):
        return f"its imports load a module {min(clashes)}, and the task has one of that name"
    return script.why_not_fork() if plan["imports"] else None


def _send(channel: socket.socket, message: Message, *fds: int) -> None:
    data = json.dumps(message).encode() + b"\n"
    if fds:
        socket.send_fds(channel, [data], fds)
    else:
        channel.sendall(data)


def _receive(channel: socket.socket) -> tuple[Message, list[int]]:
    data, fds, _, _ = socket.recv_fds(channel, 16384, 3)
    while not data.endswith(b"\n"):
        if not (more := channel.recv(65536)):
            os._exit(0)
        data += more
    return json.loads(data), fds
