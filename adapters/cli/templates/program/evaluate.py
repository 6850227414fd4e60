"""Scores one program: python evaluate.py --program_path initial.py --results_dir scores"""

import argparse
import ast
import json
import math
import runpy
from pathlib import Path

POINTS = [math.pi * step / 200 for step in range(201)]
FORBIDDEN = (ast.Import, ast.ImportFrom, ast.Call, ast.Pow)


def largest_error(program: Path) -> tuple[float, float]:
    """The error, and where it is."""
    if any(isinstance(node, FORBIDDEN) for node in ast.walk(ast.parse(program.read_bytes()))):
        raise ValueError("imports, calls and powers are not allowed")
    approximate = runpy.run_path(str(program))["approximate"]
    errors = [(abs(approximate(x) - math.sin(x)), x) for x in POINTS]
    if not all(math.isfinite(error) for error, _ in errors):
        raise ValueError("a result is not a finite number")
    return max(errors)


def main(program: Path, results: Path) -> None:
    metrics: dict[str, object] = {}
    problem = None
    try:
        error, x = largest_error(program)
        metrics = {"combined_score": error, "text_feedback": f"The error peaks at x = {x:.2f}."}
    except Exception as failure:
        problem = f"{type(failure).__name__}: {failure}"
    results.mkdir(parents=True, exist_ok=True)
    (results / "metrics.json").write_text(json.dumps(metrics))
    (results / "correct.json").write_text(json.dumps({"correct": not problem, "error": problem}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program_path", type=Path, required=True)
    parser.add_argument("--results_dir", type=Path, required=True)
    arguments = parser.parse_args()
    main(arguments.program_path, arguments.results_dir)
