"""Running a Python script in a fork, as `python script.py` would have run it."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import io
import os
import sys
import types
from importlib.machinery import SourceFileLoader

from .files import remove_tree
from .kernel import flush_c_streams
from .rehearsal import rehearse

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/accel")
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_prepared: dict[str, tuple[str, types.ModuleType]] = {}
_compiled: dict[str, types.CodeType] = {}


def warm_up(script: str | None, imports: list[str], temporary: str) -> None:
    """Do now what every job would do. Whatever fails here fails again in the job, which says so."""
    namespace = {"os": os}
    for statement in imports:
        with contextlib.suppress(Exception):
            exec(statement, namespace)
    if imports:
        rehearse(stage := f"{temporary}/{os.urandom(8).hex()}")
        remove_tree(stage)  # `temporary` is the host's /tmp, if `sandbox.write` names that.
    if script:
        _prepared[script] = _prepare(script)
        with contextlib.suppress(Exception):
            _compiled[script] = _compile(script)
    _flush()


def why_not_fork() -> str | None:
    """What the imports have left that a child could not use."""
    if not os.path.isdir("/proc/self/task"):
        return "this system cannot show whether forking is safe"
    # Some thread pools, such as OpenBLAS's, stop for a fork and start again when needed.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    if len(os.listdir("/proc/self/task")) > 1:
        return "its imports start threads"
    for fd in os.listdir("/proc/self/fd"):
        if os.path.realpath(f"/proc/self/fd/{fd}").startswith(_GPU_DEVICES):
            return "its imports open a GPU"
    return None


def run(argv: list[str]) -> int:
    """Return the exit status."""
    folder, main = _prepared.get(argv[0]) or _prepare(argv[0])
    sys.argv = argv
    sys.path.insert(0, folder)
    sys.modules["__main__"] = main
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    _reseed()
    status = 0
    try:
        exec(_compiled.get(argv[0]) or _compile(argv[0]), vars(main))
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, (int, type(None))):
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    _shut_down(main)
    return status & 0xFF


def _prepare(script: str) -> tuple[str, types.ModuleType]:
    """The folder that leads the import path, and an empty main module."""
    main = types.ModuleType("__main__")
    loader = SourceFileLoader("__main__", script)
    vars(main).update(__file__=script, __builtins__=builtins, __cached__=None, __loader__=loader)
    return os.path.dirname(os.path.realpath(script)), main


def _compile(script: str) -> types.CodeType:
    with open(script, "rb") as file:
        return compile(file.read(), script, "exec", dont_inherit=True)


def _reseed() -> None:
    """`random` reseeds itself in a fork. These would give every job the same numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _shut_down(main: types.ModuleType) -> None:
    """The part of the interpreter's exit that a script can notice. The rest is slow."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    for name in reversed(list(vars(main))):  # This closes the files that the script left open.
        vars(main).pop(name, None)
    for each in gc.get_objects():
        if issubclass(type(each), _BUFFERED):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
    _flush()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    flush_c_streams(None)
