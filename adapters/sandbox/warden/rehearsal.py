"""Doing in the warden, on files of its own, what evaluators commonly do.

The first uses of a library import more of it, compile patterns and fill the interpreter's caches.
A fork would pay for that every time, and for a copy of each page that it wrote to along the way.
"""

from __future__ import annotations

import contextlib
import sys

_ROUNDS = 10  # Python specialises a function after eight calls or fewer.
_PROGRAM = (
    "import sys\nx = [0.5, 'a']\ndef run(n=1):\n    return sum(i * 2 + n for i in range(3))\n"
)
_USES = {  # Each runs only if its module is loaded already.
    "os": """
import os
os.makedirs(folder, exist_ok=True)
with open(os.path.join(folder, "program.py"), "w") as file:
    file.write(source)
with open(os.path.abspath(program)) as file:
    exec(compile(file.read(), os.path.basename(program), "exec"), {})
os.path.exists(os.path.dirname(program))
""",
    "argparse": """
import argparse
parser = argparse.ArgumentParser(prog="warm", description="warm")
parser.add_argument("--path")
parser.add_argument("--count", type=int, default=1, help="warm")
parser.parse_args(["--path", program, "--count", "2"]).path
""",
    "json": """
import json
document = {"score": 0.5, "correct": True, "error": None, "public": {"all": [1, "a"]}}
with open(folder + "/document", "w") as file:
    json.dump(document, file)
json.loads(json.dumps(document, indent=2))
""",
    "pathlib": """
import pathlib
path = pathlib.Path(folder) / "text"
path.parent.mkdir(parents=True, exist_ok=True)
path.write_text(source)
path.resolve().read_text()
""",
    "runpy": """
import runpy
runpy.run_path(program)
""",
    "importlib.util": """
import importlib.util
spec = importlib.util.spec_from_file_location("program", program)
spec.loader.exec_module(importlib.util.module_from_spec(spec))
""",
    "numpy": "import numpy.random",
    "multiprocessing": "import multiprocessing.pool, multiprocessing.popen_fork",
}


def rehearse(folder: str) -> None:
    """Its files go in `folder`, which it makes."""
    names = {"folder": folder, "program": f"{folder}/program.py", "source": _PROGRAM}
    for module, source in _USES.items():
        if module in sys.modules:
            use = compile(source, "<rehearsal>", "exec")
            with contextlib.suppress(Exception):
                for _ in range(_ROUNDS):
                    exec(use, names)
    sys.path_importer_cache.pop(names["program"], None)
