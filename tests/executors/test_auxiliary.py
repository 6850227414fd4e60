"""Auxiliary evaluators and evaluators that are functions."""

import json
import re
from pathlib import Path

import pytest

from germline.evolve.errors import SetupError
from support.evaluating import open_bench, write

HEADER = """
import json, os, sys
out, primary = sys.argv[4] + "/metrics.json", os.environ["GERMLINE_PRIMARY_RESULTS"]
"""
SCRIPTS = {
    "reads": """
found = json.load(open(primary + "/metrics.json"))
json.dump({"twice": 2 * found["combined_score"], "private": {"hidden": 1}}, open(out, "w"))
""",
    "rewrites": """
open(primary + "/metrics.json", "w").write('{"combined_score": 99}')
open(primary + "/correct.json", "w").write('{"correct": false}')
""",
    "garbles": "open(out, 'w').write('{')",
    "floods": "json.dump({'text': 'x' * 100_000}, open(out, 'w'))",
    "exits": "open(out, 'w').write('{\"half\": 1}'); sys.exit(3)",
}


@pytest.mark.parametrize("confined", [True, False])
async def test_no_auxiliary_evaluator_changes_the_verdict(tmp_path, confined):
    write(tmp_path / "extra", {f"{name}.py": HEADER + text for name, text in SCRIPTS.items()})
    scripts = [tmp_path / f"extra/{name}.py" for name in SCRIPTS]
    async with open_bench(tmp_path, auxiliary=scripts, sandbox={"enabled": confined}) as bench:
        outcome = await bench.run("score = 2")
    assert (outcome.status, outcome.score) == ("ok", 2)
    assert outcome.metrics == {"seen": None, "reads.twice": 4}
    errors = {f"{name}.error" for name in SCRIPTS if name != "reads"}
    assert outcome.private_metrics.keys() == errors | {"reads.hidden"}
    merged = json.loads((bench.results / "metrics.json").read_text())
    assert (merged["combined_score"], merged["public"]) == (2, outcome.metrics)
    assert json.loads((bench.results / "correct.json").read_text())["correct"] is True
    assert [path.name for path in bench.results.parent.iterdir()] == ["results"]


async def test_a_missing_auxiliary_evaluator_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"evaluator\.auxiliary names .*gone\.py"):
        async with open_bench(tmp_path, auxiliary=[tmp_path / "gone.py"]):
            pass


@pytest.mark.parametrize(
    ("function", "status", "score"),
    [("returns", "ok", 3), ("writes", "ok", 4), ("both", "ok", 5), ("absent", "crashed", None)],
)
async def test_a_function_returns_or_writes_its_results(tmp_path, function, status, score):
    source = """
        async def returns(program_path, results_dir, size):
            import numpy

            return {"combined_score": numpy.float32(size), "error": 0.5}

        def both(program_path, results_dir, size):
            open(f"{results_dir}/metrics.json", "w").write('{"combined_score": 5}')
            return {"combined_score": 5}

        def writes(results_dir, program_path, size):
            open(f"{results_dir}/metrics.json", "w").write('{"combined_score": 4}')
            open(f"{results_dir}/correct.json", "w").write('{"correct": true}')
            return {"combined_score": 0}

        if __name__ == "__main__":
            raise SystemExit("not as a script")
    """
    async with open_bench(tmp_path, source=source, function=function, args={"size": 3}) as bench:
        outcome = await bench.run()
    assert (outcome.status, outcome.score) == (status, score)
    assert outcome.metrics == ({"error": 0.5} if function == "returns" else {})
    assert status == "ok" or "defines no function absent" in outcome.error_message


async def test_the_documented_auxiliary_evaluator_runs(tmp_path):
    docs = (Path(__file__).parents[2] / "docs/scaling.md").read_text()
    write(tmp_path, {"length.py": re.search(r"```python\n(# length.py.*?)```", docs, re.DOTALL)[1]})
    async with open_bench(tmp_path, auxiliary=[tmp_path / "length.py"]) as bench:
        assert (await bench.run("score = 1")).metrics["length.lines"] == 2
