"""Reading what an evaluator left. None of it is trusted, and none of it makes an exception."""

import json
import math
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from germline.evolve.results import Trajectory

MAX_JSON_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_MESSAGE_CHARS = 4000
_RESERVED = ("combined_score", "public", "private", "text_feedback", "per_task")


class Unusable(Exception):
    """The results are not there, or are not what the contract asks for."""


def read_outcome(results_dir: Path, seconds: float = 0.0) -> Trajectory:
    verdict, metrics = (
        read_document(results_dir, "correct.json"),
        read_document(results_dir, "metrics.json"),
    )
    if metrics is None and (verdict is None or verdict.get("correct") is True):
        raise Unusable("the evaluator wrote no metrics.json")
    metrics = metrics or {}
    error = _objection(verdict, metrics)
    extra = {name: value for name, value in metrics.items() if name not in _RESERVED}
    return Trajectory(
        status="incorrect" if error else "ok",
        score=None if error else _number(metrics["combined_score"]),
        metrics=extra | read_section(metrics, "public"),
        private_metrics=read_section(metrics, "private"),
        task_scores=_task_scores(metrics, strict=not error),
        feedback=_text(metrics.get("text_feedback")),
        seconds=seconds,
        error_message=error and shorten(error),
    )


def read_finished(results_dir: Path) -> Trajectory | None:
    """The outcome, if the evaluator got as far as writing both of its files whole."""
    if all(os.path.lexists(results_dir / name) for name in ("correct.json", "metrics.json")):
        try:
            return read_outcome(results_dir)
        except Unusable:
            pass
    return None


def shorten(message: str) -> str:
    half = MAX_MESSAGE_CHARS // 2
    return message if len(message) <= 2 * half else f"{message[:half]}\n[...]\n{message[-half:]}"


def _objection(verdict: Mapping[str, Any] | None, metrics: Mapping[str, Any]) -> str | None:
    """Why the program has no score."""
    if verdict is None:
        return "the evaluator wrote no correct.json"
    correct = verdict.get("correct")
    if correct not in (True, False):
        raise Unusable(f"`correct` in correct.json must be true or false, not {correct!r:.100}")
    if not correct:
        return _text(verdict.get("error")) or "the evaluator marked the program as incorrect"
    if "combined_score" not in metrics:
        return "metrics.json has no combined_score"
    if _number(metrics["combined_score"]) is None:
        return f"combined_score is not a finite number: {metrics['combined_score']!r:.100}"
    return None


def _task_scores(metrics: Mapping[str, Any], *, strict: bool) -> dict[str, float]:
    scores = {task: _number(value) for task, value in read_section(metrics, "per_task").items()}
    for task, score in scores.items():
        if score is None and strict:
            raise Unusable(f"per_task[{task!r:.100}] in metrics.json is not a finite number")
    return {task: score for task, score in scores.items() if score is not None}


def read_section(metrics: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = metrics.get(name) or {}
    if not isinstance(section, dict):
        raise Unusable(f"`{name}` in metrics.json must be an object, not {section!r:.100}")
    return section


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None


def _text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def read_document(results_dir: Path, name: str) -> dict[str, Any] | None:
    try:
        fd = os.open(f"{results_dir}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unusable(f"{name} cannot be read: {error.strerror}") from None
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise Unusable(f"{name} is not a regular file")
        if status.st_size > MAX_JSON_BYTES:
            raise Unusable(f"{name} is larger than {MAX_JSON_BYTES // 2**20} MB")
        document = _portable(json.loads(os.read(fd, status.st_size)), MAX_DEPTH)
    except RecursionError:
        raise Unusable(f"{name} is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise Unusable(f"{name} is not valid JSON: {error}") from None
    finally:
        os.close(fd)
    if not isinstance(document, dict):
        raise Unusable(f"{name} must hold an object, not {document!r:.100}")
    return document


def _portable(value: Any, depth: int) -> Any:
    """The same in strict JSON: numbers that it cannot carry become text, lone surrogates `?`."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else _portable(float(str(value)), depth)
    if value is None:
        return None
    if depth == 0:
        raise RecursionError
    if isinstance(value, list):
        return [_portable(item, depth - 1) for item in value]
    return {_portable(key, depth): _portable(item, depth - 1) for key, item in value.items()}
