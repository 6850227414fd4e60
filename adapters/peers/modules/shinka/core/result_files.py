"""The files that a ShinkaEvolve evaluation leaves in its results folder."""

from __future__ import annotations

import json
import os
import pickle
import traceback
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any


def save_json_results(
    results_dir: str,
    metrics: dict[str, Any],
    correct: bool,
    error: str | None = None,
    verbose: bool = True,
) -> None:
    """Write `metrics.json`, then `correct.json`, which marks the evaluation as finished."""
    os.makedirs(results_dir, exist_ok=True)
    documents = {"metrics.json": metrics, "correct.json": {"correct": correct, "error": error}}
    for name, document in documents.items():
        text = json.dumps(_plain(document))
        with open(os.path.join(results_dir, name), "w") as file:
            file.write(text)
    if verbose:
        print(f"Results are in {results_dir}")


def save_extra_data(
    results_dir: str, data: Any, plotting_fn: Callable[[Any], list[Any]] | None
) -> None:
    """Write `extra.pkl` and the plots. They only illustrate, so a failure is just logged."""
    os.makedirs(results_dir, exist_ok=True)
    try:
        pickled = pickle.dumps(data)
        with open(os.path.join(results_dir, "extra.pkl"), "wb") as file:
            file.write(pickled)
        if plotting_fn is not None:
            _save_plots(os.path.join(results_dir, "plots"), plotting_fn(data))
    except Exception:
        traceback.print_exc()


def _save_plots(folder: str, plots: list[Any]) -> None:
    """Save matplotlib's figures and animations, each given with its title."""
    os.makedirs(folder, exist_ok=True)
    for plot, title in plots:
        stem = os.path.join(folder, str(title).replace(os.sep, "_"))
        if hasattr(plot, "savefig"):
            for suffix in (".png", ".pdf"):
                plot.savefig(stem + suffix, bbox_inches="tight", dpi=150)
        else:
            plot.save(stem + ".gif", writer="pillow", fps=30)


def _plain(value: Any) -> Any:
    """The same data in JSON's types. Arrays and their scalars are known by `tolist`."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(item) for item in value]
    # A long double is its own `tolist`.
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return _plain(listed)
    return float(value) if isinstance(value, Real) else str(value)
