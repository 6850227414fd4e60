"""An agent that writes only `_run`, in a run or outside one."""

import subprocess
import sys

import pytest

from germline.evolve.agent import Agent
from germline.evolve.errors import SetupError
from germline.evolve.evaluations import copy_outcomes
from germline.evolve.results import Trajectory
from germline.evolve.seen import keep_test_unseen
from germline.store import Store
from support.model_server import ModelServer
from support.rules_world import Rules, rules
from support.runs import germline, git, result, with_model

NOTEBOOK = """
import asyncio, pathlib, sys
from germline.evolve.agent import Agent
from germline.evolve.results import Trajectory

class Echo(Agent):
    async def _run(self, request):
        return Trajectory(output=request.prompt)

print(asyncio.run(Echo().ask("hello")), *Echo(folder=pathlib.Path(sys.argv[1])).snapshot.files)
"""


def test_it_needs_no_module_file_and_no_closing(tmp_path):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md]")
    (tmp_path / "prompt.md").write_text("Be brief.")
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, tmp_path], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("hello prompt.md\n", "")


def test_a_continued_run_is_not_tested_on_what_its_source_selected_on(tmp_path, monkeypatch):
    with Store.init(tmp_path / "first") as first, Store.init(tmp_path / "second") as second:
        keep_test_unseen(first, benchmark := rules(6, 6, ()))
        copy_outcomes(first, second)
        monkeypatch.setattr(Rules, "test", benchmark.dev[:1])
        with pytest.raises(SetupError, match="now in test"):
            keep_test_unseen(second, benchmark)


TEN_QUESTIONS = "question,answer\n" + "".join(f"q{n},yes\n" for n in range(10))
PLAIN = """
from germline.evolve.agent import Agent
from germline.evolve.results import Trajectory, Usage

class Parrot(Agent):
    async def _run(self, request):
        return Trajectory(output=request.read("prompt.md"), usage=Usage(calls=1, cost=0.5))

class Coach(Agent):
    async def _run(self, request):
        return Trajectory(output="<instruction>yes</instruction>", usage=Usage(calls=1))
"""


def test_a_run_can_name_it_as_target_or_worker(tmp_path):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md]")
    (tmp_path / "prompt.md").write_text("no")
    (tmp_path / "mine.py").write_text(PLAIN)
    (tmp_path / "data.csv").write_text(TEN_QUESTIONS)
    (tmp_path / "germline.yaml").write_text(
        "benchmark: {name: file, path: data.csv}\ntarget: mine:Parrot\nworker: mine:Coach\n"
        "algorithm: {name: opro, max_steps: 1, num_candidates: 1}\n"
    )
    germline("run", tmp_path, "--results-dir", tmp_path / "run")
    summary = result(tmp_path / "run")
    assert (summary["test"]["start"], summary["test"]["winner"]) == (0, 1)
    assert summary["model_calls"] == summary["evaluations"] + 1
    assert summary["cost"] == 0.5 * summary["evaluations"]


LOGGING = """
import pathlib
log = pathlib.Path(__file__).with_suffix(".log").open("w")
log.write("loaded")
def grade(output, task):
    return 1
"""


@pytest.mark.parametrize(
    ("grader", "target"), [("mine.py:grade", "miniagent"), ("exact", "mine:Parrot")]
)
def test_a_file_that_the_users_code_leaves_open_is_written_at_exit(tmp_path, grader, target):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md]")
    (tmp_path / "prompt.md").write_text("no")
    (tmp_path / "mine.py").write_text(PLAIN + LOGGING)
    (tmp_path / "data.csv").write_text(TEN_QUESTIONS)
    (tmp_path / "germline.yaml").write_text(
        f"benchmark: {{name: file, path: data.csv, grader: '{grader}'}}\ntarget: {target}\n"
        "algorithm: {name: opro, max_steps: 1, num_candidates: 1}\n"
    )
    with ModelServer(lambda request: "<instruction>yes</instruction>") as server:
        germline("run", tmp_path, "--results-dir", tmp_path / "run", *with_model(server))
    assert (tmp_path / "mine.log").read_text() == "loaded"


class Silent(Agent):
    async def _run(self, request):
        return Trajectory()


async def test_its_scope_outlasts_an_update_and_its_rules_are_read_only(tmp_path):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md]\ncode: [tool.py]")
    for name in ("prompt.md", "tool.py"):
        (tmp_path / name).write_text("old")
    agent = Silent(folder=tmp_path)
    child = agent.snapshot.edit({"prompt.md": b"new"})
    agent.set_scope({"prompt": "r"})
    agent.update(child)
    assert (agent.snapshot, agent.snapshot.scope) == (child, {"prompt": "r", "code": "none"})
    assert set(agent.component_rules.components) == {"prompt", "code"}
    with pytest.raises(AttributeError):
        agent.component_rules = None
    await agent.aclose()


BUILDER = """
import pathlib
from germline.evolve.agent import Agent
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory, Usage

class Builder(Agent):
    async def _run(self, request):
        (request.working_dir / "weights.bin").write_bytes(bytes(70 << 20))
        (request.working_dir / "tool.sh").chmod(0o755)
        (request.working_dir / "old.txt").unlink()
        return Trajectory(output="Built", usage=Usage(calls=1))

class Once(Algorithm):
    async def evolve(self):
        with self.step():
            draft, account = await self.edit(self.start, "Build")
            if pathlib.Path(__file__).with_name("outage").exists():
                raise SetupError("cut off")
            return self.commit(draft, account, operator="build")
"""


def test_a_workers_bulky_edit_outlasts_a_stop_and_garbage_collection(tmp_path):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md, '*.bin', '*.sh', '*.txt']")
    for name in ("prompt.md", "tool.sh", "old.txt", "outage"):
        (tmp_path / name).write_text("no")
    (tmp_path / "mine.py").write_text(PLAIN + BUILDER)
    (tmp_path / "data.csv").write_text(TEN_QUESTIONS)
    (tmp_path / "germline.yaml").write_text(
        "benchmark: {name: file, path: data.csv}\ntarget: mine:Parrot\nworker: mine:Builder\n"
        "algorithm: mine:Once\n"
    )
    run = tmp_path / "run"
    assert "cut off" in germline("run", tmp_path, "--results-dir", run, ok=False).stderr
    git(run, "gc", "--quiet", "--prune=now")
    (tmp_path / "outage").unlink()
    germline("resume", run)
    assert result(run)["model_calls"] == result(run)["evaluations"] + 1
    with Store.open(run, read_only=True) as store:
        files = store.get(1).files
        assert files["weights.bin"].size == 70 << 20
        assert files["tool.sh"].executable and "old.txt" not in files
