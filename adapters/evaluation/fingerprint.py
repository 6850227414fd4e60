"""A digest of all that decides an outcome on the evaluator's side, wherever the task lies."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import xxhash

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.imports import helpers
from germline.adapters.sandbox import survey

DATA_FILES, DATA_BYTES = 2000, 256 * 2**20
"""How much data is read. Any further file counts by its name and size."""
_SOURCE = re.compile(
    r".*\.(py|pyx|sh|bash|c|cc|cpp|cu|cuh|h|hpp|rs|go|jl|r|js|mjs|ts|java|f90|swift|lean|wl|s?v)"
    r"|makefile",
    re.IGNORECASE,
)
_INCIDENTAL = re.compile(
    r"\.(DS_Store|gitignore|gitattributes|github|idea|vscode|cache|ipynb_checkpoints|coverage)"
    r"|.*(\.(pyc|log|swp|swo|egg-info)|~)|nohup\.out|slurm-.*\.out|job_log\.(out|err)"
    r"|openevolve_output"
)
_STEERING = re.compile(
    r"(germline|config|shinka|components)[\w.-]*\.ya?ml|run_evo\w*\.py|(readme|licen[sc]e)\b.*",
    re.IGNORECASE,
)


def task_files(folder: Path, skip: Collection[Path]) -> Iterator[str]:
    """Paths relative to the folder, shallowest first, without runs, caches or credentials."""
    skipped = {os.path.realpath(path) for path in skip}
    root = os.path.realpath(folder)
    pending, seen = [(root, "")], {root}
    for path, prefix in pending:
        entries = sorted(survey.listing(path), key=lambda entry: entry.name)
        names = {entry.name for entry in entries}
        if prefix and _holds_no_task(path, names):
            continue
        for entry in entries:
            if survey.is_private(entry.name) or survey.is_cache(entry):
                continue
            real = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            if real in skipped or _INCIDENTAL.fullmatch(entry.name):
                continue
            if not entry.is_dir():
                yield prefix + entry.name
            elif real not in seen and not root.startswith(real):
                seen.add(real)
                pending.append((real, f"{prefix}{entry.name}/"))


def fingerprint(
    evaluator: EvaluatorConfig, task_dir: Path, files: Sequence[str], start_paths: Sequence[Path]
) -> str:
    """`files` are the task's, from `task_files`."""
    words = [*(evaluator.command or ()), *map(str, evaluator.args.values())]
    named = {task_dir / word.replace("{task_dir}", str(task_dir)) for word in words if "/" in word}
    core = helpers(evaluator.script) if evaluator.script else set()
    core |= {path for path in named if path.is_relative_to(task_dir) and os.path.isfile(path)}
    sources = {_label(path, task_dir): _content(path) for path in core}
    mentions = b"".join(sources.values()) + os.fsencode(" ".join(words))
    starting = tuple(f"{_label(path, task_dir)}/" for path in start_paths if path != task_dir)

    digests = {name: xxhash.xxh3_128_hexdigest(content) for name, content in sources.items()}
    files_left, bytes_left = DATA_FILES, DATA_BYTES
    for name in files:
        base, path = name.rpartition("/")[2], f"{task_dir}/{name}"
        if name in digests or task_dir in start_paths or f"{name}/".startswith(starting):
            continue
        if _STEERING.fullmatch(name) and os.fsencode(base) not in mentions:
            continue
        size = os.path.getsize(path) if os.path.isfile(path) else 0
        if size and not _SOURCE.fullmatch(base) and files_left and size <= bytes_left:
            files_left, bytes_left = files_left - 1, bytes_left - size
        elif not size or not _SOURCE.fullmatch(base):
            digests[name] = str(size)
            continue
        digests[name] = _digest(path)

    settings = evaluator.model_dump(
        mode="json", include={"command", "format", "args", "program", "version", "options"}
    )
    settings["script"] = evaluator.script and _label(evaluator.script, task_dir)
    text = json.dumps(settings, sort_keys=True).replace(
        json.dumps(str(task_dir))[1:-1], "{task_dir}"
    )
    return xxhash.xxh3_128_hexdigest((text + json.dumps(digests, sort_keys=True)).encode())


def _holds_no_task(path: str, names: set[str]) -> bool:
    """A run of ours or of ShinkaEvolve's, an environment, or one evaluation's results."""
    return (
        survey.is_run(path, names)
        or survey.is_environment(names)
        or bool(names & {"programs.sqlite", "CACHEDIR.TAG"})
        or {"metrics.json", "correct.json"} <= names
    )


def _label(path: Path, task_dir: Path) -> str:
    return str(path.relative_to(task_dir)) if path.is_relative_to(task_dir) else f"../{path.name}"


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _digest(path: str) -> str:
    digest = xxhash.xxh3_128()
    try:
        with open(path, "rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except PermissionError:
        pass  # The evaluator cannot read it either.
    return digest.hexdigest()
