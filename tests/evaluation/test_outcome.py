import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.evaluation.outcome import Unusable, read_finished, read_outcome

CORRECT = '{"correct": true, "error": null}'


def outcome_of(folder, metrics, verdict=CORRECT):
    for name, content in (("metrics.json", metrics), ("correct.json", verdict)):
        if content is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_outcome(folder)


def test_each_key_has_its_place(tmp_path):
    metrics = {"combined_score": 2, "public": {"a": 1}, "private": {"b": 2}, "size": 3, "a": 0}
    metrics |= {"text_feedback": ["one", "two"], "per_task": {"t": 0.5}}
    outcome = outcome_of(tmp_path, json.dumps(metrics))
    assert (outcome.status, outcome.score, outcome.error_message) == ("ok", 2.0, None)
    assert (outcome.metrics, outcome.private_metrics) == ({"a": 1, "size": 3}, {"b": 2})
    assert (outcome.feedback, outcome.task_scores) == ("one\ntwo", {"t": 0.5})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding):
    assert outcome_of(tmp_path, '{"combined_score": 1.5}\r\n'.encode(encoding)).score == 1.5


@pytest.mark.parametrize(
    ("metrics", "verdict", "cause"),
    [
        ('{"combined_score": 9}', '{"correct": false, "error": "overlap"}', "overlap"),
        (None, '{"correct": false}', "marked the program as incorrect"),
        ('{"combined_score": 9}', None, "no correct.json"),
        ('{"score": 9}', CORRECT, "no combined_score"),
        ('{"combined_score": NaN}', CORRECT, "not a finite number"),
        ('{"combined_score": -Infinity}', CORRECT, "not a finite number"),
        ('{"combined_score": 1e999}', CORRECT, "not a finite number"),
        ('{"combined_score": 1' + "0" * 400 + "}", CORRECT, "not a finite number"),
        ('{"combined_score": null}', CORRECT, "not a finite number"),
        ('{"combined_score": "high"}', CORRECT, "not a finite number"),
    ],
)
def test_an_incorrect_program_has_no_score(tmp_path, metrics, verdict, cause):
    outcome = outcome_of(tmp_path, metrics, verdict)
    assert (outcome.status, outcome.score) == ("incorrect", None)
    assert cause in outcome.error_message


@pytest.mark.parametrize(
    ("metrics", "verdict", "cause"),
    [
        (None, None, "no metrics.json"),
        (None, CORRECT, "no metrics.json"),
        ('{"combined_sc', CORRECT, "not valid JSON"),
        (b'{"a": "\xff"}', CORRECT, "not valid JSON"),
        ("[1]", CORRECT, "must hold an object"),
        ('{"combined_score": 1}', '{"correct": "false"}', "true or false"),
        ('{"combined_score": 1, "public": [1]}', CORRECT, "must be an object"),
        ('{"combined_score": 1, "per_task": {"a": NaN}}', CORRECT, "per_task"),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", CORRECT, "nested"),
        pytest.param("[" * 200_000, CORRECT, "nested", id="bottomless"),
        pytest.param('{"a": "' + "x" * 5_000_000 + '"}', CORRECT, "larger than", id="huge"),
    ],
)
def test_malformed_results_name_their_fault(tmp_path, metrics, verdict, cause):
    with pytest.raises(Unusable, match=cause):
        outcome_of(tmp_path, metrics, verdict)
    assert read_finished(tmp_path) is None


texts = st.text(st.characters(codec=None), max_size=5) | st.just("\ud800")
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
keys = st.sampled_from(["combined_score", "public", "private", "text_feedback", "per_task", "x"])


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.dictionaries(keys, values), st.booleans() | values, values)
def test_any_outcome_is_strict_json_and_only_ok_has_a_score(metrics, correct, error):
    with tempfile.TemporaryDirectory() as folder:
        verdict = json.dumps({"correct": correct, "error": error})
        try:
            outcome = outcome_of(Path(folder), json.dumps(metrics), verdict)
        except Unusable as fault:
            assert str(fault).encode()
            return
    json.dumps(outcome.model_dump(), allow_nan=False, ensure_ascii=False).encode()
    assert (outcome.score is not None) == (outcome.status == "ok") == (not outcome.error_message)
