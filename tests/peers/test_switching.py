"""The peers' task layouts through the command line, with neither package installed."""

import json
import subprocess
import sys

import pytest

from support.model_server import ModelServer

PROGRAM = "# EVOLVE-BLOCK-START\nSIZE = 1\n# EVOLVE-BLOCK-END\ndef run(seed=0): return SIZE\n"
EDIT = "<<<<<<< SEARCH\nSIZE = 1\n=======\nSIZE = 2\n>>>>>>> REPLACE"

SHINKA_EVALUATOR = """
import sys
from shinka.core import run_shinka_eval

def aggregate(sizes):
    return {"combined_score": sum(sizes), "text_feedback": "Too small.", "extra_data": sizes}

flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
runs = int(flags["--runs"])
run_shinka_eval(flags["--program_path"], flags["--results_dir"], "run", runs, None, aggregate)
"""
SHINKA_LAUNCHER = """
job = LocalJobConfig(time="00:02:00", extra_cmd_args={"runs": 3})
evo = EvolutionConfig(
    task_sys_msg="Make it larger.", num_generations=1, patch_types=["diff"], llm_models=["theirs"]
)
"""
OPENEVOLVE_EVALUATOR = """
import pathlib, runpy
from openevolve.evaluation_result import EvaluationResult

def evaluate_stage1(path):
    pathlib.Path(path).with_suffix(".built").touch()
    return {"combined_score": 1.0}

def evaluate(path):
    size = runpy.run_path(path)["run"]()
    return EvaluationResult({"combined_score": 3 * size, "size": size}, {"hint": "Too small."})

evaluate_stage2 = evaluate
"""
OPENEVOLVE_CONFIG = """
max_iterations: 1
llm: {{api_base: "{url}", api_key: not-a-real-key, primary_model: theirs}}
prompt: {{system_message: Make it larger.}}
database: {{num_islands: 1, feature_dimensions: [size, complexity]}}
"""


def germline(*arguments, cwd):
    command = [sys.executable, "-m", "germline.adapters.cli", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("peer", "unused", "left"),
    [
        ("shinka", "evo_config.llm_models", "extra.pkl"),
        ("openevolve", "llm.api_base", "artifacts/hint"),
    ],
)
def test_a_task_runs_unchanged_on_the_users_own_model(tmp_path, peer, unused, left):
    with ModelServer(lambda request: EDIT) as ours, ModelServer(lambda request: EDIT) as theirs:
        files = {
            "shinka/initial.py": PROGRAM,
            "shinka/evaluate.py": SHINKA_EVALUATOR,
            "shinka/run_evo.py": SHINKA_LAUNCHER,
            "openevolve/initial_program.py": PROGRAM,
            "openevolve/evaluator.py": OPENEVOLVE_EVALUATOR,
            "openevolve/config.yaml": OPENEVOLVE_CONFIG.format(url=theirs.url),
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        flags = [
            "--model",
            "ours",
            "--base-url",
            ours.url,
            "--set",
            "algorithm.operators={diff: 1}",
        ]
        run = germline("run", peer, "--results-dir", "run", *flags, cwd=tmp_path)

    lines = germline("candidates", "run", "--json", cwd=tmp_path).stdout.splitlines()
    assert [json.loads(line)["score"] for line in lines] == [3, 6]
    assert (tmp_path / "run/gen_0/results" / left).is_file()
    assert unused in run.stderr
    assert len(list((tmp_path / peer).iterdir())) == 3

    request = ours.requests[0]
    assert "Make it larger." in request.prompt
    assert "Too small." in request.prompt
    assert (request.model, theirs.requests) == ("ours", [])
    assert "not-a-real-key" not in request.key + run.stderr
