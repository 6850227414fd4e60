"""Auxiliary evaluators, which add metrics to an outcome and can change nothing else of it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from germline.adapters.evaluation import results_folder
from germline.adapters.evaluation.outcome import (
    MAX_JSON_BYTES,
    Unusable,
    read_document,
    read_section,
    shorten,
)
from germline.adapters.sandbox.command import Command
from germline.adapters.sandbox.sandbox import Sandbox
from germline.evolve.results import Trajectory
from germline.evolve.schema import freeze
from germline.store import folders

MAX_BYTES = 64 << 10
"""Of one evaluator's metrics."""


@dataclass(frozen=True)
class Reading:
    """What one auxiliary evaluator found. Each metric's name starts with `<name>.`."""

    name: str
    public: dict[str, Any] = field(default_factory=dict)
    private: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


async def take_reading(
    sandbox: Sandbox,
    name: str,
    script: Path,
    program: Path,
    command: Command,
    scratch: Path,
    redact: Callable[[bytes], bytes] = bytes,
) -> Reading:
    """Run a script where and as `command` says, with `scratch` as its results folder."""
    results_folder.make_empty(scratch)
    argv = [str(script), "--program_path", str(program), "--results_dir", str(scratch)]
    try:
        completed = await sandbox.run(
            replace(command, argv=argv, write=[*command.write, scratch], python=True)
        )
        try:
            if completed.stopped or completed.returncode:
                raise Unusable(f"it {completed.stopped or f'ended with {completed.returncode}'}")
            return _read(name, scratch)
        except Unusable as fault:
            tail = redact(completed.stderr)[-2000:].decode(errors="replace")
            return Reading(name, error=shorten(f"{fault}\n{tail}".strip()))
    finally:
        folders.remove(scratch)


def merge(outcome: Trajectory, readings: Sequence[Reading], results_dir: Path) -> Trajectory:
    """Add readings to an outcome, and to its `metrics.json`. The primary's names prevail."""
    public = {key: value for each in readings for key, value in each.public.items()}
    private = {key: value for each in readings for key, value in each.private.items()}
    private |= {f"{each.name}.error": each.error for each in readings if each.error}
    public = {key: value for key, value in public.items() if key not in outcome.metrics}
    private = {key: value for key, value in private.items() if key not in outcome.private_metrics}
    if document := read_document(results_dir, "metrics.json"):
        for section, added in (("public", public), ("private", private)):
            if added:
                document[section] = read_section(document, section) | added
        if len(text := json.dumps(document, indent=2).encode()) <= MAX_JSON_BYTES:
            results_folder.write(results_dir, "metrics.json", text)
    return outcome.model_copy(
        update={
            "metrics": freeze({**outcome.metrics, **public}),
            "private_metrics": freeze({**outcome.private_metrics, **private}),
        }
    )


def _read(name: str, folder: Path) -> Reading:
    document = read_document(folder, "metrics.json") if not folder.is_symlink() else None
    if document is None:
        raise Unusable("it wrote no metrics.json")
    if len(json.dumps(document)) > MAX_BYTES:
        raise Unusable(f"its metrics.json is larger than {MAX_BYTES >> 10} KB")
    loose = {key: value for key, value in document.items() if key not in ("public", "private")}
    public, private = loose | read_section(document, "public"), read_section(document, "private")
    return Reading(name, _named(name, public), _named(name, private))


def _named(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    return {f"{name}.{key}": value for key, value in metrics.items()}
