"""`germline init`."""

import csv
import io
import os
from pathlib import Path
from typing import Literal

from germline.adapters import plugins
from germline.adapters.cli import terminal
from germline.evolve.errors import SetupError
lazy from germline.adapters.agents.miniagent.backend import HARNESS

TEMPLATES = Path(__file__).with_name("templates")
EXAMPLE_TASKS = 60


def main(folder: Path = Path(), /, *, kind: Literal["program", "agent"] = "program") -> None:
    """Write a working task to start from.

    Parameters
    ----------
    folder
        Where to write it (here). No file is overwritten.
    kind
        A program with its evaluator, or an agent with its tasks (program).
    """
    files = _read(TEMPLATES / kind) | (_agent_files() if kind == "agent" else {})
    if taken := [name for name in files if _in_the_way(folder, Path(name))]:
        raise SetupError(
            f"{folder / taken[0]} is in the way, so nothing was written; name another folder"
        )
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)
    run = f"{terminal.program()} run {terminal.argument(folder)}"
    if kind == "agent":
        advice = f"  {run} --model gpt-5-mini\n\nFor a model of your own, add --base-url URL."
    else:
        advice = f"  {run} --generations 200\n\nAdd --model NAME to let a model rewrite the code."
    written = "".join(f"  {folder / name}\n" for name in sorted(files))
    print(terminal.printable(f"Wrote\n{written}\nRun it:\n{advice}"))


def _in_the_way(folder: Path, name: Path) -> bool:
    parents = (folder / parent for parent in name.parents)
    return os.path.lexists(folder / name) or any(
        os.path.lexists(parent) and not parent.is_dir() for parent in parents
    )


def _read(folder: Path, prefix: str = "") -> dict[str, bytes]:
    return {
        f"{prefix}{path.relative_to(folder)}": path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }


def _agent_files() -> dict[str, bytes]:
    puzzles = plugins.load("benchmark", "puzzles")({"limit": EXAMPLE_TASKS}).load()
    rows = [
        (task.question, task.ground_truth) for task in puzzles.train + puzzles.dev + puzzles.test
    ]
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([("question", "answer"), *rows])
    return {"tasks.csv": table.getvalue().encode(), **_read(HARNESS, "harness/")}
