"""The analysis agent, with a scripted model."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.service.history import Row, Standing
from germline.adapters.service.protocol import Observation, RunInfo
from germline.adapters.service.replies import read_reply
from germline.adapters.service.settings import AnalysisSettings
from support.agents import evolve
from support.evaluating import until
from support.model_server import ModelServer, in_turn
from support.remote import Service, driving, make_open_task
from support.runs import git, make_task, nudge, wait_for, with_model


def evaluator(name, expression):
    return f"""
## Evaluator: {name}
```python
import json, os, sys
source = open(sys.argv[2]).read()
json.dump({expression}, open(sys.argv[4] + "/metrics.json", "w"))
```
"""


def analysing(folder, task, model, *settings):
    return Service(folder, f"--task={task}", *with_model(model, *settings))


async def test_the_agent_diagnoses_and_adds_evaluators_that_pass_their_trial(tmp_path):
    task = make_open_task(tmp_path / "task", {"answers.txt": "42"}, description="Count upwards.")
    peek = f'{{"letters": len(source), "answers": os.path.exists("{task}/answers.txt")}}'
    first = "Go higher." + evaluator("size", peek) + evaluator("late", "1 / 0")
    first += evaluator("never", "{}")
    second = evaluator("late", '{"combined_score": 99}') + evaluator("never", "[]")
    limits = ["analysis.every=2", "analysis.calls=2"]
    with (
        ModelServer(in_turn(first, second)) as model,
        analysing(tmp_path / "service", task, model, *limits) as service,
    ):
        async with driving(task, tmp_path / "run", **service.settings) as driver:
            parent = driver.job("score = 1")
            await driver.executor.run(parent)
            await driver.executor.run(driver.job("score = 2", parent.snapshot))
            await until(lambda: driver.executor.advice)
            assert driver.executor.advice.startswith("Go higher.")
            assert '"size.letters"' in driver.executor.advice
            job = driver.job("score = 3")
            outcome = await driver.executor.run(job)
            await driver.run("score = 4")
            await until(lambda: "budget of 2 model calls" in service.log.read_text())
        service.kill()
        assert service.start().ask("analysis")[1]["evaluators"] == ["late", "size"]
    assert (outcome.score, outcome.metrics["late.combined_score"]) == (3, 99)
    assert outcome.metrics["size.answers"] is False
    merged = json.loads((job.results_dir / "metrics.json").read_text())
    assert merged["public"]["size.letters"] == job.snapshot.files["main.py"].size
    asked, repair = (each.prompt for each in model.requests)
    assert all(part in asked for part in ("Count upwards.", "gen_2 (from gen_1): 2.0", "score = 2"))
    assert "ZeroDivisionError" in repair
    branch = git(service.folder, "branch", "--list", "population/analysis/*").strip()
    assert git(service.folder, "show", f"{branch}:diagnosis.md") == "Go higher."


async def test_a_diagnosis_reaches_the_prompts_of_a_run_that_only_notifies(tmp_path):
    task = make_task(tmp_path / "task", before="metrics['private'] = {'held_out': 'unseen'}")
    advice = "The weights are too low."

    def propose(request):
        if request.number == 3:  # So that the run cannot end before the analysis is ready.
            wait_for(lambda: service.ask("analysis")[1]["diagnosis"])
        return nudge(request)

    with (
        ModelServer(lambda request: advice + evaluator("size", '{"lines": 7}')) as analyst,
        analysing(tmp_path / "service", task, analyst, "analysis.every=2") as service,
        ModelServer(propose) as proposer,
    ):
        await evolve(
            task,
            results_dir=tmp_path / "run",
            eval_service_url=service.url,
            models=[{"name": "scripted", "base_url": proposer.url}],
            algorithm={"operators": {"diff": 1}},
            budget={"generations": 8},
            concurrency=1,
            workers=1,
        )
    assert advice not in proposer.requests[0].prompt
    assert any(advice in each.prompt and "size.lines" in each.prompt for each in proposer.requests)
    assert "failed" not in service.log.read_text()
    assert not any("unseen" in each.prompt for each in analyst.requests)


@pytest.mark.parametrize(
    ("scores", "minimize", "woken"),
    [
        (range(12), False, [5, 10]),
        (range(12), True, [4, 9]),
        ([1, 2, None, None, None, 3, 0, 0, 0, 0], False, [5, 9]),
    ],
)
def test_it_wakes_every_so_often_and_once_on_a_plateau(scores, minimize, woken):
    run, rules = RunInfo(id="run", minimize=minimize), AnalysisSettings(every=5, plateau=3)
    standing, found = Standing(run=run), []
    for generation, score in enumerate(scores):
        outcome = Observation(status="crashed" if score is None else "ok", score=score)
        row = Row(generation=generation, snapshot="", parents=[], subject="", outcome=outcome)
        standing = standing.after(row, run)
        if standing.occasion(rules):
            found.append(standing.candidates)
            standing.analysed_at = standing.candidates
    assert found == woken


def test_a_score_from_an_earlier_evaluator_is_no_record_to_beat():
    run = RunInfo(id="run")
    standing = Standing(run=run)
    for fingerprint, score in [("old", 100), ("new", 2), ("new", 1)]:
        known = {"generation": 0, "snapshot": "", "parents": [], "subject": ""}
        outcome = Observation(status="ok", score=score)
        standing = standing.after(Row(**known, outcome=outcome, fingerprint=fingerprint), run)
    assert standing.best.outcome.score == 2


def test_replies_are_read_as_models_write_them():
    reply = "Try more.\r\n### evaluator: `Gap.py`\r\nIt is:\r\n````py\r\nx = '```'\r\n````\r\n"
    cut_off = "## Evaluator: other\n```python\nx ="
    assert read_reply(reply + cut_off) == ("Try more.", {"gap": "x = '```'\n"})


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.sampled_from(["## Evaluator: ", "a", "../", "\n", "```", "\ud800", " "])))
def test_any_reply_gives_plain_names(parts):
    diagnosis, written = read_reply("".join(parts) + "\n```\ncode\n```")
    assert all(name.isalnum() for name in written) and "\ud800" not in diagnosis
