"""From what the user names and types to one configuration."""

import inspect
import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from germline.adapters import plugins
from germline.adapters.agents.roles import with_roles_checked
from germline.adapters.config import Config, anchored, naming_mistakes
from germline.adapters.documents import read_mapping
from germline.adapters.layers import assigned, laid_over, merge, normalised, without
from germline.adapters.peers.settings import peer_settings
from germline.evolve.errors import SetupError
from germline.evolve.schema import suggest
from germline.store import Store

log = logging.getLogger("germline")

SETTINGS_FILES = ("germline.yaml", "germline.yml")
DEFAULT_GENERATIONS = {"with a model": 100, "without": 1000}


@dataclass(frozen=True)
class Overrides:
    """What the command line says. Its relative paths start from the present folder."""

    values: Mapping[str, Any] = field(default_factory=dict)
    """By dotted key, in order."""
    models: Sequence[str] = ()
    base_url: str | None = None


def task_settings(task: str | Path) -> dict[str, Any]:
    """The settings of a built-in task, a benchmark, a settings file or any task folder."""
    path, name = Path(os.path.abspath(Path(task).expanduser())), ""
    if Store.exists(path):
        raise SetupError(f"{task} is a run, not a task; carry on with `germline resume {task}`")
    if not path.exists():
        if (name := str(task).lower()) not in (known := plugins.installed("task")):
            return _benchmark_task(str(task), known)
        path = Path(plugins.load("task", name).__file__).parent
    folder = path if path.is_dir() else path.parent
    ours = next((folder / each for each in SETTINGS_FILES if (folder / each).is_file()), None)
    theirs = None
    if path.is_file() and path.name not in SETTINGS_FILES:
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            raise SetupError(f"{task} is not a settings file; name the task's folder instead")
        if not read_mapping(path).keys() & _PEER_SECTIONS:
            ours = path
        else:
            theirs = path
    own = normalised(read_mapping(ours)) if ours else {}
    settings: dict[str, Any] = {"task": name}
    if not own.keys() & {"task_dir", "benchmark"} and (peer := peer_settings(folder, theirs)):
        settings = merge(settings, peer.settings)
        if peer.unused:
            log.warning("Not used from %s: %s", peer.source, ", ".join(peer.unused))
    task_dir = os.path.abspath(folder / str(own.get("task_dir") or ""))
    return laid_over(settings, own) | {"task_dir": task_dir}


def _benchmark_task(name: str, tasks: list[str]) -> dict[str, Any]:
    """A benchmark's name, or `module:Class`, stands for the default agent on that benchmark."""
    if ":" in name:
        return {"task_dir": os.getcwd(), "benchmark": {"name": name}}
    if name.lower() not in (benchmarks := plugins.installed("benchmark")):
        hint = suggest(name, tasks + benchmarks)
        raise SetupError(f"{name} is no file, folder, built-in task or benchmark; {hint}")
    folder = Path(os.path.abspath(inspect.getfile(plugins.load("benchmark", name)))).parent
    return {"task": name.lower(), "task_dir": str(folder), "benchmark": {"name": name.lower()}}


_PEER_SECTIONS = {"llm", "database", "max_iterations", "prompt", "evo_config", "db_config"}


def saved_settings(run: Path, task: str | Path | None = None) -> dict[str, Any]:
    """The settings that a run last had, with the task's files where they are now."""
    with Store.open(run, read_only=True) as store:
        saved: dict[str, Any] | None = store.records.get("run", "config")
    if saved is None:
        raise SetupError(f"{run} is a store, but no run was started in it")
    if task := task or saved["task"]:
        saved = dict(_relocated(saved, saved["task_dir"], task_settings(task)["task_dir"]))
    if not Path(saved["task_dir"]).is_dir():
        raise SetupError(f"the task is no longer at {saved['task_dir']}; say where with --task")
    return saved


def configure(settings: Mapping[str, Any], overrides: Overrides) -> Config:
    settings = dict(settings)
    if overrides.models:
        known = {model.get("name"): model for model in settings.get("models", ())}
        settings["models"] = [known.get(name, {"name": name}) for name in overrides.models]
    if overrides.base_url:
        settings = merge(settings, {"model_defaults": {"base_url": overrides.base_url}})
        settings["models"] = [without(model, "base_url") for model in settings.get("models", ())]
    for key, value in overrides.values.items():
        settings = assigned(settings, key, value)
    evaluator = settings.get("evaluator")
    python = evaluator.get("python") if isinstance(evaluator, Mapping) else None
    if python and os.sep not in str(python):
        settings = merge(settings, {"evaluator": {"python": shutil.which(str(python)) or python}})
    with naming_mistakes():
        config = Config.model_validate(settings)
    if overrides.base_url and not (config.models or config.target or config.worker):
        raise SetupError("--base-url needs a --model to ask for there")

    def folder_for(key: str) -> Path:
        typed = any(f"{key}.".startswith(f"{each}.") for each in _leaves(overrides.values))
        return Path.cwd() if typed else config.task_dir

    return _with_a_limit(with_roles_checked(anchored(config, folder_for), folder_for))


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def _with_a_limit(config: Config) -> Config:
    has_model = config.models or config.worker or config.target
    may_never_bind = {"target_score"} if has_model else {"target_score", "dollars", "calls"}
    if config.budget.model_dump(exclude=may_never_bind, exclude_none=True):
        return config
    generations = DEFAULT_GENERATIONS["with a model" if has_model else "without"]
    budget = config.budget.model_copy(update={"generations": generations})
    return config.model_copy(update={"budget": budget})


def _relocated(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _relocated(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_relocated(item, old, new) for item in value]
    if isinstance(value, str) and f"{value}/".startswith(f"{old}/"):
        return new + value.removeprefix(old)
    if isinstance(value, str) and os.path.isabs(value) and not os.path.exists(value):
        beside = os.path.normpath(os.path.join(new, os.path.relpath(value, old)))
        return beside if os.path.exists(beside) else value  # It may have moved with the task.
    return value
