"""Telling a task's own files from what merely lies in its folder."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from germline.adapters.sandbox import survey

_INCIDENTAL = re.compile(
    r"\.(DS_Store|gitignore|gitattributes|github|idea|vscode|cache|ipynb_checkpoints|coverage)"
    r"|.*(\.(pyc|log|swp|swo|egg-info)|~)|nohup\.out|slurm-.*\.out|job_log\.(out|err)"
    r"|openevolve_output"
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
            if not (os.path.isdir(real) if entry.is_symlink() else entry.is_dir()):
                yield prefix + entry.name
            elif real not in seen and not Path(root).is_relative_to(real):
                seen.add(real)
                pending.append((real, f"{prefix}{entry.name}/"))


def _holds_no_task(path: str, names: set[str]) -> bool:
    """A run of ours or of ShinkaEvolve's, an environment, or one evaluation's results."""
    return (
        survey.is_run(path, names)
        or survey.is_environment(names)
        or bool(names & {"programs.sqlite", "CACHEDIR.TAG"})
        or {"metrics.json", "correct.json"} <= names
    )
