"""Taking a task folder to a worker that shares no disk with the driver."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from germline.adapters.cluster.messages import ProgramRecipe, TaskCopy
from germline.adapters.evaluation import archives, results_folder
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.imports import helpers

MAX_BYTES = 64 << 20
LIMITS = f"{MAX_BYTES >> 20} MB and {results_folder.MAX_ENTRIES:,} files"


def make(evaluator: EvaluatorConfig, task_dir: Path, files: Sequence[str]) -> TaskCopy | None:
    """Nothing, if the task is too large to go through a scheduler."""
    paths = {f"task/{name}": task_dir / name for name in files}
    places = {str(task_dir): "task"}
    for index, script in enumerate(filter(None, [evaluator.script, *evaluator.auxiliary])):
        if not script.is_relative_to(task_dir):
            places[str(script)] = f"outside-{index}/{script.name}"
            beside = (path for path in helpers(script) if path.is_relative_to(script.parent))
            paths |= {f"outside-{index}/{path.relative_to(script.parent)}": path for path in beside}
    paths = {name: path for name, path in paths.items() if path.is_file()}
    if len(paths) > results_folder.MAX_ENTRIES:
        return None
    if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
        return None
    return TaskCopy(archives.pack_files(paths), places)


def install(copy: TaskCopy, recipe: ProgramRecipe, folder: Path) -> ProgramRecipe:
    """Write the files, and return the recipe with their new paths."""
    archives.unpack(copy.archive, folder)
    (folder / "task").mkdir(exist_ok=True)
    moves = {_quoted(old): _quoted(str(folder / new)) for old, new in copy.places.items()}
    paths = re.compile(f"(?<![\\w.-])(?:{'|'.join(map(re.escape, moves))})(?![\\w.-])")
    settings = recipe.model_dump(mode="json", include={"task_dir", "evaluator", "start_paths"})
    moved = json.loads(paths.sub(lambda match: moves[match[0]], json.dumps(settings)))
    moved["evaluator"]["python"] = recipe.evaluator["python"]  # Environments are never copied.
    return ProgramRecipe.model_validate(dict(recipe) | moved)


def _quoted(path: str) -> str:
    return json.dumps(path)[1:-1]
