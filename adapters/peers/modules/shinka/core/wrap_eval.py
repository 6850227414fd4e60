"""Call a candidate several times, check and add up what it returns, and write the result files."""

from __future__ import annotations

import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from numbers import Real
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .result_files import save_extra_data, save_json_results

if TYPE_CHECKING:
    from ..utils.eval_stop import EarlyStopMethod, Watch

_PROGRAM = "program"


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    plotting_fn: Callable[[Any], list[Any]] | None = None,
    default_metrics_on_error: dict[str, Any] | None = None,
    early_stop_method: str | EarlyStopMethod | None = None,
    early_stop_threshold: float | None = None,
    early_stop_score_fn: Callable[[Any], float] | None = None,
    early_stop_kwargs: dict[str, Any] | None = None,
    run_workers: int = 1,
    max_workers_cap: int | None = None,
    verbose: bool | None = None,
) -> tuple[dict[str, Any], bool, str | None]:
    """Return the metrics, whether the candidate is correct, and the first error."""
    workers = _count_workers(run_workers, max_workers_cap, num_runs)
    watch: Watch | None = None
    if early_stop_method is not None:
        if workers > 1:
            raise ValueError("early stopping needs sequential runs: set run_workers=1")
        if early_stop_threshold is None:
            raise ValueError("early_stop_method needs an early_stop_threshold")
        from ..utils import eval_stop

        if isinstance(early_stop_method, str):
            parameters = early_stop_kwargs or {}
            early_stop_method = eval_stop.create_early_stop_method(early_stop_method, **parameters)
        watch = eval_stop.Watch(early_stop_method, early_stop_threshold)

    keywords = map(get_experiment_kwargs or (lambda index: {"seed": index + 1}), range(num_runs))
    results: list[Any] = []
    seconds: list[float] = []
    rejections: list[str | None] = []
    try:
        for result, elapsed in _runs(program_path, experiment_fn_name, keywords, workers):
            results.append(result)
            seconds.append(elapsed)
            if verbose:
                print(f"Run {len(results)} of {num_runs} took {elapsed:.2f} s")
            if validate_fn is not None:
                valid, reason = validate_fn(result)
                if not valid:
                    rejections.append(reason)
            if watch is not None and watch.add(_score_of(result, early_stop_score_fn)):
                break
        metrics = (aggregate_metrics_fn or _describe)(results)
        metrics.update(_timings(seconds))
        reasons = list(dict.fromkeys(filter(None, rejections)))
        if validate_fn is not None:
            metrics.update(_validity(len(results) - len(rejections), len(rejections), reasons))
        if watch is not None:
            metrics["early_stop"] = watch.report(len(results), num_runs)
        error = _score_error(metrics)
        if rejections:
            error = f"Validation failed: {reasons[0] if reasons else 'no reason given'}"
    except Exception as failure:
        traceback.print_exc()
        error = str(failure) or type(failure).__name__
        metrics = {"combined_score": 0.0, "num_successful_runs": 0, **_timings([])}
        metrics.update(_validity(0, 0, []))
        metrics.update(default_metrics_on_error or {})

    if "extra_data" in metrics:
        save_extra_data(results_dir, metrics.pop("extra_data"), plotting_fn)
    save_json_results(results_dir, metrics, error is None, error, verbose=bool(verbose))
    return metrics, error is None, error


def load_program(program_path: str) -> ModuleType:
    """Import a candidate from its source, since a cached compilation may be another candidate's."""
    path = os.path.abspath(program_path)
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    # Dataclasses and pickle look the module up by name.
    module = sys.modules[_PROGRAM] = ModuleType(_PROGRAM)
    module.__file__, module.__spec__ = path, ModuleSpec(_PROGRAM, SourceFileLoader(_PROGRAM, path))
    exec(code, module.__dict__)
    return module


def _count_workers(wanted: int, cap: int | None, runs: int) -> int:
    if wanted < 1 or (cap is not None and cap < 1):
        raise ValueError("run_workers and max_workers_cap must be at least 1")
    return min(wanted, cap or wanted, runs)


def _runs(
    path: str, name: str, keywords: Iterator[dict[str, Any]], workers: int
) -> Iterator[tuple[Any, float]]:
    """Each run's result and duration, in order. Sequential runs start only when asked for."""
    function = _load_function(path, name)
    if workers <= 1:
        return map(partial(_timed, function), keywords)
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(workers) as pool:
        return iter(list(pool.map(partial(_run_afresh, path, name), keywords)))


def _load_function(path: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(load_program(path), name, None)
    if function is None:
        raise AttributeError(f"{os.path.basename(path)} does not define {name!r}")
    return function


def _run_afresh(path: str, name: str, keywords: dict[str, Any]) -> tuple[Any, float]:
    """Import the candidate again, so that a result does not depend on which worker made it."""
    return _timed(_load_function(path, name), keywords)


def _timed(function: Callable[..., Any], keywords: dict[str, Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function(**keywords)
    return result, time.perf_counter() - start


def _score_of(result: Any, score_fn: Callable[[Any], float] | None) -> float | None:
    """The figure that early stopping watches, if this run has one."""
    if score_fn is not None:
        try:
            return float(score_fn(result))
        except Exception:  # Early stopping only saves time, so it must not decide the outcome.
            traceback.print_exc()
            return None
    score = result.get("score") if isinstance(result, dict) else result
    return float(score) if isinstance(score, Real) else None


def _describe(results: list[Any]) -> dict[str, Any]:
    return {
        "num_successful_runs": len(results),
        "first_run_result_type": str(type(results[0])) if results else "N/A",
        "raw_results_preview": str(results[:2]) if results else "N/A",
    }


def _timings(seconds: list[float]) -> dict[str, float]:
    count = len(seconds) or 1
    mean = sum(seconds) / count
    variance = sum((each - mean) ** 2 for each in seconds) / count
    return {"execution_time_mean": mean, "execution_time_std": math.sqrt(variance)}


def _validity(valid: int, invalid: int, reasons: list[str]) -> dict[str, Any]:
    return {"num_valid_runs": valid, "num_invalid_runs": invalid, "all_validation_errors": reasons}


def _score_error(metrics: dict[str, Any]) -> str | None:
    score = metrics.get("combined_score", 0.0)
    try:
        return None if math.isfinite(score) else f"combined_score is not finite: {score}"
    except TypeError:
        return f"combined_score is not a number: {score!r}"
