"""Runs in the user's interpreter: `call_function.py SCRIPT FUNCTION ARGS PROGRAM RESULTS_DIR`.

The function writes its own results, or returns the metrics.
"""

from __future__ import annotations

import importlib.util
import inspect
import json
import os
import sys
from typing import Any


def main(script: str, function: str, args: str, program_path: str, results_dir: str) -> None:
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    sys.argv = [script]
    name = os.path.splitext(os.path.basename(script))[0]
    spec = importlib.util.spec_from_file_location(name, script)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        sys.exit(f"{script} defines no function {function} (evaluator.function)")
    call = getattr(module, function)
    returned = call(program_path=program_path, results_dir=results_dir, **json.loads(args))
    if inspect.iscoroutine(returned):
        import asyncio

        returned = asyncio.run(returned)
    if isinstance(returned, dict):
        metrics = dict(returned)
        correct = metrics.pop("correct", True)
        # Of a correct program, `error` is a metric like any other.
        is_metric = correct and metrics.get("error") is not None
        verdict = {"correct": correct, "error": None if is_metric else metrics.pop("error", None)}
        _write_if_absent(f"{results_dir}/metrics.json", metrics)
        _write_if_absent(f"{results_dir}/correct.json", verdict)


def _write_if_absent(path: str, document: dict[str, Any]) -> None:
    if not os.path.exists(path):
        with open(path, "w", encoding="utf-8") as file:
            json.dump(document, file, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
