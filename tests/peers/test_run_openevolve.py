import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from germline.adapters.peers import modules, run_openevolve
from germline.adapters.peers.modules.openevolve.evaluation_result import EvaluationResult

MODULES = Path(modules.__file__).parent


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Run an evaluator's source; in this process, unless it needs one of its own."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/main.py").write_text("ANSWER = 42\n")

    def evaluate(source, process=False, **options):
        (tmp_path / "evaluator.py").write_text(dedent(source))
        flags = {
            "--program_path": tmp_path / "checkout/main.py",
            "--results_dir": tmp_path / "results",
            "--evaluator": tmp_path / "evaluator.py",
            "--options": json.dumps(options),
        }
        argv = [str(word) for pair in flags.items() for word in pair]
        if process:
            command = [sys.executable, "-S", run_openevolve.__file__, *argv]
            subprocess.run(command, env={"PYTHONPATH": str(MODULES)}, check=True)
        else:
            run_openevolve.main(argv)
        verdict = json.loads((tmp_path / "results/correct.json").read_text())
        assert verdict["correct"] == (verdict["error"] is None)
        return json.loads((tmp_path / "results/metrics.json").read_text()), verdict["error"]

    yield evaluate
    sys.modules.pop("evaluator", None)


def returning(direct=None, *stages):
    lines = [
        "from math import inf, nan",
        "import numpy as np",
        f"from {EvaluationResult.__module__} import EvaluationResult as Result",
        f"def evaluate(path): return {direct}",
    ]
    lines += [f"def evaluate_stage{n}(path): return {each}" for n, each in enumerate(stages, 1)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("result", "fitness"),
    [
        ("{'combined_score': 0.25, 'other': 9}", 0.25),
        ("{'combined_score': np.float32(0.5), 'count': np.int64(3)}", 0.5),
        ("{'a': 1, 'b': 2.0, 'flag': True, 'text': 'x', 'gap': nan, 'complexity': 99}", 1.5),
        ("{'complexity': 4, 'diversity': 2}", 3),
        ("{'combined_score': 0.0}", 0),
        ("{'combined_score': -0.0, 'error': 0.0}", 0),
        ("{'error': 0.5, 'speedup': 1.5, 'timeout': False}", 1),
        ("{'accuracy': 0.5, 'error': ''}", 0.5),
        ("Result({'combined_score': 0.5}, {'error': 'one case of two failed'})", 0.5),
    ],
)
def test_fitness(evaluate, result, fitness):
    metrics, error = evaluate(returning(result))
    assert (metrics["combined_score"], error) == (fitness, None)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("0.9", "returned 0.9, not a dictionary"),
        ("None", "returned None"),
        ("{}", "no score"),
        ("{'metrics': {'a': 0}, 'why': 'no pipeline'}", "no pipeline"),
        ("{'error': 0.0}", "no score"),
        ("{'error': 0.0, 'timeout': True}", "timeout"),
        ("{'combined_score': 0.7, 'error': 'overlap'}", "overlap"),
        ("{'combined_score': nan, 'a': 1}", "NaN"),
        ("{'combined_score': inf}", "not finite"),
        ("{'a': nan}", "not finite"),
        ("{'combined_score': None, 'a': 1}", "not a number"),
        ("{'combined_score': 0.0, 'validity': 0.0}", "validity"),
        ("Result({'score': 0.0, 'compiled': 1.0}, {'error': 'it panicked'})", "it panicked"),
    ],
)
def test_an_error_is_never_a_score(evaluate, result, message):
    metrics, error = evaluate(returning(result))
    assert message in error
    assert metrics["combined_score"] == 0


STAGES = returning(
    "{'combined_score': 9}",
    "{'combined_score': 0.6, 'one': 1}",
    "{'combined_score': 0.7, 'two': 1}",
    "{'combined_score': 0.2, 'three': 1}",
)


@pytest.mark.parametrize(
    ("options", "fitness", "names"),
    [
        ({}, 0.7, "one two"),
        ({"cascade_thresholds": [0.6, 0.7]}, 0.2, "one two three"),
        ({"cascade_thresholds": [0.61, 0]}, 0.6, "one"),
        ({"cascade_thresholds": [0]}, 0.7, "one two"),
        ({"cascade_evaluation": False}, 9, ""),
    ],
)
def test_thresholds_gate_the_stages(evaluate, options, fitness, names):
    metrics, error = evaluate(STAGES, **options)
    assert (metrics["combined_score"], error) == (fitness, None)
    assert list(metrics["public"]) == ["combined_score", *names.split()]


def test_evaluator_args_reach_evaluate(evaluate):
    source = "def evaluate(path, size=1): return {'size': size}"
    assert evaluate(source, evaluator_args={"size": 3})[0]["combined_score"] == 3


def test_the_model_hears_which_threshold_was_missed(evaluate):
    feedback = evaluate(STAGES)[0]["text_feedback"]
    assert "after stage 2" in feedback
    assert "needs 0.75" in feedback


def test_stages_without_a_combined_score_are_merged_and_averaged(evaluate):
    source = returning(None, "{'ran': 1, 'error': 0.0}", "{'a': 0.5, 'size': 70, 'ok': True}")
    assert evaluate(source, feature_dimensions=["size"])[0]["combined_score"] == 0.75


@pytest.mark.parametrize("second", ["1 / 0", "None", "{'error': 'too slow'}", "{'error': 0.0}"])
def test_a_later_failure_does_not_keep_the_earlier_score(evaluate, second):
    metrics, error = evaluate(returning(None, "{'combined_score': 1.0}", second))
    assert error is not None
    assert metrics["combined_score"] == 0


def test_artifacts_become_files_and_feedback(evaluate, tmp_path):
    artifacts = {"log": "né", "../up": b"\0", "a/b": "x" * 30_000, "a b": {"n": 1}, "": "blank"}
    metrics, _ = evaluate(returning(f"Result({{'a': 1}}, {artifacts!r})"))
    files = {path.name: path.read_bytes() for path in (tmp_path / "results/artifacts").iterdir()}
    assert (files["log"], files["_._up"], len(files["a_b"])) == ("né".encode(), b"\0", 30_000)
    assert len(files) == len(artifacts)
    assert "log: né" in metrics["text_feedback"]
    assert 'a b: {"n": 1}' in metrics["text_feedback"]
    assert "../up" not in metrics["text_feedback"]
    assert len(metrics["text_feedback"]) < 21_000


def test_an_evaluator_may_be_async(evaluate):
    assert evaluate("async def evaluate(path): return {'a': 3}")[0]["combined_score"] == 3


def test_siblings_and_spawned_workers_with_only_the_standard_library(evaluate, tmp_path):
    (tmp_path / "settings.py").write_text("BONUS = 1")
    source = """
        import multiprocessing, runpy
        from openevolve.evaluation_result import EvaluationResult
        from settings import BONUS
        def work(path):
            return EvaluationResult({"combined_score": runpy.run_path(path)["ANSWER"] + BONUS})
        def evaluate(path):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(work, [path])
    """
    assert evaluate(source, process=True)[0]["combined_score"] == 43


def test_the_evaluators_own_set_up_is_not_blamed_on_the_candidate(evaluate):
    with pytest.raises(ModuleNotFoundError):
        evaluate("import not_installed")
    with pytest.raises(SystemExit, match="cascade_thresholds"):
        evaluate(STAGES, thresholds=[1])


def test_evaluation_result():
    result = EvaluationResult.from_dict({"a": 1})
    assert (result.to_dict(), result.has_artifacts()) == ({"a": 1}, False)
    result.artifacts.update(text="é", data=b"123")
    assert result.get_artifact_keys() == ["text", "data"]
    assert (result.get_artifact_size("none"), result.get_total_artifact_size()) == (0, 5)
