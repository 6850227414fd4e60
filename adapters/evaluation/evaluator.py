"""One evaluation of the program in a given directory. Every executor runs its jobs through this."""

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from germline.adapters.evaluation import results_folder
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.fingerprint import fingerprint, task_files
from germline.adapters.evaluation.imports import warm_imports
from germline.adapters.evaluation.outcome import Unusable, read_finished, read_outcome
from germline.adapters.sandbox.command import Command, Completed, WarmUp
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.launcher import Kernel
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory

if TYPE_CHECKING:
    from germline.adapters.models.gateway import Gateway

_PEERS = Path(__file__).resolve().parents[1] / "peers"
_MODULES, _RUN_OPENEVOLVE = _PEERS / "modules", _PEERS / "run_openevolve.py"
_PLACEHOLDER = re.compile(r"\{(program_path|results_dir|checkout|task_dir)\}")
_BESIDE = ("*.py", "*/__init__.py")
_STDERR_TAIL = 3000


class Evaluator:
    """Runs up to `slots` evaluations at once, inside `async with`.

    `hide` are the folders that hold checkouts and results, of which a job sees only its own.
    `start_paths` are the starting program's files, which are no part of the evaluator.
    """

    def __init__(
        self,
        config: EvaluatorConfig,
        sandbox: SandboxConfig,
        *,
        task_dir: Path,
        workers: int,
        hide: Sequence[Path] = (),
        start_paths: Sequence[Path] = (),
        gateway: "Gateway | None" = None,
        _kernel: Kernel | None = None,
    ) -> None:
        _check(config, task_dir, gateway)
        self._config, self._task_dir, self._results_mb = config, task_dir, sandbox.results_mb
        self._script = _RUN_OPENEVOLVE if config.format == "openevolve" else config.script
        self.slots = min(workers, len(config.devices) or workers)
        files = list(task_files(task_dir, skip=hide))
        self.fingerprint = fingerprint(config, task_dir, files, start_paths)
        readable = [task_dir, _MODULES, _RUN_OPENEVOLVE]
        if config.script:
            readable += [config.script.parent, config.script.resolve().parent]
        self.sandbox = Sandbox(
            sandbox,
            Profile.evaluator(*dict.fromkeys(readable), hide=hide),
            slots=self.slots,
            devices=config.devices,
            python=config.python,
            modules=[_MODULES],
            warm_up=self._warm_up(files, start_paths),
            gateway=gateway if config.models else None,
            _kernel=_kernel,
        )

    async def __aenter__(self) -> Self:
        await self.sandbox.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.sandbox.__aexit__(*exception)

    async def evaluate(self, checkout: Path, results_dir: Path) -> Trajectory:
        """Score the program in `checkout`, which it may change. `results_dir` is emptied first."""
        checkout = checkout.resolve()
        results_folder.make_empty(results_dir)
        command = self._command(checkout, results_dir.resolve())
        try:
            completed = await self.sandbox.run(command)
        except Exception:
            # Such as a score given during a model's outage, which a resume must not adopt.
            results_folder.make_empty(results_dir)
            raise
        excess = results_folder.tidy(results_dir, self._results_mb)
        outcome = _judge(completed, excess, results_dir)
        results_folder.write_logs(results_dir, completed.stdout, completed.stderr)
        details: dict[str, object] = {"seconds": completed.seconds, "usage": completed.usage}
        if (error := outcome.error_message) and (advice := self.sandbox.explain(command, error)):
            details["error_message"] = f"{error}\n{advice}".encode(errors="replace").decode()
        return outcome.model_copy(update=details)

    def adopt(self, results_dir: Path) -> Trajectory | None:
        """The outcome of an evaluation that finished while nobody was left to read it."""
        if not results_dir.is_dir() or results_folder.tidy(results_dir, self._results_mb):
            return None
        return read_finished(results_dir)

    def _command(self, checkout: Path, results_dir: Path) -> Command:
        config = self._config
        places = {
            "program_path": str(checkout / (config.program or "")),
            "results_dir": str(results_dir),
            "checkout": str(checkout),
            "task_dir": str(self._task_dir),
        }
        words = config.command or [
            "--program_path",
            "{program_path}",
            "--results_dir",
            "{results_dir}",
        ]
        if config.format != "openevolve":
            words = [
                *words,
                *(w for key, value in config.args.items() for w in (f"--{key}", str(value))),
            ]
        argv = [_PLACEHOLDER.sub(lambda match: places[match[1]], word) for word in words]
        if config.format == "openevolve":
            options = dict(config.options)
            if config.args:
                options["evaluator_args"] = {**options.get("evaluator_args", {}), **config.args}
            argv += ["--evaluator", str(config.script), "--options", json.dumps(options)]
        env = {}
        if config.command and config.python:  # So that `python` in the command is that one.
            env["PATH"] = os.pathsep.join([str(config.python.parent), *os.get_exec_path()])
        return Command(
            argv=[str(self._script), *argv] if self._script else argv,
            cwd=self._task_dir if self._script else checkout,
            timeout=config.timeout,
            write=[checkout, results_dir],
            env=env,
            python=self._script is not None,
            models=config.models,
        )

    def _warm_up(self, files: list[str], start_paths: Sequence[Path]) -> WarmUp:
        config = self._config
        if config.script is None or self._script is None or config.start == "fresh":
            return WarmUp(start="fresh")
        folder = config.script.parent
        programs = [path for path in start_paths if path.suffix == ".py"]
        beside = [str(path.relative_to(folder)) for glob in _BESIDE for path in folder.glob(glob)]
        started = [name for path in start_paths if path.is_dir() for name in task_files(path, ())]
        own = _module_names([*files, *started, *(path.name for path in programs), *beside])
        scripts = dict.fromkeys([config.script, self._script, *programs])
        return WarmUp(config.start, warm_imports(scripts, own), self._script, sorted(own))


def _module_names(files: Sequence[str]) -> set[str]:
    """The names that these files have when their folder, or their package's, is on the path."""
    sources = {name.removesuffix(".py") for name in files if name.endswith(".py")}
    packages = {name.removesuffix("/__init__") for name in sources if name.endswith("/__init__")}
    places = (name.rpartition("/") for name in sources | packages)
    return {module for folder, _, module in places if folder not in packages}


def _judge(completed: Completed, excess: str | None, results_dir: Path) -> Trajectory:
    if broken := completed.stopped or excess:
        results_folder.withdraw_verdict(results_dir)
        cause = f"the evaluation {broken}" + (" (evaluator.timeout)" if completed.timed_out else "")
    else:
        try:
            return read_outcome(results_dir)
        except Unusable as fault:
            cause = f"{fault} ({_ending(completed.returncode or 0)})"
    tail = completed.stderr[-_STDERR_TAIL:].decode(errors="replace").strip()
    return Trajectory(
        status="timeout" if completed.timed_out else "crashed",
        error_message=f"{cause}\n{tail}".strip(),
    )


def _ending(returncode: int) -> str:
    if returncode >= 0:
        return f"exit status {returncode}"
    names = {each.value: each.name for each in signal.Signals}
    return f"killed by {names.get(-returncode, f'signal {-returncode}')}"


def _check(config: EvaluatorConfig, task_dir: Path, gateway: "Gateway | None") -> None:
    if config.script is None and config.command is None:
        raise SetupError("the task has no evaluator: set evaluator.script or evaluator.command")
    if not task_dir.is_dir():
        raise SetupError(f"the task folder {task_dir} does not exist")
    if config.script and not config.script.is_file():
        raise SetupError(f"evaluator.script names {config.script}, which is not a file")
    python = config.python or Path(sys.executable)
    if not shutil.which(python):
        raise SetupError(f"evaluator.python names {python}, which is not a program")
    if config.models and gateway is None:
        raise SetupError("evaluator.models is set, but the run has no model: give it --model")
    if config.command:
        program = config.command[0].replace("{task_dir}", str(task_dir))
        own = "{" in program or ("/" in program and not os.path.isabs(program))
        path = os.pathsep.join(
            [*([str(python.parent)] if config.python else []), *os.get_exec_path()]
        )
        if not own and not shutil.which(program, path=path):
            raise SetupError(f"evaluator.command starts with {program}, which is not a program")
