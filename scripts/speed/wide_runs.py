"""Commands, the viewer, benchmarks and algorithms, each on a small input and on a large one.

    python scripts/speed/wide_runs.py [PART]... [--keep DIR] [--candidates 100000]

`--keep` takes the folder that scale.py keeps; what writes to a run gets a copy. The model is
scripted. Algorithms run in this process with their rollouts, and all else is a real command.
"""

import argparse
import asyncio
import csv
import itertools
import json
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import scale
import throughput
import workload
from throughput import ModelServer

# isort: split
from germline.adapters import plugins
from germline.benchmarks.file import FileBenchmark
from support import rules_world
from support.viewing import viewing

Timings = Iterator[tuple[str, float]]

ALGORITHMS = {
    "gepa": {"max_metric_calls": 10**9},
    "opro": {"max_steps": 10**6},
    "evoprompt": {"max_steps": 10**6},
    "skillopt": {"num_epochs": 10**6, "batch_size": 2},
    "ace": {"num_epochs": 10**6, "max_reflection_rounds": 1},
    "ahe": {"max_steps": 10**6, "use_debugger": False},
}
BULKY = """
import random
for number in range({files}):
    with open(f"{{args.results_dir}}/{{number}}.bin", "wb") as file:
        file.write(random.randbytes(50_000))
"""


def timed(folder: Path, *lines: str) -> Timings:
    for line in lines:
        command = line.replace("germline", " ".join(scale.GERMLINE))
        yield line, throughput.run(["sh", "-c", f"{command} > /dev/null"], folder)[0]


def asked(run: Path, *links: str) -> Timings:
    with viewing(run) as address:
        for link in links:
            began = time.perf_counter()
            with urlopen(f"{address}data?link={link}") as response:
                response.read()
            yield f"GET {link}", time.perf_counter() - began


def reading(folder: Path, candidates: int) -> Timings:
    yield from timed(
        folder,
        *("germline candidates run", "germline candidates run --json"),
        *("germline candidates run | head", "germline export run --csv out.csv"),
        *("germline export run --files files", "germline export run --patch out.patch"),
        *("germline export run best --folders folders", "germline list", "germline init new"),
    )


def viewer(folder: Path, candidates: int) -> Timings:
    yield from timed(folder, "germline view run --out run.html")
    yield from asked(folder / "run", "run/0", "run/999999", "spending", "candidate/50", "calls/50")


def writing(folder: Path, candidates: int) -> Timings:
    yield from timed(
        folder,
        *("germline reevaluate run", "germline ablate run"),
        "germline run --from run --results-dir next --generations 0",
    )


def git(folder: Path, candidates: int) -> Timings:
    yield from timed(
        folder,
        *("git -C run log", "git -C run lineage", "git clone run clone"),
        *("git clone --mirror run mirror", "germline status mirror"),
        "germline show mirror",
    )


def artifacts(folder: Path, files: int) -> Timings:
    evaluator = workload.write_task(folder / "task") / "evaluate.py"
    evaluator.write_text(evaluator.read_text() + BULKY.format(files=files))
    yield from timed(
        folder,
        *("germline run task --results-dir run --generations 2", "germline show run"),
        *("germline export run --folders folders", "germline view run --out run.html"),
    )


def benchmark(folder: Path, tasks: int) -> Timings:
    rows = [{"question": f"{'A long story. ' * 40}{n}?", "answer": f"{n}"} for n in range(tasks)]
    (folder / "tasks.json").write_text(json.dumps(rows))
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with (folder / "tasks.csv").open("w") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    if find_spec("pyarrow"):
        from pyarrow import Table, parquet

        parquet.write_table(Table.from_pylist(rows), folder / "tasks.parquet")
    for path in sorted(folder.glob("tasks.*")):
        began = time.perf_counter()
        FileBenchmark({"path": path}).load()
        yield f"load and split {path.name}", time.perf_counter() - began
    with ModelServer(lambda request: "7", keep=False) as server:
        splits = {"train": tasks, "dev": 0, "test": 0}
        settings = {
            "benchmark": {"name": "file", "path": "tasks.csv", "splits": splits},
            "algorithm": {"name": "opro", "max_steps": 0},
            "models": [{"name": "scripted", "base_url": server.url}],
            "concurrency": 32,
        }
        (folder / "germline.yaml").write_text(json.dumps(settings))
        yield from timed(folder, "germline run . --results-dir run", "germline resume run")
    yield from timed(folder, "germline show run", "germline view run --out run.html")
    yield from asked(folder / "run", "candidate/0")


def algorithms(folder: Path, candidates: int) -> Timings:
    """Every reply is new, and scores drift upward under noise, so lineages keep growing.

    So do ace's playbook and skillopt's skill, and with them their prompts.
    """
    numbers, noise = itertools.count(), random.Random(0)

    def reply(prompt: str, directory: Path | None = None) -> str:
        text = f"Follow {next(numbers)}"
        if directory:
            (directory / rules_world.PROMPT).write_text(text)
            return rules_world.manifest(rules_world.PROMPT)
        return rules_world.coach(prompt).replace("Follow", text)

    for name, parameters in ALGORITHMS.items():
        world = rules_world.World(
            folder / name,
            plugins.load("algorithm", name),
            reply,
            score=lambda text, task: noise.random() / 100 + next(numbers) / 1e6,
            files={"prompts/style.md": "Be brief.\n"},
        )
        asyncio.run(world.evolve({"budget": {"generations": candidates}}, **parameters))
        yield name, world.summary.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--keep", type=Path, help="where the large run is kept")
    defaults = {"candidates": 100_000, "files": 900, "tasks": 7000, "generations": 2000}
    for name, size in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    options = parser.parse_args()
    on_runs = dict.fromkeys([reading, viewer, writing, git], "candidates")
    units = on_runs | {artifacts: "files", benchmark: "tasks", algorithms: "generations"}
    parts = {part.__name__: part for part in units}
    if not parts.keys() >= set(options.parts):
        parser.error(f"the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in map(parts.get, options.parts or parts):
            few, many = 100, getattr(options, units[part])
            columns = []
            for size in few, many:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                if part in on_runs:
                    grown = (size == many and options.keep) or Path(scratch, str(size))
                    if not grown.exists():
                        workload.write_task(grown / "task")
                    if scale.size(grown) < size:
                        asyncio.run(scale.grow(grown, size))
                    shutil.copytree(grown / "run", folder / "run")
                columns.append(dict(part(folder, size)))
            print(f"\n{f'{part.__name__}: seconds at so many {units[part]}':<60}", end="")
            print(f"{few:>7,}{many:>9,}  ms for each more")
            for name, small in columns[0].items():
                large = columns[1][name]
                each = 1000 * (large - small) / (many - few)
                print(f"  {name:<58}{small:7.2f}{large:9.2f}{each:9.3f}", flush=True)


if __name__ == "__main__":
    main()
