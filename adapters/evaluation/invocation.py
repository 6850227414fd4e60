"""From an evaluator's settings to what the sandbox runs, and what that needs to read."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.imports import helpers, own_modules, warm_imports
from germline.adapters.sandbox.command import Command, WarmUp
from germline.evolve.errors import SetupError

_PEERS = Path(__file__).resolve().parents[1] / "peers"
MODULES = _PEERS / "modules"
"""Our stand-ins for the packages that the peers' evaluators import."""
_STARTUP = Path(__file__).resolve().parent / "startup"
_RUN_OPENEVOLVE = _PEERS / "run_openevolve.py"
_CALL_FUNCTION = Path(__file__).resolve().with_name("call_function.py")
_CONTRACT = ("--program_path", "{program_path}", "--results_dir", "{results_dir}")
_PLACEHOLDER = re.compile(r"\{(program_path|results_dir|checkout|task_dir)\}")


class Invocation:
    def __init__(
        self, config: EvaluatorConfig, task_dir: Path, start_paths: Sequence[Path]
    ) -> None:
        if config.script is None and config.command is None:
            raise SetupError("the task has no evaluator: set evaluator.script or evaluator.command")
        if not task_dir.is_dir():
            raise SetupError(f"the task folder {task_dir} does not exist")
        if config.script and not config.script.is_file():
            raise SetupError(f"evaluator.script names {config.script}, which is not a file")
        for script in config.auxiliary:
            if not script.is_file():
                raise SetupError(f"evaluator.auxiliary names {script}, which is not a file")
        if config.python and not shutil.which(config.python):
            raise SetupError(f"evaluator.python names {config.python}, which is not a program")
        self._config, self._task_dir = config, task_dir
        self._script = _RUN_OPENEVOLVE if config.format == "openevolve" else config.script
        if config.function:
            self._script = _CALL_FUNCTION
        self._env = {}
        if config.python:  # So that `python` in a command or a subprocess is that one.
            self._env["PATH"] = os.pathsep.join([str(config.python.parent), *os.get_exec_path()])
        self.modules = [MODULES, _STARTUP] if config.origin else [MODULES]
        self._start_modules: dict[str, set[str]] = {}
        """Their names, by folder."""
        for path in start_paths:
            if config.origin and path.suffix == ".py" and path.is_relative_to(config.origin):
                folder, slash, name = str(path.relative_to(config.origin)).rpartition("/")
                self._start_modules.setdefault(folder + slash, set()).add(name)
        self.readable = [task_dir, *self.modules, _RUN_OPENEVOLVE, _CALL_FUNCTION]
        self.readable += self._outside_files()
        for script in config.auxiliary:
            self.readable += [p for p in helpers(script) if not p.is_relative_to(task_dir)]

    def command(self, checkout: Path, results_dir: Path) -> Command:
        config = self._config
        places = {
            "program_path": str(checkout / (config.program or "")),
            "results_dir": str(results_dir),
            "checkout": str(checkout),
            "task_dir": str(self._task_dir),
        }

        def fill(word: str) -> str:
            return _PLACEHOLDER.sub(lambda match: places[match[1]], word)

        argv = [*map(fill, config.command or _CONTRACT)]
        args = {key: fill(v) if isinstance(v, str) else v for key, v in config.args.items()}
        if config.format == "openevolve":
            options = dict(config.options)
            if args:
                options["evaluator_args"] = {**options.get("evaluator_args", {}), **args}
            argv += ["--evaluator", str(config.script), "--options", json.dumps(options)]
        elif config.function:
            argv = [str(config.script), config.function, json.dumps(args), *argv[1::2]]
        else:
            argv += [word for key, value in args.items() for word in (f"--{key}", str(value))]
        return Command(
            argv=[str(self._script), *argv] if self._script else argv,
            cwd=self._task_dir if self._script else checkout,
            timeout=config.timeout,
            write=[checkout, results_dir],
            env=self._env | self._redirection(checkout),
            python=self._script is not None,
            models=config.models,
        )

    def warm_up(self, files: Sequence[str], start_paths: Sequence[Path]) -> WarmUp:
        """The libraries of the evaluator and of the starting program, which the user wrote."""
        config = self._config
        if config.script is None or self._script is None or config.start == "fresh":
            return WarmUp(start="fresh")
        own = own_modules(config.script, files, start_paths)
        starts = [path / (config.program or "") if path.is_dir() else path for path in start_paths]
        if len(starts) > 1:
            starts = [path for path in starts if str(path).endswith(f"/{config.program}")]
        scripts = [config.script, self._script, *(path for path in starts if path.suffix == ".py")]
        return WarmUp(config.start, warm_imports(scripts, own), self._script, sorted(own))

    def _redirection(self, checkout: Path) -> dict[str, str]:
        """What `startup/sitecustomize.py` needs to know."""
        if self._config.origin is None:
            return {}
        program = checkout / (self._config.program or "")
        deleted = (
            f"{checkout}/{folder}{name}"
            for folder, names in self._start_modules.items()
            for name in sorted(names.difference(_files_in(f"{checkout}/{folder}")))
        )
        return {
            "GERMLINE_ORIGIN": os.path.realpath(self._config.origin),
            "GERMLINE_CHECKOUT": str(checkout),
            "GERMLINE_PROGRAM_DIR": str(program if program.is_dir() else program.parent),
            "GERMLINE_DELETED": "\n".join(deleted),
        }

    def _outside_files(self) -> list[Path]:
        """A script need not lie in the task folder, nor a command's program in the system's."""
        if script := self._config.script:
            folder = script.resolve().parent
            if Path.home().resolve().is_relative_to(folder):
                return [script, *helpers(script.resolve())]
            return [script] if folder.is_relative_to(self._task_dir) else [script, folder]
        assert self._config.command
        program = self._config.command[0].replace("{task_dir}", str(self._task_dir))
        if "{" in program or ("/" in program and not os.path.isabs(program)):
            return []  # It is the candidate's own.
        if found := shutil.which(program, path=self._env.get("PATH")):
            return [Path(found)]
        raise SetupError(f"evaluator.command starts with {program}, which is not a program")


def _files_in(folder: str) -> list[str]:
    """One listing costs far less than a look at each of thousands of modules."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [
            entry.name
            for entry in entries
            if (os.path.isfile(entry) if entry.is_symlink() else entry.is_file())
        ]
    return []
