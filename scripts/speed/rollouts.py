"""Time one evaluation of an agent against its ideal: python scripts/speed/rollouts.py

The model is scripted, in a process of its own, and takes a fixed time to answer. The ideal is that
time for each round of requests. An agent's first evaluation also starts its clients and sandboxes.
"""

import argparse
import asyncio
import math
import multiprocessing
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

from germline.adapters import tasks
from germline.adapters.launch import launch

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.model_server import ModelServer

KINDS = {"prompt evolved": "prompts/system.md", "code evolved": "src/agent.py"}


def serve(delay: float, pipe: Connection) -> None:
    with ModelServer(lambda request: "true", delay, keep=False) as server:
        pipe.send(server.url)
        pipe.recv()


async def measure(url: str, path: str, options: argparse.Namespace) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        values = {
            "results_dir": f"{folder}/run",
            "concurrency": options.concurrency,
            "benchmark.splits": {"train": options.tasks, "dev": 0, "test": 0},
        }
        overrides = tasks.Overrides(values, ["scripted"], url)
        async with launch(tasks.configure(tasks.task_settings("puzzles"), overrides)) as algorithm:
            start, seconds = algorithm.start, []
            for number in range(options.rounds):
                child = start.edit({path: start.files[path].content + b"# %d\n" % number})
                began = time.perf_counter()
                results = await algorithm.evaluate(child)
                seconds.append(time.perf_counter() - began)
                assert [each.output for each in results.trajectories] == ["true"] * options.tasks
            return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(options.delay, theirs), daemon=True)
    server.start()
    url = ours.recv()
    ideal = math.ceil(options.tasks / options.concurrency) * options.delay
    print(f"{options.tasks} tasks, {options.concurrency} requests at once: ideally {ideal:.2f} s")
    for kind, path in KINDS.items():
        seconds = asyncio.run(measure(url, path, options))
        print(f"{kind:15}", ", ".join(f"{each:.2f} s ({each / ideal:.2f}x)" for each in seconds))
    ours.send("stop")
    server.join()


if __name__ == "__main__":
    main()
