"""Recognises an OpenEvolve task folder and translates its configuration."""

import re
from pathlib import Path

from pydantic import JsonValue

from germline.adapters.documents import read_mapping
from germline.adapters.peers.translation import PeerSettings, Translation

# In order of preference.
_EVALUATORS = ("evaluator.py", "evaluator_*.py", "evaluate.py", "eval.py")
_STARTS = ("initial_program.*", "init_program.*", "initial.*", "initial_*.*")
_CONFIGS = ("config.y*ml", "config[_-]*.y*ml")

_LARGEST_ISLAND = 1000
_AS_THEY_ARE = {
    "seed": ("random_seed", int),
    "workers": ("evaluator.parallel_evaluations", int),
    "concurrency": ("evaluator.parallel_evaluations", int),
    "budget.generations": ("max_iterations", int),
    "evaluator.options.cascade_evaluation": ("evaluator.cascade_evaluation", bool),
    "evaluator.options.cascade_thresholds": ("evaluator.cascade_thresholds", list[float]),
    "evaluator.options.evaluator_args": ("evaluator.evaluator_args", dict[str, JsonValue]),
    "evaluator.options.feature_dimensions": ("database.feature_dimensions", list[str]),
    "model_defaults.temperature": ("llm.temperature", float),
    "model_defaults.top_p": ("llm.top_p", float),
    "model_defaults.max_tokens": ("llm.max_tokens", int),
    "model_defaults.timeout": ("llm.timeout", float),
    "model_defaults.retries": ("llm.retries", int),
    "algorithm.islands": ("database.num_islands", int),
    "algorithm.archive_size": ("database.archive_size", int),
    "algorithm.migration_rate": ("database.migration_rate", float),
    "algorithm.features": ("database.feature_dimensions", list[str]),
    "algorithm.feedback": ("prompt.include_artifacts", bool),
}


def openevolve_settings(folder: Path, config_file: Path | None) -> PeerSettings | None:
    evaluator = next(filter(_is_evaluator, _files(folder, _EVALUATORS)), None)
    if evaluator is None:
        return None
    starts = [path for path in _files(folder, _STARTS) if not _is_aside(path)]
    source = config_file or next(iter(_files(folder, _CONFIGS)), None)
    if not _is_task(evaluator, starts, source):
        return None
    translation = Translation(read_mapping(source) if source else {}, source)
    translation.put("evaluator.script", str(evaluator))
    translation.put("evaluator.format", "openevolve")
    translation.put("start", _choose_start(starts, translation))
    translation.carry(_AS_THEY_ARE)
    _carry_description(translation)
    _carry_timeout(translation, evaluator)
    _carry_search(translation)
    return translation.finish()


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    found = (sorted(folder.glob(pattern), key=lambda path: path.stem) for pattern in patterns)
    return list(dict.fromkeys(path for paths in found for path in paths if path.is_file()))


def _is_evaluator(script: Path) -> bool:
    """Whether it offers `evaluate`, and is not a script that answers to Germline's own flags."""
    code = script.read_bytes()
    offered = rb"(?m)^(\xef\xbb\xbf)?((async +)?def +evaluate\b|evaluate *[=:]|from .*\bevaluate\b)"
    return re.search(offered, code) is not None and b"--results_dir" not in code


def _is_aside(path: Path) -> bool:
    """Backups and settings lie beside the starting program under names like its own."""
    backup = len(path.suffixes) > 1 or path.suffix.endswith("~") or path.suffix in (".bak", ".pyc")
    return backup or path.stem.endswith("_dataset")


def _is_task(evaluator: Path, starts: list[Path], source: Path | None) -> bool:
    """`initial.<ext>` with `evaluate.py` is ShinkaEvolve's layout, whatever helpers lie beside."""
    if starts and starts[0].stem == "initial":
        return not evaluator.with_name("evaluate.py").exists()
    return bool(starts) or (source is not None and evaluator.name == "evaluator.py")


def _choose_start(starts: list[Path], translation: Translation) -> str | None:
    """The first by name; among several suffixes, the configured one, and otherwise Python."""
    if not starts:
        return None
    rivals = {path.suffix: path for path in starts if path.stem == starts[0].stem}
    suffix = translation.peek("file_suffix", str)
    start = rivals.get(suffix) or rivals.get(".py") or starts[0]
    if start.suffix == suffix:
        translation.take("file_suffix", str)
    return str(start)


def _carry_description(translation: Translation) -> None:
    # Some of OpenEvolve's own examples put the task under `llm`.
    for key in ("prompt.system_message", "llm.system_message"):
        text = (translation.peek(key, str) or "").strip()
        # A single word names one of OpenEvolve's prompt templates.
        if text and not text.isidentifier():
            translation.put("description", text, key)
            return


def _carry_timeout(translation: Translation, evaluator: Path) -> None:
    """OpenEvolve gives each stage the whole timeout, and Germline has one for all of them."""
    if (seconds := translation.take("evaluator.timeout", float)) is None:
        return
    stages = set(re.findall(rb"(?m)^(?:def +)?evaluate_stage([123])\b", evaluator.read_bytes()))
    cascade = translation.peek("evaluator.cascade_evaluation", bool) is not False
    translation.put("evaluator.timeout", seconds * (len(stages) if cascade and stages else 1))


def _carry_search(translation: Translation) -> None:
    islands = translation.peek("database.num_islands", int) or 5
    if (population := translation.take("database.population_size", int)) is not None:
        translation.put("algorithm.islands", islands)
        translation.put("algorithm.island_size", min(-(-population // islands), _LARGEST_ISLAND))
    # OpenEvolve counts one island's candidates between migrations, and Germline all of them.
    if (interval := translation.take("database.migration_interval", int)) is not None:
        translation.put("algorithm.migration_interval", interval * islands)
    if isinstance(bins := translation.peek("database.feature_bins", int | dict[str, int]), int):
        translation.put("algorithm.feature_bins", bins, "database.feature_bins")
    shown = {"prompt.num_top_programs": 3, "prompt.num_diverse_programs": 2}
    translation.total("algorithm.inspirations", shown)
    # Diffs are also Germline's main operator, so only a choice against them changes the mix.
    if translation.take("diff_based_evolution", bool) is False:
        translation.operators({"rewrite": 1.0})
    elif share := translation.take("full_rewrite_probability", float):
        translation.operators({"diff": 1 - share, "rewrite": share})
