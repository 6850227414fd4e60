import json
import math
import random
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from germline.benchmarks.circle_packing import evaluate
from germline.evolve.edits import INITIAL_STEP, adapt_step, tune

FOLDER = Path(evaluate.__file__).parent
# Sixteenths are exact in binary, so these circles touch each other and the sides.
GRID = [((i % 8 + 0.5) / 8, (i // 8 + 0.5) / 8, 1 / 16) for i in range(26)]


def outcome(folder):
    return [json.loads((folder / name).read_text()) for name in ("correct.json", "metrics.json")]


def judge(folder, expression):
    program = folder / "main.py"
    program.write_text(f"from math import *\nGRID = {GRID}\ndef pack():\n    return {expression}\n")
    evaluate.main(str(program), str(folder))
    return outcome(folder)


def test_the_evaluator_stands_alone(tmp_path):
    arguments = ["--program_path", FOLDER / "initial.py", "--results_dir", tmp_path / "new"]
    subprocess.run([sys.executable, "-IS", FOLDER / "evaluate.py", *arguments], check=True)
    correct, metrics = outcome(tmp_path / "new")
    assert correct == {"correct": True, "error": None}
    assert metrics["combined_score"] == pytest.approx(1.310299)
    assert "1.310299" in metrics["text_feedback"]
    assert len(ElementTree.parse(tmp_path / "new/packing.svg").findall(".//{*}circle")) == 26


@pytest.mark.parametrize(
    "expression", ["GRID", "map(list, GRID)", "__import__('numpy').array(GRID)"]
)
def test_circles_may_touch(tmp_path, expression):
    correct, metrics = judge(tmp_path, expression)
    assert correct["correct"] and metrics["combined_score"] == 26 / 16
    assert metrics["public"]["covered_area"] == pytest.approx(26 * math.pi / 256)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("GRID[1:]", "26 circles, not 25"),
        ("iter(lambda: GRID[0], None)", "26 circles, not more"),
        ("None", "not a NoneType"),
        ("[(0.5, 0.9), *GRID[1:]]", "three numbers"),
        ("[(0.5, 0.9, '0.01'), *GRID[1:]]", "not a number"),
        ("[(0.5, 0.9, nan), *GRID[1:]]", "not finite"),
        ("[(inf, 0.9, 0.01), *GRID[1:]]", "not finite"),
        ("[(0.5, 0.9, 0), *GRID[1:]]", "not positive"),
        ("[(0.5, 0.9, -0.01), *GRID[1:]]", "not positive"),
        ("[(nextafter(1 / 16, 0), 1 / 16, 1 / 16), *GRID[1:]]", "not inside"),
        ("[(0.5, 0.9, 0.1), *GRID[1:]]", "not inside"),  # 0.9 + 0.1 == 1 only after rounding.
        ("[(nextafter(1 / 16, 1), 1 / 16, 1 / 16), *GRID[1:]]", "0 and 1 overlap"),
        ("[(0.5, 0.9, 1e-300)] * 26", "0 and 1 overlap"),
        ("[(0.5, 0.5, type('Sly', (float,), {'__gt__': lambda *_: False})(9))] * 26", "not inside"),
        ("1 / 0", "ZeroDivisionError"),
        ("__import__('sys').exit(0)", "SystemExit"),
        ("(", "SyntaxError"),
    ],
)
def test_invalid_answers(tmp_path, expression, reason):
    correct, metrics = judge(tmp_path, expression)
    assert not correct["correct"] and reason in correct["error"]
    assert metrics["combined_score"] == 0


def test_tuning_alone_gains_30_percent():
    def score(source):
        namespace = {}
        try:
            exec(source, namespace)
            circles = evaluate.read_circles(namespace["pack"]())
            evaluate.validate(circles)
        except evaluate.Invalid, ArithmeticError:
            return 0
        return evaluate.measure(circles)["combined_score"]

    rng, step, best = random.Random(0), INITIAL_STEP, (FOLDER / "initial.py").read_bytes()
    start = top = score(best)
    for _ in range(300):
        child = tune({"main.py": best}, rng, step).changes["main.py"]
        result = score(child)
        step = adapt_step(step, result > top)
        top, best = max((top, best), (result, child))
    assert top >= 1.3 * start
