"""Stopping, carrying on, and changing one's mind in between."""

import json
import shutil
import signal

import pytest

from germline.store import Store
from support.model_server import Fault, ModelServer
from support.runs import (
    candidates,
    diff,
    germline,
    git,
    make_task,
    nudge,
    result,
    start,
    wait_for,
    with_model,
)


@pytest.fixture
def task(tmp_path):
    return make_task(tmp_path / "task")


@pytest.fixture
def run(task, tmp_path):
    germline("run", task, "--results-dir", tmp_path / "run", "--generations", 20)
    return tmp_path / "run"


def population(run):
    tips = git(run, "for-each-ref", "--format=%(objectname)", "refs/heads/population").split()
    return [row for row in candidates(run) if row.commit in tips]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_live_run_has_one_driver_and_stops_on_a_signal(task, tmp_path, number):
    run = tmp_path / "run"
    with start("run", task, "--results-dir", run, "--generations", 10**6) as driver:
        try:
            wait_for(lambda: (run / "result.json").exists() and result(run)["generations"] > 5)
            assert f"pid {driver.pid}" in germline("resume", run, ok=False).stderr
            assert "running" in germline("status", run).stdout
            git(run, "pack-refs", "--all")
        finally:
            driver.send_signal(number)
        _, errors = driver.communicate(timeout=60)
    if number != signal.SIGKILL:
        assert driver.returncode == 128 + number
        assert "germline resume" in errors and "Traceback" not in errors
    stopped = json.loads(germline("status", run, "--json").stdout)
    assert stopped["state"] == "interrupted"
    germline("resume", run, "--generations", stopped["generations"] + 5, "--seed", 7)
    assert [row.status for row in candidates(run)] == ["ok"] * (stopped["generations"] + 6)
    git(run, "fsck", "--strict")


def test_models_budgets_and_workers_may_change(run):
    with ModelServer(nudge) as server:
        germline("resume", run, "--generations", 30, "--workers", 1, *with_model(server))
        germline("resume", run, "--generations", 40, "--model", "second")
    rows = candidates(run)
    assert {row.model for row in rows[21:31]} - {None} == {"scripted"}
    assert {row.model for row in rows[31:]} - {None} == {"second"}
    assert result(run)["evaluations"] == 41


def test_a_mirror_clone_resumes_where_the_task_has_moved(run, task, tmp_path):
    clone, moved = tmp_path / "clone", task.rename(tmp_path / "moved")
    git(tmp_path, "clone", "--mirror", run, clone / ".git")
    before = candidates(run)
    shutil.rmtree(run)
    assert "--task" in germline("resume", clone, ok=False).stderr
    germline("resume", clone, "--task", moved, "--generations", 25)
    assert candidates(clone)[:21] == before
    assert result(clone)["evaluations"] == 26
    assert (clone / "best/results/metrics.json").is_file()


def test_the_population_is_read_back_from_the_branches(run):
    for branch in git(run, "branch", "--list", "population/*").split():
        git(run, "branch", "--force", branch, "gen_3")
    germline("resume", run, "--generations", 21, "--set", "algorithm.operators={tune: 1}")
    assert candidates(run)[21].parents == (3,)


def test_a_leader_from_outside_the_population_is_bred_from(run):
    """Once lower is better, the start beats every member."""
    for branch in git(run, "branch", "--list", "population/*").split():
        git(run, "branch", "--force", branch, "best")
    germline("resume", run, "--set", "minimize=true")
    assert result(run)["best_generation"] == 0
    assert 0 in {row.generation for row in population(run)}


def test_a_changed_evaluator_never_ranks_old_scores_with_new(run, task):
    make_task(task, before='metrics["combined_score"] = -100 - 7 / (1 - metrics["combined_score"])')
    assert "evaluator has changed" in germline("resume", run, "--generations", 25).stderr
    rows = [json.loads(line) for line in germline("candidates", run, "--json").stdout.splitlines()]
    current = [row["score"] for row in rows if not row["stale"]]
    assert result(run)["best_score"] == max(current) < -50
    assert result(run)["start_score"] == -101
    assert all(row.score < -50 for row in population(run))


def test_reevaluate_scores_again_and_chooses_the_leader_again(task, tmp_path):
    (sign := tmp_path / "sign").write_text("1")
    make_task(task, before=f'metrics["combined_score"] *= int(open("{sign}").read())')
    run = tmp_path / "run"
    germline(
        "run", task, "--results-dir", run, "--generations", 9, "--set", f"sandbox.read=[{sign}]"
    )
    old = candidates(run)
    sign.write_text("-1")
    output = germline("reevaluate", run, "gen_2").stdout
    assert output == f"gen_2: {old[2].score} -> {-old[2].score}\n"
    assert result(run)["evaluations"] == 11
    germline("reevaluate", run)
    assert result(run)["best_score"] == max(-row.score for row in old)


def test_a_folder_that_holds_something_else_is_left_alone(run, task, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").write_text("mine")
    germline("run", task, "--results-dir", tmp_path / "notes", ok=False)
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["mine.txt"]

    with Store.init(tmp_path / "library") as store:
        store.create({"a.txt": b"a"}, {"text": ["*.txt"]})
    output = germline("run", task, "--results-dir", tmp_path / "library", ok=False)
    assert "not a run" in output.stderr

    before = candidates(run), (run / "experiment_config.yaml").read_text()
    output = germline("run", make_task(tmp_path / "other", size=3), "--results-dir", run, ok=False)
    assert "another start" in output.stderr
    assert (candidates(run), (run / "experiment_config.yaml").read_text()) == before


def test_branches_follow_a_live_run_and_a_kill_loses_no_move(task, tmp_path):
    run = tmp_path / "run"
    # In an archive that never fills, every scored candidate keeps a branch.
    settings = ("--set", "algorithm.archive_size=10000", "--set", "algorithm.operators={tune: 1}")

    def waiting_moves():
        with Store.open(run, read_only=True) as store:
            return dict(store.records.scan("move"))

    with start("run", task, "--results-dir", run, "--generations", 10**6, *settings) as driver:
        try:
            wait_for(lambda: (run / "result.json").exists())
            wait_for(lambda: git(run, "branch", "--list", "population/archive/5"))
            wait_for(waiting_moves)
        finally:
            driver.kill()
    germline("resume", run, "--generations", 1)
    assert not waiting_moves()
    assert {row.generation for row in candidates(run)[1:] if row.status == "ok"} <= {
        row.generation for row in population(run)
    }


def test_a_set_up_that_breaks_in_mid_run_stops_it_and_names_whom_it_failed(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "table").touch()
    task, run = make_task(tmp_path / "task", before=f'open("{data}/table")'), tmp_path / "run"

    def reply(request):
        if request.number == 4:
            (data / "table").unlink()
        return nudge(request)

    with ModelServer(reply) as server:
        flags = with_model(server, f"sandbox.read=[{data}]", "algorithm.operators={diff: 1}")
        flags += ["--workers", 1, "--concurrency", 1, "--generations", 12]
        error = germline("run", task, "--results-dir", run, *flags, ok=False).stderr
        assert (
            "the start can no longer be evaluated" in error
            and "reevaluate RUN gen_5 gen_6`" in error
        )
        assert server.count == 7
        (data / "table").touch()
        germline("reevaluate", run, "gen_5", "gen_6")
        germline("resume", run)
    assert [row.status for row in candidates(run)] == ["ok"] * 13


def test_candidates_that_lack_a_library_do_not_stop_the_run(task, tmp_path):
    def reply(request):
        return diff("WEIGHTS = {", f"import absent_{request.number}\nWEIGHTS = {{")

    with ModelServer(reply) as server:
        flags = with_model(server, "algorithm.operators={diff: 1}", "algorithm.repair_weight=0")
        germline("run", task, "--results-dir", tmp_path / "run", "--generations", 8, *flags)
    assert result(tmp_path / "run")["outcomes"] == {"ok": 1, "incorrect": 8}


def test_a_repair_that_a_kill_interrupts_is_not_bought_twice(task, tmp_path):
    def reply(request):
        if request.number == 0:
            return diff('    "w0": 0.0,', '    "w0": one,')
        if request.number == 1:
            return Fault(hang=True)
        return diff("WEIGHTS = {", f"N = {request.number}\nWEIGHTS = {{") + mend(request)

    def mend(request):
        return diff('    "w0": one,', '    "w0": 1.0,') if "NameError" in request.prompt else ""

    run, flags = tmp_path / "run", ["--generations", 4, "--concurrency", 1, "--workers", 1]
    with ModelServer(reply) as server:
        flags += with_model(server, "algorithm.operators={diff: 1}", "algorithm.repair_weight=1e9")
        with start("run", task, "--results-dir", run, *flags) as driver:
            try:
                wait_for(lambda: server.count == 2)
            finally:
                driver.kill()
        germline("resume", run)
    assert [row.operator for row in candidates(run)] == ["start", "diff", "repair", "diff", "diff"]
