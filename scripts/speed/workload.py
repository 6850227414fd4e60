"""What the engines are timed on: a 100-line program with 20 weights, and a scripted model.

The model changes one weight, and half of its edits improve the score.
"""

import random
import re
from pathlib import Path

_FENCE = re.compile(r"```.*\n([^`]*+)```")
_WEIGHT = re.compile(r"(w\d+) = (\S+)")

PROGRAM = "\n".join(
    [
        "# EVOLVE-BLOCK-START",
        *(f"w{n:02} = 0.5" for n in range(20)),
        "# EVOLVE-BLOCK-END",
        *(
            f"\n\ndef term_{n}(x):\n    return x * (w{2 * n:02} + w{2 * n + 1:02})"
            for n in range(10)
        ),
        *(f"\n\ndef shift_{n}(x):\n    return x + {n}" for n in range(8)),
        "\n\ndef run(seed=0):",
        f"    terms = [{', '.join(f'term_{n}' for n in range(10))}]",
        "    values = [term(1.0) for term in terms]",
        "    return sum(values)\n",
    ]
)

_ARGUMENTS = """
parser = argparse.ArgumentParser()
parser.add_argument("--program_path")
parser.add_argument("--results_dir")
args = parser.parse_args()
"""
EVALUATORS = {
    "trivial": f"""import argparse, json, os, runpy
{_ARGUMENTS}
score = runpy.run_path(args.program_path)["run"]()
os.makedirs(args.results_dir, exist_ok=True)
for name, value in ("metrics", {{"combined_score": score}}), ("correct", {{"correct": True}}):
    with open(f"{{args.results_dir}}/{{name}}.json", "w") as file:
        json.dump(value, file)
""",
    "scientific": f"""import argparse
import numpy, scipy.optimize
from shinka.core import run_shinka_eval
{_ARGUMENTS}
run_shinka_eval(
    args.program_path, args.results_dir, "run", 1,
    aggregate_metrics_fn=lambda results: {{"combined_score": float(numpy.mean(results))}},
)
""",
}


def write_task(folder: Path, evaluator: str = "trivial") -> Path:
    folder.mkdir(parents=True)
    (folder / "initial.py").write_text(PROGRAM)
    (folder / "evaluate.py").write_text(EVALUATORS[evaluator])
    return folder


def answer(prompt: str, number: int) -> str:
    """A diff if one was asked for, and otherwise the whole program."""
    programs = [code for code in _FENCE.findall(prompt) if "def run(" in code and "w19 =" in code]
    programs = [code for code in programs if code.lstrip().startswith("# EVOLVE")]
    if not programs:
        return "- Keep changing one weight at a time."
    parent, draw = programs[-1], random.Random(number)
    line = draw.choice([*_WEIGHT.finditer(parent)])
    edited = f"{line[1]} = {float(line[2]) + draw.gauss(0, 0.1):.6f}"
    if "<<<<<<< SEARCH" in prompt:
        return f"<<<<<<< SEARCH\n{line[0]}\n=======\n{edited}\n>>>>>>> REPLACE\n"
    return f"```python\n{parent[: line.start()]}{edited}{parent[line.end() :]}```\n"
