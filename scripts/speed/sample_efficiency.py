"""How many model calls Germline needs to reach the score that OpenEvolve has after 500.

    python scripts/speed/sample_efficiency.py [--cache DIR] [--set KEY=VALUE]...

Both engines get the same task folder and the same seeded, scripted model on loopback, which makes
one random local edit to the parent. So this measures the search, and says nothing about prompts.
Every request counts as a call, whatever it was for and whether or not its reply was used yet.
OpenEvolve is installed in an environment of its own, and its runs are kept in the cache folder.
"""

import argparse
import hashlib
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import random_editor
import search_problems
from environments import DEFAULT_CACHE, install
from search_problems import PROBLEMS

from germline.evolve.algorithms.islands.parameters import WITH_MODEL

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from support.model_server import ModelServer, Request

CALLS = 500
OPENEVOLVE = "openevolve==0.4.1"
OPENEVOLVE_SETTINGS: dict[str, dict[str, float]] = {
    "defaults": {},
    # As in its function minimisation example.
    "example": {"num_islands": 3, "population_size": 50, "archive_size": 20},
    # Tuned for this model, whose small blind steps reward exploitation.
    "focused": {
        "num_islands": 1,
        "population_size": 50,
        "archive_size": 5,
        "exploration_ratio": 0.05,
        "exploitation_ratio": 0.9,
    },
    # No longer a population: every parent is the best program so far.
    "hill climbing": {
        "num_islands": 1,
        "population_size": 50,
        "archive_size": 1,
        "exploration_ratio": 0.0,
        "exploitation_ratio": 1.0,
    },
}

Engine = Callable[[Path, str, int], list[str]]
"""Makes the command for a scratch folder that holds `task/`, a model's URL and a seed."""


@dataclass(frozen=True)
class Run:
    evaluations: list[tuple[int, float]]
    """For each in turn, the calls made by the time it finished, and its score."""

    def best(self, calls: int) -> float:
        return max(score for made, score in self.evaluations if made <= calls)

    def cost_of(self, target: float) -> tuple[float, float]:
        """The calls and evaluations that it took to reach a score; infinite if it never did."""
        for count, (calls, score) in enumerate(self.evaluations, 1):
            if score >= target:
                return calls, count
        return math.inf, math.inf


def run(engine: Engine, problem: str, seed: int) -> Run:
    def reply(request: Request) -> str:
        return random_editor.answer(request.prompt, random.Random(f"{seed} {request.number}"))

    with tempfile.TemporaryDirectory() as name, ModelServer(reply) as server:
        scratch = Path(name)
        ledger = write_task(scratch, problem, seed)
        # Neither engine sees the user's keys, endpoints or configuration.
        environment = {"PATH": os.environ["PATH"], "HOME": name, "OPENAI_API_KEY": "unused"}
        command = engine(scratch, server.url, seed)
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
        if done.returncode:
            print(f"{problem}, seed {seed}, ended early: {done.stderr[-500:]}", file=sys.stderr)
        if not server.requests:
            sys.exit(f"{command[0]} made no model call")
        entries = sorted(
            tuple(map(float, line.split())) for line in ledger.read_text().splitlines()
        )
    times = [request.time for request in server.requests]
    evaluations = [(bisect(times, time), score) for time, score in entries]
    return Run([each for each in evaluations if each[0] <= CALLS])


def write_task(scratch: Path, problem: str, seed: int) -> Path:
    """Write the task folder, and return the ledger that its evaluator appends to."""
    task, ledger = scratch / "task", scratch / "ledger" / "scores"
    task.mkdir()
    ledger.parent.mkdir()
    shutil.copy(search_problems.__file__, task / "evaluator.py")
    (task / "initial_program.py").write_text(PROBLEMS[problem].program(seed))
    (task / "job.json").write_text(json.dumps({"problem": problem, "ledger": str(ledger)}))
    return ledger


def germline(overrides: list[str], scratch: Path, url: str, seed: int) -> list[str]:
    settings = [
        f"algorithm.operators={json.dumps({**WITH_MODEL, 'tune': 0})}",
        f"budget.calls={CALLS}",
        f"sandbox.write=[{scratch / 'ledger'}]",
        *overrides,
    ]
    return [
        *(str(Path(sys.executable).with_name("germline")), "run", "task"),
        *("--results-dir", "run", "--model", "scripted", "--base-url", url),
        *("--seed", str(seed), "--generations", str(100 * CALLS)),
        *(word for setting in settings for word in ("--set", setting)),
    ]


def openevolve(cache: Path, settings: str, scratch: Path, url: str, seed: int) -> list[str]:
    config = {
        "max_iterations": CALLS,
        "checkpoint_interval": 10 * CALLS,
        "log_level": "ERROR",
        "random_seed": seed,
        "llm": {"api_base": url, "models": [{"name": "scripted"}]},
        "database": {"random_seed": seed, **OPENEVOLVE_SETTINGS[settings]},
        "evaluator": {"cascade_evaluation": False},
    }
    (scratch / "config.yaml").write_text(json.dumps(config))
    files = ["task/initial_program.py", "task/evaluator.py"]
    return [
        str(install(cache, OPENEVOLVE) / "bin/openevolve-run"),
        *files,
        "--config",
        "config.yaml",
        "--output",
        "run",
    ]


def openevolve_run(cache: Path, settings: str, problem: str, seed: int) -> Run:
    sources = [
        Path(str(module.__file__)).read_text() for module in (search_problems, random_editor)
    ]
    key = repr((OPENEVOLVE, OPENEVOLVE_SETTINGS[settings], CALLS, problem, seed, sources))
    path = cache / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        result = run(partial(openevolve, cache, settings), problem, seed)
        if result.evaluations[-1][0] < CALLS:
            sys.exit(f"OpenEvolve stopped before {CALLS} calls")
        path.write_text(json.dumps(result.evaluations))
    return Run(json.loads(path.read_text()))


def row(problem: str, settings: str, theirs: list[Run], ours: list[Run]) -> list[str]:
    """Medians over seeds. Each run of ours has to match theirs from the same start."""
    pairs = zip(ours, theirs, strict=True)
    calls, evaluations = zip(*(our.cost_of(their.best(CALLS)) for our, their in pairs), strict=True)
    return [
        problem,
        settings,
        f"{median(each.best(CALLS) for each in theirs):.4f}",
        count(median(len(each.evaluations) for each in theirs)),
        f"{median(each.best(CALLS // 2) for each in ours):.4f}",
        f"{median(each.best(CALLS) for each in ours):.4f}",
        count(median(calls)),
        " ".join(map(count, calls)),
        count(median(evaluations)),
    ]


def count(number: float) -> str:
    return f"{number:.0f}" if math.isfinite(number) else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--problem", action="append", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], help="a setting for Germline")
    options = parser.parse_args()
    cache, seeds = options.cache.resolve(), range(options.seeds)
    cache.mkdir(parents=True, exist_ok=True)

    header = [
        *("Problem", "OpenEvolve's settings", f"Its score at {CALLS} calls", "Its evaluations"),
        *(f"Germline at {CALLS // 2}", f"Germline at {CALLS}"),
        *("Germline's calls to match", "By seed", "Germline's evaluations to match"),
    ]
    print(f"Medians of {options.seeds} seeds. The model is scripted.")
    print(f'"never" means not within {CALLS} calls.\n')
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for problem in options.problem or PROBLEMS:
        ours = [run(partial(germline, options.set), problem, seed) for seed in seeds]
        for settings in OPENEVOLVE_SETTINGS:
            theirs = [openevolve_run(cache, settings, problem, seed) for seed in seeds]
            print("|", " | ".join(row(problem, settings, theirs, ours)), "|", flush=True)


if __name__ == "__main__":
    main()
