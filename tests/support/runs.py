"""Small tasks, a scripted model for them, and the real command line."""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "germline.adapters.cli"]

EVALUATOR = """\
import argparse, json, pathlib, runpy, sys

parser = argparse.ArgumentParser()
parser.add_argument("--program_path")
parser.add_argument("--results_dir", type=pathlib.Path)
args = parser.parse_args()
metrics, error = {}, None
try:
    program = runpy.run_path(args.program_path)
    weights = program["WEIGHTS"]
    metrics = {"combined_score": -sum((each - 1) ** 2 for each in weights.values())}
    BEFORE
except Exception as failure:
    error = f"{type(failure).__name__}: {failure}"
(args.results_dir / "metrics.json").write_text(json.dumps(metrics))
(args.results_dir / "correct.json").write_text(json.dumps({"correct": not error, "error": error}))
AFTER
"""

_WEIGHT = re.compile(r'^    "(w\d+)": (-?[\d.e-]+),$', re.MULTILINE)


def program(size=6):
    lines = "".join(f'    "w{n}": 0.0,\n    # spacer {n}\n' for n in range(size))
    return f"FIXED = 7\n# EVOLVE-BLOCK-START\nWEIGHTS = {{\n{lines}}}\n# EVOLVE-BLOCK-END\n"


def make_task(folder, *, size=6, before="pass", after="", settings=None):
    """Weights that score 0 when all are 1. `before` may change `metrics`, on one line."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "initial.py").write_text(program(size))
    (folder / "evaluate.py").write_text(EVALUATOR.replace("BEFORE", before).replace("AFTER", after))
    if settings:
        (folder / "germline.yaml").write_text(json.dumps(settings))
    return folder


def last_fence(prompt):
    return re.findall(r"^```\w*\n(.*?)^```$", prompt, re.MULTILINE | re.DOTALL)[-1]


def diff(old, new, path=""):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def nudge(request):
    """Move one weight of the parent at random, in whichever form was asked for."""
    if "List at most" in request.prompt:
        return f"- Lesson {request.number}: move towards one."
    text = re.sub(
        r"(?ms)^<<<<<<< .*?\n(.*?)^=======\n.*?^>>>>>>> .*?\n", r"\1", last_fence(request.prompt)
    )
    draw = random.Random(request.number)
    line = draw.choice([*_WEIGHT.finditer(text)])
    new = f'    "{line[1]}": {float(line[2]) + draw.gauss(0, 0.5):.6f},'
    title = f"<NAME>Reply {request.number}</NAME>\n"
    if "SEARCH/REPLACE" in request.prompt:
        return title + diff(line[0], new)
    return f"{title}```python\n{text.replace(line[0], new)}```\n"


def environment(**extra):
    """No key or endpoint of the machine's owner reaches a test."""
    own = re.compile("KEY|TOKEN|SECRET|BASE_URL")
    return {name: value for name, value in os.environ.items() if not own.search(name)} | extra


def germline(*arguments, ok=True, cwd=None, env=None):
    command = [*COMMAND, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**env or {}), timeout=200
    )
    assert 'Traceback (most recent call last):\n  File "<frozen runpy>' not in result.stderr, (
        result.stderr
    )
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    return result


def start(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=environment())


def with_model(server, *settings, name="scripted"):
    sets = [word for each in settings for word in ("--set", each)]
    return ["--model", name, "--base-url", server.url, *sets]


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    command = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def result(run):
    return json.loads((Path(run) / "result.json").read_text())


def candidates(run):
    from germline.evolve.candidates import read_candidates
    from germline.store import Store

    with Store.open(run, read_only=True) as store:
        return list(read_candidates(store))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
