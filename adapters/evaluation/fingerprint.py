"""A digest of all that decides an outcome on the evaluator's side, wherever the task lies."""

import json
import os
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import xxhash

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.imports import helpers

DATA_FILES, DATA_BYTES = 2000, 256 * 2**20
"""How much data is read. Any further file counts by its name and size."""
_SOURCE = re.compile(
    r".*\.(py|pyx|sh|bash|c|cc|cpp|cu|cuh|h|hpp|rs|go|jl|r|js|mjs|ts|java|f90|swift|lean|wl|s?v)"
    r"|makefile",
    re.IGNORECASE,
)
_STEERING = re.compile(
    r"(germline|config|shinka|components)[\w.-]*\.ya?ml|run_evo\w*\.py|(readme|licen[sc]e)\b.*",
    re.IGNORECASE,
)


def fingerprint(
    evaluator: EvaluatorConfig, task_dir: Path, files: Sequence[str], start_paths: Sequence[Path]
) -> str:
    """`files` are the task's, from `task_files`."""
    words = [*(evaluator.command or ()), *map(str, evaluator.args.values())]
    named = {task_dir / word.replace("{task_dir}", str(task_dir)) for word in words if "/" in word}
    core = scripts_and_helpers(evaluator)
    core |= {path for path in named if path.is_relative_to(task_dir) and os.path.isfile(path)}
    sources = {_label(path, task_dir): _content(path) for path in core}
    mentions = b"".join(sources.values()) + os.fsencode(" ".join(words))
    starting = {_label(path, task_dir) for path in start_paths}

    digests = {name: xxhash.xxh3_128_hexdigest(content) for name, content in sources.items()}
    files_left, bytes_left = DATA_FILES, DATA_BYTES
    for name in files:
        base, path = name.rpartition("/")[2], f"{task_dir}/{name}"
        if name in digests or not starting.isdisjoint(
            [".", *accumulate(name.split("/"), os.path.join)]
        ):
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
        mode="json",
        include={"command", "function", "format", "args", "program", "version", "options"},
    )
    settings["script"] = evaluator.script and _label(evaluator.script, task_dir)
    settings["auxiliary"] = [_label(script, task_dir) for script in evaluator.auxiliary]
    text = json.dumps(settings, sort_keys=True).replace(
        json.dumps(str(task_dir))[1:-1], "{task_dir}"
    )
    return xxhash.xxh3_128_hexdigest((text + json.dumps(digests, sort_keys=True)).encode())


def scripts_and_helpers(evaluator: EvaluatorConfig) -> set[Path]:
    scripts = filter(None, [evaluator.script, *evaluator.auxiliary])
    return {path for script in scripts for path in helpers(script)}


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
