"""Run an OpenEvolve evaluator under Germline's evaluation contract.

    python run_openevolve.py --program_path P --results_dir D --evaluator PATH --options JSON

The options are the keys of `DEFAULTS`, with OpenEvolve's meanings. This runs in the user's
interpreter, so it needs nothing but the standard library of Python 3.9.
"""

from __future__ import annotations

import importlib.util
import json
import math
import os
import re
import sys
import traceback
from collections.abc import Callable, Coroutine, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

DEFAULTS = {
    "cascade_evaluation": True,
    "cascade_thresholds": [0.5, 0.75, 0.9],
    "evaluator_args": {},
    "feature_dimensions": ["complexity", "diversity"],
}
FEEDBACK_CHARS_PER_ARTIFACT = 20 * 1024

# OpenEvolve has no correctness flag. These are the ways in which its evaluators report a failure.
ERROR_ARTIFACTS = ("error", "error_message", "failure_reason")
PASS_FLAGS = ("validity", "runs_successfully", "compile_success", "stage1_passed")


class Rejected(Exception):
    """The evaluator returned something that is no score."""


class Evaluation:
    """The metrics and artifacts of the stages that have run so far."""

    def __init__(self) -> None:
        self.metrics: dict[str, Any] = {}
        self.artifacts: dict[str, Any] = {}
        self.remarks: list[str] = []

    def run(self, evaluator: ModuleType, program: str, options: dict[str, Any]) -> float:
        """Run the stages that the candidate earns, and return its fitness."""
        first, *later = stages_of(evaluator, options)
        self.add(first(program))
        for index, threshold in enumerate(options["cascade_thresholds"][: len(later)]):
            if (reached := self.gate_score()) < threshold:
                self.remarks.append(
                    f"Evaluation ended after stage {index + 1}: "
                    f"the next needs {threshold:g}, and this program reached {reached:g}."
                )
                break
            self.add(later[index](program))
        return self.fitness(options["feature_dimensions"])

    def add(self, result: object) -> None:
        metrics, artifacts = unpack(result)
        self.artifacts.update(artifacts)
        merging = bool(self.metrics)
        self.metrics.update(metrics)
        if merging:  # As in OpenEvolve, where this changes the mean.
            self.metrics.pop("error", None)
        if failure := reported_failure(metrics, artifacts):
            raise Rejected(failure)

    def gate_score(self) -> float:
        numbers = numbers_in(self.metrics)
        numbers.pop("error", None)
        return numbers.get("combined_score", mean(numbers))

    def fitness(self, features: list[str]) -> float:
        numbers = {name: n for name, n in numbers_in(self.metrics).items() if not math.isnan(n)}
        scored = {name: value for name, value in numbers.items() if name not in features}
        fitness: float = self.metrics.get("combined_score", mean(scored or numbers))
        if not math.isfinite(fitness):
            raise Rejected(f"the fitness is not finite: {fitness}")
        return fitness

    def save(self, folder: str, fitness: float, error: str | None) -> None:
        """`correct.json` comes last, since it marks the evaluation as finished."""
        feedback = [*self.remarks, *save_artifacts(self.artifacts, folder)]
        metrics = {
            "combined_score": fitness,
            "public": self.metrics,
            "text_feedback": "\n\n".join(feedback),
        }
        write(folder, "metrics.json", as_json(metrics))
        write(folder, "correct.json", as_json({"correct": error is None, "error": error}))


def stages_of(evaluator: ModuleType, options: dict[str, Any]) -> list[Callable[[str], object]]:
    stages = []
    for number in (1, 2, 3) if options["cascade_evaluation"] else ():
        if not hasattr(evaluator, f"evaluate_stage{number}"):
            break
        stages.append(getattr(evaluator, f"evaluate_stage{number}"))
    return stages or [partial(evaluator.evaluate, **options["evaluator_args"])]


def unpack(result: Any) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """The metrics and artifacts in a dictionary or in either package's `EvaluationResult`."""
    if isinstance(result, Coroutine):
        import asyncio

        result = asyncio.run(result)
    returned = getattr(result, "metrics", result)
    if not isinstance(returned, Mapping):
        raise Rejected(f"the evaluator returned {returned!r:.200}, not a dictionary of metrics")
    metrics = {str(name): value for name, value in returned.items()}
    if "combined_score" in metrics:
        try:
            metrics["combined_score"] = float(metrics["combined_score"])
        except (TypeError, ValueError):
            score = metrics["combined_score"]
            raise Rejected(f"combined_score is not a number: {score!r:.200}") from None
    return metrics, getattr(result, "artifacts", None) or {}


def reported_failure(metrics: dict[str, Any], artifacts: Mapping[str, Any]) -> str | None:
    error, numbers = metrics.get("error"), numbers_in(metrics)
    if isinstance(error, (str, BaseException)) and error:
        return str(error)
    for name in ("error", "timeout"):
        if metrics.get(name) is True:
            return f"the evaluator reported {name} = True"
    if math.isnan(score := numbers.get("combined_score", 0.0)):
        return "combined_score is NaN"
    # The signs below are weaker: a score that the evaluator awards beside them stands.
    if score != 0:
        return None
    for name in ERROR_ARTIFACTS:
        if isinstance(message := artifacts.get(name), str) and message:
            return message
    for name in PASS_FLAGS:
        if numbers.get(name) == 0 or metrics.get(name) is False:
            return f"the evaluator reported {name} = {metrics[name]}"
    # An `error` that is a number may be a measurement, unless it is a lone zero.
    if not numbers or numbers == {"error": 0.0}:
        return f"the evaluator returned no score: {metrics!r:.500}"
    return None


def numbers_in(metrics: dict[str, Any]) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in metrics.items()
        if isinstance(value, (int, float)) and not isinstance(value, bool)
    }


def mean(numbers: dict[str, float]) -> float:
    return sum(numbers.values()) / len(numbers) if numbers else math.nan


def save_artifacts(artifacts: dict[str, Any], results_dir: str) -> Iterator[str]:
    """Write each artifact to a file, and yield those that are text, as feedback."""
    taken: set[str] = set()
    for name, content in artifacts.items():
        filename = re.sub(r"[^\w.-]|^\.|^$", "_", str(name), flags=re.ASCII)[:100]
        if filename.lower() in taken:
            filename = f"{len(taken)}~{filename}"
        taken.add(filename.lower())
        if not isinstance(content, (bytes, bytearray)):
            content = content if isinstance(content, str) else as_json(content)
            yield f"{name}: {content[:FEEDBACK_CHARS_PER_ARTIFACT]}"
        write(os.path.join(results_dir, "artifacts"), filename, content)


def as_json(value: object) -> str:
    def simplify(odd: Any) -> object:
        listed = odd.tolist() if hasattr(odd, "tolist") else odd
        return str(odd) if type(listed) is type(odd) else listed

    return json.dumps(value, default=simplify, skipkeys=True, ensure_ascii=False)


def write(folder: str, name: str, content: str | bytes | bytearray) -> None:
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, name), "wb") as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def import_evaluator(path: str) -> ModuleType:
    """Import it under its own name, by which pickle and child processes can find it again."""
    folder, filename = os.path.split(path)
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != here)]
    spec = importlib.util.spec_from_file_location(os.path.splitext(filename)[0], path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main(argv: list[str]) -> None:
    # Four fixed flags do not repay argparse's cost in every evaluation.
    flags = {argv[index]: argv[index + 1] for index in range(0, len(argv) - 1, 2)}
    options = json.loads(flags.get("--options", "{}"))
    if unknown := sorted(set(options) - set(DEFAULTS)):
        sys.exit(f"unknown evaluator option {unknown[0]!r}; choose from: {', '.join(DEFAULTS)}")
    # Absolute, since an evaluator may change the working directory.
    program, results_dir, script = (
        os.path.abspath(flags[name]) for name in ("--program_path", "--results_dir", "--evaluator")
    )
    evaluator = import_evaluator(script)
    evaluation, fitness, error = Evaluation(), 0.0, None
    try:
        fitness = evaluation.run(evaluator, program, {**DEFAULTS, **options})
    except Rejected as rejection:
        error = str(rejection)
    except Exception as failure:
        traceback.print_exc()
        error = f"{type(failure).__name__}: {failure}"
    evaluation.save(results_dir, fitness, error)


if __name__ == "__main__":
    main(sys.argv[1:])
