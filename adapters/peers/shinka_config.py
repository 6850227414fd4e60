"""Translates the configuration of a ShinkaEvolve task: a YAML file, `run_evo.py`, or both."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from germline.adapters.documents import read_mapping
from germline.adapters.peers.shinka_script import SECTIONS, LaunchScript, PartialText
from germline.adapters.peers.translation import COMPUTED, PeerSettings, Translation

_AS_THEY_ARE = {
    "workers": ("max_evaluation_jobs", int),
    "concurrency": ("max_proposal_jobs", int),
    "budget.generations": ("evo_config.num_generations", int),
    "budget.dollars": ("evo_config.max_api_costs", float),
    "algorithm.islands": ("db_config.num_islands", int),
    "algorithm.archive_size": ("db_config.archive_size", int),
    "algorithm.migration_interval": ("db_config.migration_interval", int),
    "algorithm.migration_rate": ("db_config.migration_rate", float),
    "algorithm.feedback": ("evo_config.use_text_feedback", bool),
    "algorithm.lesson_interval": ("evo_config.meta_rec_interval", int),
}
_OPERATORS = {"diff": "diff", "full": "rewrite", "cross": "cross"}


def shinka_settings(folder: Path, config_file: Path | None) -> PeerSettings | None:
    launcher = folder / "run_evo.py"
    script = LaunchScript(launcher) if launcher.is_file() else None
    source = config_file or _find_yaml(folder, script.yaml_names if script else [])
    config = _with_long_names(read_mapping(source)) if source else {}
    if script is not None:
        _lay_over(config, script.config)
    if not any(section in config for section in SECTIONS):
        return None
    translation = Translation(config, source or launcher)
    translation.carry(_AS_THEY_ARE)
    _carry_task(translation, folder)
    _carry_job(translation)
    _carry_sampling(translation)
    _carry_search(translation)
    return translation.finish()


def _find_yaml(folder: Path, named: list[str]) -> Path | None:
    """The file that the script names, or else `shinka.yaml`, or else the first of their shape."""
    paths = [*(folder / name for name in named), folder / "shinka.yaml"]
    for path in [*paths, *sorted(folder.glob("*.y*ml"))]:
        if path.is_file() and re.search(rb"(?m)^\W{0,3}(evo|db_config|evo_config) *:", _head(path)):
            return path
    return None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 20)


def _with_long_names(config: dict[str, Any]) -> dict[str, Any]:
    """ShinkaEvolve's command line also takes `evo`, `db` and `job`."""
    long = {section.removesuffix("_config"): section for section in SECTIONS}
    return {long.get(key, key): value for key, value in config.items()}


def _lay_over(config: dict[str, Any], scripted: Mapping[str, Any]) -> None:
    """The script has the last word, but what it computes is as a rule the file's own value."""
    for key, value in scripted.items():
        if key in SECTIONS and isinstance(config.get(key), dict):
            _lay_over(config[key], value)
        elif value is not COMPUTED or key not in config:
            config[key] = value


def _carry_task(translation: Translation, folder: Path) -> None:
    key = "evo_config.task_sys_msg"
    if text := (translation.peek(key, str) or "").strip():
        # Most of the text is better than none, but the user should hear that some is missing.
        whole = not isinstance(translation.peek(key, Any), PartialText)
        translation.put("description", text, *([key] if whole else []))
    files = {
        "start": "evo_config.init_program_path",
        "evaluator.script": "job_config.eval_program_path",
    }
    for setting, key in files.items():
        if (name := translation.peek(key, str)) and (folder / name).is_file():
            translation.put(setting, str(folder / name), key)


def _carry_job(translation: Translation) -> None:
    key = "job_config.time"
    # YAML reads an unquoted 1:30:00 as that many seconds.
    if isinstance(time := translation.take(key, int | str), str):
        if not (match := re.fullmatch(r"(\d+):(\d+):(\d+)", time.strip())):
            raise translation.error(key, "expected hours:minutes:seconds")
        hours, minutes, seconds = map(int, match.groups())
        time = hours * 3600 + minutes * 60 + seconds
    translation.put("evaluator.timeout", time)

    key = "job_config.extra_cmd_args"
    given = translation.peek(key, dict[str, Any]) or {}
    if given and not any(each is COMPUTED or type(each) is PartialText for each in given.values()):
        translation.put("evaluator.args", {name: str(given[name]) for name in given}, key)


def _carry_sampling(translation: Translation) -> None:
    """ShinkaEvolve draws these from lists. Only a list of one value has a counterpart."""
    for setting, name, kind in [
        ("temperature", "temperatures", float | list[float]),
        ("max_tokens", "max_tokens", int | list[int]),
    ]:
        key = f"evo_config.llm_kwargs.{name}"
        given = translation.peek(key, kind)
        choices = set(given) if isinstance(given, list) else {given}
        if len(choices) == 1:
            translation.put(f"model_defaults.{setting}", choices.pop(), key)


def _carry_search(translation: Translation) -> None:
    key = "db_config.parent_selection_strategy"
    if (selection := translation.peek(key, str)) in ("weighted", "power_law"):
        translation.put("algorithm.selection", selection, key)
    shown = {"db_config.num_archive_inspirations": 1, "db_config.num_top_k_inspirations": 1}
    translation.total("algorithm.inspirations", shown)

    keys = ("evo_config.patch_types", "evo_config.patch_type_probs")
    types, weights = translation.peek(keys[0], list[str]), translation.peek(keys[1], list[float])
    if types is None and weights is None:
        return
    types = types or list(_OPERATORS)
    weights = weights or [1.0] * len(types)
    if len(types) != len(weights) or not set(types) <= set(_OPERATORS):
        raise translation.error(keys[0], f"expected one of {', '.join(_OPERATORS)} for each weight")
    operators = {_OPERATORS[name]: weight for name, weight in zip(types, weights, strict=True)}
    translation.operators(operators, *keys)
