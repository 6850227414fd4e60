"""The evaluation service under load: many clients at once, and no job lost.

    python scripts/speed/service.py [--jobs 1000] [--clients 32] [--kill]

Each client is a driver's executor with its own connections, and orders one job after another.
Every job has a snapshot and a score of its own, so a lost or swapped result shows.
"""

import argparse
import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import quantiles

from germline.adapters.service.client import Client
from germline.adapters.service.executors import ServiceExecutor
from germline.adapters.service.protocol import RunInfo
from germline.evolve.executor import Job
from germline.store import Store

EVALUATOR = """
def main(program_path, results_dir):
    with open(program_path) as program:
        return {"combined_score": float(program.read())}
"""


def start_service(folder, token, port=0):
    command = [sys.executable, "-m", "germline.adapters.cli", "serve", f"--port={port}"]
    command += [f"--results-dir={folder}/service", f"--primary-evaluator={folder}/task/evaluate.py"]
    env = os.environ | {"GERMLINE_TOKEN": token}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
    return process, process.stdout.readline().strip() or sys.exit("The service did not start.")


async def load(url, token, jobs, clients, halfway):
    """The seconds that each job took, for those whose outcome and files were right."""
    pending, seconds = iter(enumerate(jobs)), []

    async def one_client(number):
        limits = {"slots": 1, "timeout": 60, "outage_seconds": 120}
        run = RunInfo(id=f"client-{number}")
        async with ServiceExecutor(Client(url, token), run, offer, **limits) as executor:
            for score, job in pending:
                if score == len(jobs) // 2:
                    await asyncio.to_thread(halfway)
                began = time.perf_counter()
                outcome = await executor.run(job)
                written = json.loads((job.results_dir / "metrics.json").read_text())
                if outcome.score == written["combined_score"] == score:
                    seconds.append(time.perf_counter() - began)

    async with Client(url, token) as client:
        (offer,) = await client.offers()
    await asyncio.gather(*map(one_client, range(clients)))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--kill", action="store_true", help="kill and restart the service halfway")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Store.init(Path(name, "run")) as store:
        folder, token = Path(name), secrets.token_hex(16)
        (folder / "task").mkdir()
        (folder / "task/evaluate.py").write_text(EVALUATOR)
        start = store.create({"main.py": b"-1"}, {"program": ["main.py"]})
        jobs = [
            Job(start.edit({"main.py": b"%d" % score}), store.path / f"gen_{score + 1}/results")
            for score in range(options.jobs)
        ]
        service, url = start_service(folder, token)

        def halfway():
            nonlocal service
            if options.kill:
                service.kill()
                service.wait()
                service, _ = start_service(folder, token, url.rpartition(":")[2])

        try:
            began = time.perf_counter()
            seconds = asyncio.run(load(url, token, jobs, options.clients, halfway))
            elapsed = time.perf_counter() - began
        finally:
            service.terminate()
            service.wait()
    lost, cuts = options.jobs - len(seconds), quantiles(seconds, n=100)
    print(f"{options.jobs} jobs from {options.clients} clients in {elapsed:.1f} s, {lost} lost")
    print(f"{options.jobs / elapsed:.1f} jobs/s; median {cuts[49]:.2f} s, 99% in {cuts[98]:.2f} s")
    sys.exit(bool(lost))


if __name__ == "__main__":
    main()
