"""Whether cost stays flat as a run grows: the same commands on a small run and on a large one.

    python scripts/speed/scale.py [--candidates 100000] [--keep DIR]

To save time, the runs are grown by the real engine and store with the scripted model and the
evaluator called in-process. All that is timed then goes through the real command line, a loopback
model and the sandbox.
"""

import argparse
import asyncio
import itertools
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import throughput
import workload
from throughput import ModelServer

from germline.adapters import tasks
from germline.adapters.launch import launch
from germline.evolve.agent import Request
from germline.evolve.driver import drive
from germline.evolve.executor import Job
from germline.evolve.results import Trajectory, Usage

GERMLINE = [sys.executable, "-m", "germline.adapters.cli"]
BATCH = 1000


async def grow(folder: Path, generations: int) -> None:
    numbers = itertools.count(time.time_ns())

    async def reply(request: Request) -> Trajectory:
        await asyncio.sleep(0)
        output = workload.answer(f"{request.system}\n{request.prompt}", next(numbers))
        return Trajectory(output=output, usage=Usage(calls=1))

    async def evaluate(job: Job) -> Trajectory:
        lines = job.snapshot.files["main.py"].content.splitlines()
        return Trajectory(score=sum(float(line[6:]) for line in lines if line.startswith(b"w")))

    values = {
        "results_dir": folder / "run",
        "budget.generations": generations,
        "algorithm.operators": {"diff": 1},
    }
    overrides = tasks.Overrides(values, ["scripted"], "http://127.0.0.1:1/v1")
    async with launch(tasks.configure(tasks.task_settings(folder / "task"), overrides)) as search:
        search.worker._run = reply
        search.target.executor.run = evaluate
        await drive(search)


def size(folder: Path) -> int:
    result = folder / "run/result.json"
    return json.loads(result.read_text())["generations"] if result.exists() else 0


def quickest(command: list[str], folder: Path, times: int = 3) -> float:
    return min(throughput.run(command, folder)[0] for _ in range(times))


def evolve(folder: Path, generations: int) -> tuple[float, float, float]:
    """Seconds in all, of CPU, and up to the first proposal."""
    with ModelServer(lambda request: workload.answer(request.prompt, time.time_ns())) as server:
        began = time.monotonic()
        seconds, cpu = throughput.run(throughput.germline(server.url, generations), folder)
    return seconds, cpu, server.requests[0].time - began


def measure(folder: Path) -> dict[str, float]:
    figures = {
        "status, s": quickest([*GERMLINE, "status", "run"], folder),
        "show, s": quickest([*GERMLINE, "show", "run", "gen_50"], folder),
        "git log -20, s": quickest(["git", "-C", "run", "log", "-20"], folder),
    }
    resumes = [evolve(folder, size(folder) + 1)[2] for _ in range(3)]
    if size(folder) < BATCH:  # A candidate's cost is compared with that at 1,000.
        evolve(folder, BATCH)
    seconds, cpu, _ = evolve(folder, size(folder) + BATCH)
    return figures | {
        "resume to its first proposal, s": min(resumes),
        f"each of {BATCH} more candidates, ms": 1000 * seconds / BATCH,
        "the same in CPU, ms": 1000 * cpu / BATCH,
        "the store, kB a candidate": throughput.disk(folder / "run/.git") / size(folder) / 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="where to keep the large run for next time")
    parser.add_argument("--grow-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = {
            100: Path(scratch, "small"),
            options.candidates: options.keep or Path(scratch, "big"),
        }
        for generations, folder in runs.items():
            if not folder.exists():
                workload.write_task(folder / "task")
            if (before := size(folder)) < generations:
                asyncio.run(grow(folder, generations))
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
                print(f"Peak memory in growing from {before:,} to {generations:,}: {peak:.0f} MB")
        if options.grow_only:
            return
        small, large = map(measure, runs.values())
    print(f"{'':<36}{100:>9,}{options.candidates:>9,}    ratio")
    for name in small:
        print(f"{name:<36}{small[name]:9.3f}{large[name]:9.3f}{large[name] / small[name]:9.2f}")


if __name__ == "__main__":
    main()
