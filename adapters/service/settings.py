"""How the service is set up."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from germline.adapters import programs, tasks
from germline.adapters.config import Config, naming_mistakes
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.layers import assigned
from germline.evolve.errors import SetupError
from germline.evolve.schema import Settings
from germline.store import Store


class Limits(Settings):
    queue: PositiveInt = 1000
    """Jobs that may wait. Any more get status 429."""
    request_mb: PositiveFloat = 64
    """A larger request gets status 413."""
    archives_mb: PositiveFloat = 4096
    """The disk that large results may take. The oldest go first."""


class AnalysisSettings(Settings):
    every: PositiveInt = 25
    """Candidates from one analysis to the next."""
    plateau: PositiveInt = 10
    """Candidates in a row without a new best score, which bring an analysis forward, once."""
    calls: NonNegativeInt = 50
    """Model calls, over the life of the service's folder."""
    dollars: PositiveFloat | None = None
    evaluators: NonNegativeInt = 4
    """Auxiliary evaluators that the agent may keep for one run."""
    timeout: PositiveFloat = 60
    """Seconds that each of them may take."""


class ServiceSettings(Settings):
    limits: Limits = Field(default_factory=Limits)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)


@dataclass(frozen=True)
class Primary:
    """An evaluator, set up as `germline run` would set it up in its task folder."""

    module: str
    function: str
    config: Config
    start_paths: Sequence[Path]


def configure(
    evaluators: Sequence[str], task: str | None, overrides: tasks.Overrides
) -> tuple[list[Primary], ServiceSettings]:
    """`evaluators` are given as `SCRIPT` or `SCRIPT:FUNCTION`."""
    if not evaluators and task is None:
        raise SetupError("say what to evaluate with: --primary-evaluator evaluate.py, or --task")
    own: dict[str, object] = {}
    values = {}
    for key, value in overrides.values.items():
        if key.partition(".")[0] in ServiceSettings.model_fields:
            own = assigned(own, key, value)
        else:
            values[key] = value
    with naming_mistakes():
        settings = ServiceSettings.model_validate(own)
    overrides = replace(overrides, values=values)
    primaries = [_primary(each, task, overrides) for each in evaluators or [""]]
    if len({(each.module, each.function) for each in primaries}) < len(primaries):
        raise SetupError("two primary evaluators have the same name, so a run could not choose")
    return primaries, settings


def _primary(named: str, task: str | None, overrides: tasks.Overrides) -> Primary:
    path, _, function = (named, "", "") if Path(named).is_file() else named.partition(":")
    script = Path(path).expanduser().absolute()
    if named and not script.is_file():
        raise SetupError(f"--primary-evaluator names {path}, which is not a file")
    settings = tasks.task_settings(task or script.parent) | {"use_eval_service": False}
    if not overrides.models:  # The task's own are for its runs: analysis spends only when asked.
        settings = settings | {"models": []}
    if named:
        called = function or _function_for(script, settings)
        chosen = {"script": str(script), "command": None, "function": called}
        settings = assigned(settings, "evaluator", chosen)
    config = programs.with_conventions(_with_any_start(tasks.configure(settings, overrides)))
    program, start_paths = _start(config)
    evaluator = config.evaluator.model_copy(update={"program": program})
    return Primary(
        evaluator.script.stem if evaluator.script else "command",
        evaluator.function or "main",
        config.model_copy(update={"evaluator": evaluator}),
        start_paths,
    )


def _function_for(script: Path, settings: Mapping[str, Any]) -> str | None:
    """The task's `evaluator.function`, if this is the script that it belongs to."""
    with naming_mistakes("evaluator"):
        evaluator = EvaluatorConfig.model_validate(settings.get("evaluator") or {})
    own = Path(settings["task_dir"], evaluator.script or "evaluate.py")
    return evaluator.function if own.resolve() == script.resolve() else None


def _with_any_start(config: Config) -> Config:
    """The service needs no starting program. Without one, it expects `initial.py`'s `main.py`."""
    folder = config.task_dir
    has_start = config.start or config.components or (folder / programs.RULES_FILE).is_file()
    if has_start or any(path.stem.lower() == "initial" for path in folder.iterdir()):
        return config
    return config.model_copy(update={"start": folder / "initial.py"})


def _start(config: Config) -> tuple[str | None, list[Path]]:
    """The entry point, and the files that are no part of the evaluator, as a run finds them."""
    if config.start is None or not config.start.exists():
        return config.evaluator.program or "main.py", []
    with tempfile.TemporaryDirectory() as scratch, Store.init(scratch) as store:
        start = programs.plant(store, config)
        return programs.entry_point(start, config), programs.originals(start, config)
