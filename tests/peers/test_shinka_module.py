import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from germline.adapters.peers import modules
from germline.adapters.peers.modules.shinka.core import run_shinka_eval
from germline.adapters.peers.modules.shinka.utils import eval_stop, wolfram

MODULES = Path(modules.__file__).parent


def total(results):
    return {"combined_score": sum(results)}


@pytest.fixture
def evaluate(tmp_path):
    """Run the helper on a program, and check that the files say what it returned."""

    def evaluate(source="def run(seed): return seed", runs=3, aggregate=total, **options):
        (tmp_path / "main.py").write_text(source)
        results = tmp_path / "results"
        _, correct, error = run_shinka_eval(
            str(tmp_path / "main.py"),
            str(results),
            "run",
            runs,
            aggregate_metrics_fn=aggregate,
            **options,
        )
        verdict = json.loads((results / "correct.json").read_text())
        assert verdict == {"correct": correct, "error": error}
        assert correct == (error is None)
        return json.loads((results / "metrics.json").read_text()), error

    yield evaluate
    sys.modules.pop("program", None)


def test_runs_get_seeds_from_one_or_the_evaluators_keywords(evaluate):
    metrics, error = evaluate()
    assert (metrics["combined_score"], error) == (6, None)
    assert set(metrics) == {"combined_score", "execution_time_mean", "execution_time_std"}
    metrics, _ = evaluate(get_experiment_kwargs=lambda index: {"seed": 10**index})
    assert metrics["combined_score"] == 111


def test_invalid_results_are_aggregated_but_incorrect(evaluate):
    metrics, error = evaluate(runs=4, validate_fn=lambda n: (n == 1, f"parity {n % 2}"))
    assert error == "Validation failed: parity 0"
    assert metrics["combined_score"] == 10
    assert (metrics["num_valid_runs"], metrics["num_invalid_runs"]) == (1, 3)
    assert metrics["all_validation_errors"] == ["parity 0", "parity 1"]
    assert evaluate(validate_fn=lambda n: (False, None))[1].startswith("Validation failed")


@pytest.mark.parametrize("score", [math.nan, -math.inf, np.float32("inf"), None, "high"])
def test_a_score_must_be_a_finite_number(evaluate, score):
    _, error = evaluate(aggregate=lambda results: {"combined_score": score})
    assert error.startswith("combined_score is not")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def run(seed): raise ValueError('too wide')", "too wide"),
        ("def run(seed): assert False", "AssertionError"),
        ("def walk(): pass", "does not define 'run'"),
        ("import not_installed", "No module named 'not_installed'"),
        ("def run(:", "line 1"),
    ],
)
def test_an_exception_zeroes_the_metrics(evaluate, source, message):
    metrics, error = evaluate(source)
    assert message in error
    assert metrics["combined_score"] == metrics["num_valid_runs"] == 0
    metrics, _ = evaluate(source, default_metrics_on_error={"combined_score": -1})
    assert metrics["combined_score"] == -1


def test_a_rewritten_program_is_never_served_from_bytecode(evaluate):
    scores = [evaluate(f"def run(seed): return {n}", runs=1)[0]["combined_score"] for n in (1, 2)]
    assert scores == [1, 2]


def test_numpy_values_become_json(evaluate):
    public = {np.int64(1): np.eye(2), "ok": np.bool_(True), "long": np.longdouble(2), "at": Path()}
    metrics, error = evaluate(
        aggregate=lambda results: {"combined_score": np.float32(0.5), "public": public}
    )
    assert (metrics["combined_score"], error) == (0.5, None)
    assert metrics["public"] == {"1": [[1, 0], [0, 1]], "ok": True, "long": 2, "at": "."}


def test_extra_data_is_pickled_and_plotted(evaluate, tmp_path):
    class Figure:
        def savefig(self, path, **options):
            Path(path).touch()

    class Animation:
        def save(self, path, **options):
            Path(path).touch()

    def aggregate(results):
        return {"combined_score": 1, "extra_data": results}

    plots = [(Figure(), "a/b"), (Animation(), "film")]
    metrics, _ = evaluate(aggregate=aggregate, plotting_fn=lambda data: plots)
    assert "extra_data" not in metrics
    assert pickle.loads((tmp_path / "results/extra.pkl").read_bytes()) == [1, 2, 3]
    assert sorted(os.listdir(tmp_path / "results/plots")) == ["a_b.pdf", "a_b.png", "film.gif"]
    assert evaluate(aggregate=aggregate, plotting_fn=lambda data: 1 / 0)[1] is None


@pytest.mark.parametrize(
    ("method", "runs"), [("bayesian", 3), ("ci", 3), ("hybrid", 3), ("none", 9)]
)
def test_a_hopeless_program_stops_early(evaluate, method, runs):
    metrics, error = evaluate(runs=9, early_stop_method=method, early_stop_threshold=100)
    assert error is None
    assert metrics["early_stop"]["scores"] == list(range(1, runs + 1))
    assert metrics["early_stop"]["triggered"] == (runs < 9)


def test_early_stopping_reads_scores_as_told(evaluate):
    metrics, _ = evaluate(
        runs=9,
        early_stop_method="Bayesian",
        early_stop_threshold=100,
        early_stop_score_fn=lambda seed: 1000 + seed,
        early_stop_kwargs={"min_trials": 5},
    )
    report = metrics["early_stop"]
    assert (report["prediction"], report["runs_completed"]) == ("beats", 5)


@pytest.mark.parametrize(("trials", "critical"), [(2, 6.314), (3, 2.920), (6, 2.015), (31, 1.697)])
def test_the_interval_matches_students_table(trials, critical):
    scores = list(range(trials))
    error = np.std(scores, ddof=1) / math.sqrt(trials)
    rule = eval_stop.ConfidenceIntervalEarlyStop(0.9, min_trials=2)
    thresholds = [np.mean(scores) + critical * error * each for each in (-1.001, 0.999, 1.001)]
    predictions = [rule.check(scores, threshold).prediction for threshold in thresholds]
    assert predictions == ["beats", "uncertain", "fails"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run_workers": 0}, "at least 1"),
        ({"early_stop_method": "ci"}, "early_stop_threshold"),
        ({"early_stop_method": "ci", "run_workers": 2}, "sequential"),
        ({"early_stop_method": "luck", "early_stop_threshold": 1}, "choose from"),
    ],
)
def test_the_evaluators_own_mistakes_raise(evaluate, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**options)


def test_workers_keep_order_with_only_the_standard_library(tmp_path):
    (tmp_path / "main.py").write_text("import os\ndef run(seed): return seed, os.getpid()")
    (tmp_path / "real/shinka").mkdir(parents=True)
    (tmp_path / "real/shinka/__init__.py").write_text("raise ImportError('slow to import')")
    (tmp_path / "real/shinka/other.py").touch()
    (tmp_path / "evaluate.py").write_text(
        "import os, shinka.other, shinka.utils.eval_stop\n"
        "from shinka.core import run_shinka_eval\n"
        "def order(runs): return {'seeds': [seed for seed, pid in runs if pid != os.getpid()]}\n"
        "if __name__ == '__main__':\n"
        "    run_shinka_eval('main.py', '.', 'run', 5, None, order, run_workers=2)\n"
    )
    path = os.pathsep.join([str(MODULES), str(tmp_path / "real")])
    command = [sys.executable, "-S", "evaluate.py"]
    subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": path}, check=True)
    assert json.loads((tmp_path / "metrics.json").read_text())["seeds"] == [1, 2, 3, 4, 5]


def test_wolframscript_is_found_through_its_variable(monkeypatch):
    monkeypatch.setenv("WOLFRAMSCRIPT_BIN", sys.executable)
    assert wolfram.is_wolframscript_available()
    assert wolfram.build_wolframscript_argv(["-file", "x"]) == [sys.executable, "-file", "x"]
    monkeypatch.setenv("WOLFRAMSCRIPT_BIN", "not-installed")
    assert not wolfram.is_wolframscript_available()
    assert wolfram.escape_wolfram_string('a\\"b') == 'a\\\\\\"b'
