"""Sleeping evaluations on a Dask cluster, against the ideal rate of its slots.

    python scripts/speed/cluster.py [--slots 32] [--processes 4] [--rounds 20] [--seconds 1]

Jobs go through the engine, with its cache and records, to real worker processes and their
sandboxes. Making the candidates and starting the cluster and its warm processes is timed apart.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from pathlib import Path

from germline.adapters import tasks
from germline.adapters.launch import launch

EVALUATOR = """
import time

def main(program_path, results_dir, seconds):
    time.sleep(seconds)
    with open(program_path) as program:
        return {"combined_score": float(program.read())}
"""


async def measure(folder, options):
    task = folder / "task"
    task.mkdir()
    (task / "evaluate.py").write_text(EVALUATOR)
    (task / "initial.py").write_text("-1")
    settings = {
        "results_dir": folder / "run",
        "executor": "dask",
        "workers": options.slots,
        "dask.processes": options.processes,
        "evaluator": {"function": "main", "args": {"seconds": options.seconds}},
    }
    config = tasks.configure(tasks.task_settings(task), tasks.Overrides(settings))
    began = time.perf_counter()
    async with launch(config) as algorithm, algorithm.target.executor:

        async def lost_of(scores):
            found = await asyncio.gather(*(algorithm.evaluate(snapshots[n]) for n in scores))
            return sum(each.score != score for each, score in zip(found, scores, strict=True))

        warm_up, jobs = 2 * options.slots, options.rounds * options.slots
        snapshots = [algorithm.start.edit({"main.py": b"%d" % n}) for n in range(warm_up + jobs)]
        lost = await lost_of(range(warm_up))
        warm = time.perf_counter()
        lost += await lost_of(range(warm_up, warm_up + jobs))
        elapsed = time.perf_counter() - warm
    ideal = options.slots / options.seconds
    print(f"Start and {warm_up} jobs to warm up: {warm - began:.1f} s")
    print(f"{jobs} jobs on {options.slots} slots in {elapsed:.1f} s, {lost} lost")
    print(f"{jobs / elapsed:.1f} jobs/s: {jobs / elapsed / ideal:.1%} of the ideal {ideal:g}")
    return lost


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--slots", type=int, default=32)
    parser.add_argument("--processes", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=1)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(bool(asyncio.run(measure(Path(folder), parser.parse_args()))))


if __name__ == "__main__":
    main()
