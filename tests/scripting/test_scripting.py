"""The Python front, with real evaluators."""

import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from germline.adapters import scripting
from germline.adapters.scripting import AskTell, BudgetReached, Refused
from germline.evolve.errors import GermlineError, SetupError
from support.model_server import ModelServer
from support.runs import candidates, environment, git, make_task, nudge, result, wait_for

ROOT = Path(__file__).parents[2]


def setting(parent, name, value):
    text = re.sub(f'"{name}": .*,', f'"{name}": {value},', parent.files["main.py"])
    return {"main.py": text}


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=environment(), **options
    )


async def test_run_works_inside_a_running_loop_and_carries_a_run_on(tmp_path):
    task = make_task(tmp_path / "task", settings={"evaluator": {"script": "evaluate.py"}})
    run = tmp_path / "run"
    with ModelServer(nudge) as server:
        winner = scripting.run(
            task,
            results_dir=run,
            generations=8,
            model="scripted",
            base_url=server.url,
            evaluator={"timeout": 100},
            **{"algorithm.operators": {"diff": 1}},
        )
        assert winner.score == max(each.score for each in candidates(run)) > -6
        assert winner.files == {"main.py": (run / "best/main.py").read_text()}
        assert winner.summary.model_calls == server.count >= 8
        assert winner.store.best == winner.snapshot
        again = await scripting.run_async(run, generations=10)
    assert (again.summary.generations, again.summary.state) == (10, "finished")


def test_mistakes_reach_the_caller(tmp_path):
    task = make_task(tmp_path / "task")
    for start in (scripting.run, AskTell):
        with pytest.raises(SetupError, match="did you mean 'samples'"):
            start(task, results_dir=tmp_path / "run", sampels=2)
    (task / "initial.py").write_text("import not_installed\n")
    with pytest.raises(SetupError, match="the start could not be evaluated"):
        AskTell(task, results_dir=tmp_path / "run")


def test_ask_and_tell_selects_caches_refuses_and_keeps_to_the_budget(tmp_path):
    task, run = make_task(tmp_path / "task"), tmp_path / "run"
    with AskTell(task, results_dir=run, generations=12, algorithm={"islands": 1}) as search:
        start = search.ask()
        child = search.tell(start, setting(start, "w0", 1), "Set w0")
        assert (start.score, child.score, child.generation) == (-6, -5, 1)
        assert search.tell(start, setting(start, "w0", 1)).generation == 1
        broken = search.tell(child, setting(child, "w1", "oops"))
        assert (broken.score, broken.results.status) == (None, "incorrect")
        with pytest.raises(Refused, match="outside"):
            search.tell(start, {"main.py": start.files["main.py"].replace("= 7", "= 8")})
        with pytest.raises(Refused, match="fits no component"):
            search.tell(start, {"other.py": ""})
        chosen = [search.ask().generation for _ in range(60)]
        assert set(chosen) == {0, 1} and chosen.count(1) > chosen.count(0)

        def tell(number):
            try:
                return search.tell(child, setting(child, "w2", number / 20)).generation
            except BudgetReached:
                return None

        with ThreadPoolExecutor(4) as threads:
            assert sorted(filter(None, threads.map(tell, range(1, 15)))) == [*range(3, 13)]
        assert [*search] == []
    winner = search.close()
    assert winner.score == max(each.score for each in candidates(run) if each.score)
    assert (winner.summary.evaluations, winner.summary.reason) == (13, "reached generation 12")
    assert git(run, "log", "-1", "--format=%s", "gen_1") == "Set w0\n"
    with pytest.raises(GermlineError, match="closed"):
        search.ask()

    assert scripting.run(run, generations=15).summary.generations == 15
    with AskTell(run, generations=16) as search:
        assert search.ask().score >= -6


def test_an_error_in_the_loop_leaves_a_resumable_run(tmp_path):
    task, run = make_task(tmp_path / "task"), tmp_path / "run"
    with pytest.raises(ZeroDivisionError), AskTell(task, results_dir=run):
        raise ZeroDivisionError
    assert result(run)["state"] == "interrupted"


def test_a_search_that_is_never_closed_stops_cleanly_at_exit(tmp_path):
    task, run = make_task(tmp_path / "task"), tmp_path / "run"
    script = f"""
from germline.adapters.scripting import AskTell
AskTell({str(task)!r}, results_dir={str(run)!r}).ask()
"""
    with python("-c", script) as process:
        assert process.communicate(timeout=100) == ("", "")
    assert result(run)["state"] == "interrupted"


def test_a_candidate_that_was_told_just_before_a_kill_is_admitted(tmp_path):
    wait = f'while weights["w0"] and not pathlib.Path({str(tmp_path / "go")!r}).exists(): pass'
    wait = wait.replace("pass", '__import__("time").sleep(0.02)')
    task, run = make_task(tmp_path / "task", before=wait), tmp_path / "run"
    script = f"""
from germline.adapters.scripting import AskTell
search = AskTell({str(task)!r}, results_dir={str(run)!r})
parent = search.ask()
search.tell(parent, {{"main.py": parent.files["main.py"].replace("0.0", "1.0", 1)}})
"""
    with python("-c", script) as process:
        wait_for(lambda: process.poll() is not None or (run / "gen_1").exists())
        process.kill()
    assert candidates(run)[1].status == "pending"
    (tmp_path / "go").touch()
    with AskTell(run, sandbox={"read": [tmp_path / "go"]}) as search:
        assert candidates(run)[1].score == -5
        parent = search.ask()
        assert search.tell(parent, setting(parent, "w1", 1)).generation == 2


def test_an_interrupt_stops_run_cleanly(tmp_path):
    task, run = make_task(tmp_path / "task"), tmp_path / "run"
    script = f"""
import signal
from germline.adapters import scripting
signal.signal(signal.SIGINT, signal.default_int_handler)
scripting.run({str(task)!r}, results_dir={str(run)!r}, generations=10**6)
"""
    with python("-c", script) as process:
        wait_for(lambda: process.poll() is not None or (run / "gen_3").exists())
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=100)[1].endswith("KeyboardInterrupt\n")
    assert result(run)["state"] == "interrupted"


@pytest.mark.parametrize("script", ["run_from_python.py", "ask_and_tell.py"])
def test_the_example_scripts_run(script, tmp_path):
    with python(ROOT / "scripts" / script, tmp_path / "run") as process:
        output, errors = process.communicate(timeout=200)
    assert (process.returncode, errors) == (0, "")
    assert "score" in output and result(tmp_path / "run")["generations"] == 20


async def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_task(tmp_path / "my-task")
    page = (ROOT / "docs/scripting.md").read_text()
    names = {"improve": lambda text, results: text.replace("0.0,", "0.5,", 1).replace("5,", "55,")}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["winner"].score > -6
