"""A task whose evaluator simply runs the candidate, with a store and a pool around it."""

import asyncio
import itertools
import os
import textwrap
from contextlib import asynccontextmanager
from pathlib import Path

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.pool import LocalPool
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.launcher import Kernel
from germline.evolve.executor import Job
from germline.store import Store

KERNELS = {
    "both": Kernel(),
    "namespaces": Kernel(landlock=0),
    "landlock": Kernel(namespaces=False),
    "landlock-2": Kernel(namespaces=False, landlock=2),  # Linux 5.19 to 6.1
}

EVALUATOR = """
import json, os, sys

arguments = dict(zip(sys.argv[1::2], sys.argv[2::2]))
program, results = arguments["--program_path"], arguments["--results_dir"]
names = dict(__name__="candidate", os=os, sys=sys, arguments=arguments, score=1, seen=None)
names.update(results=results, checkout=os.path.dirname(program), task=os.getcwd())
exec(compile(open(program).read(), program, "exec"), names)
metrics = {"combined_score": names["score"], "public": {"seen": names["seen"]}}
with open(os.path.join(results, "metrics.json"), "w") as file:
    json.dump(metrics, file)
with open(os.path.join(results, "correct.json"), "w") as file:
    json.dump({"correct": True, "error": None}, file)
"""


class Bench:
    """`await bench.run(code)` evaluates a candidate, which may set `score` and `seen`."""

    def __init__(self, pool, root, task):
        self.pool, self.root, self.task, self.store = pool, root, task, root.store
        self._numbers = itertools.count(1)

    def job(self, code, **fields):
        number = next(self._numbers)
        source = f"{textwrap.dedent(code)}\n# {number}\n".encode()
        self.results = self.store.path / f"gen_{number}" / "results"
        return Job(self.root.edit({"main.py": source}, message="Try"), self.results, **fields)

    async def run(self, code=""):
        return await self.pool.run(self.job(code))

    async def see(self, code):
        outcome = await self.run(code)
        assert outcome.status == "ok", outcome.error_message
        return outcome.metrics["seen"]


@asynccontextmanager
async def open_bench(folder, *, source=EVALUATOR, kernel="both", sandbox=None, pool=None, **config):
    """The run's folder lies inside the task's, which is the harder case."""
    task = folder / "task"
    write(task, {"evaluate.py": source})
    if "command" not in config:
        config = {"script": task / "evaluate.py", **config}
    with Store.init(task / "runs" / "this") as store:
        root = store.create({"main.py": b"score = 0\n"}, {"program": ["main.py"]})
        async with LocalPool(
            EvaluatorConfig(**{"program": "main.py", "timeout": 60, **config}),
            SandboxConfig(**sandbox or {}),
            **{"task_dir": task, "workers": 1, "run_dir": store.path, **(pool or {})},
            _kernel=KERNELS[kernel],
        ) as executor:
            yield Bench(executor, root, task)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def running(marker):
    """The processes with this word among their arguments."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if marker.encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(int(pid))
        except OSError:
            pass
    return found
