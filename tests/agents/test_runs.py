"""Agents and benchmarks through the command line."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from germline.adapters.cli import init
from germline.evolve.errors import SetupError
from support.agents import (
    evolve,
    germline,
    launched,
    shout_if_told,
    shouting_task,
    tool_results,
    write,
)
from support.model_server import ModelServer

DOCS = (Path(__file__).parents[2] / "docs/agents.md").read_text()


def test_miniagent_edits_a_miniagent_and_the_run_resumes_for_free(tmp_path):
    with ModelServer(shout_if_told) as server:
        operators = {"operators": {"agent": 1}}
        shouting_task(tmp_path / "task", server.url, worker="miniagent", algorithm=operators)
        done = germline("run", "task", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        calls = server.count
        again = germline("resume", "run", cwd=tmp_path)
        assert (again.returncode, server.count) == (0, calls), again.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["test"]["start"], result["test"]["winner"]) == (0, 1)
    assert result["model_calls"] == calls
    assert (tmp_path / "run/best/prompts/system.md").read_text().endswith("SHOUT\n")
    assert any("1 insertion" in text for each in server.requests for text in tool_results(each))
    assert any("must match the expected text" in each.prompt for each in server.requests)


async def test_the_documented_agent_runs_and_is_metered(tmp_path):
    source = re.search(r"```python\n(# checker.py.*?)```", DOCS, re.DOTALL)[1]
    files = {"checker.py": source, "components.yaml": "prompt: [prompt.md]", "prompt.md": "Hi."}
    with ModelServer(lambda request: f"{request.messages[1]['content']}!") as server:
        task = shouting_task(write(tmp_path / "task", files), server.url, target="checker:Checker")
        async with launched(task) as algorithm:
            results = await algorithm.evaluate(algorithm.start)
            assert algorithm.target.instruction_file == "prompt.md"
            assert algorithm.run.meter.spent.usage.calls == server.count == 2 * len(algorithm.train)
    attempt = results.trajectories[0]
    assert (results.score, attempt.usage.calls, len(attempt.messages)) == (1, 2, 5)
    assert attempt.messages[0]["content"] == "Hi."


def printed_command(capsys):
    return shlex.split(re.search(r"germline (run .*)", capsys.readouterr().out)[1])


def test_init_writes_a_program_that_improves(tmp_path, capsys):
    init.main(tmp_path / "my task")
    command = [*printed_command(capsys)[:-1], "20", "--workers", "1", "--results-dir", "run"]
    done = germline(*command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert result["best_score"] < result["start_score"]


async def test_init_writes_an_agent_that_improves(tmp_path, capsys):
    init.main(tmp_path / "task", kind="agent")
    assert printed_command(capsys)[:3] == ["run", str(tmp_path / "task"), "--model"]

    def reply(request):
        if request.model == "teacher":
            return "<instruction>Say true.</instruction>"
        return answers[request.messages[-1]["content"]] if "Say true." in request.prompt else "?"

    with ModelServer(reply) as server:
        values = {
            "results_dir": str(tmp_path / "run"),
            "model": "teacher",
            "model_defaults.base_url": server.url,
            "target.model": "pupil",
            "benchmark.limit": 12,
            "budget.generations": 1,
        }
        async with launched(tmp_path / "task", **values) as algorithm:
            tasks = (*algorithm.train, *algorithm.dev, *algorithm.benchmark.test)
            answers = {task.question: task.ground_truth[0] for task in tasks}
        summary = await evolve(tmp_path / "task", **values)
    assert (summary.test.start, summary.test.winner) == (0, 1)


@pytest.mark.parametrize("taken", ["tasks.csv", "harness"])
def test_init_overwrites_nothing(tmp_path, taken):
    write(tmp_path, {taken: "mine"})
    with pytest.raises(SetupError, match=f"{taken}.* is in the way"):
        init.main(tmp_path, kind="agent")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(taken, "mine")]


def test_list_survives_a_broken_plugin(tmp_path):
    files = {
        "bad-1.dist-info/METADATA": "Name: bad\nVersion: 1\n",
        "bad-1.dist-info/entry_points.txt": "[germline.agents]\nbad = bad:Agent\n",
        "bad.py": "raise RuntimeError('no GPU')",
    }
    env = os.environ | {"PYTHONPATH": str(write(tmp_path, files))}
    done = germline("list", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^  bad +\(broken\) .*no GPU$", done.stdout, re.MULTILINE)
    for name in ("circle-packing", "islands", "miniagent", "llm", "command", "puzzles"):
        assert re.search(rf"^  {name} +[A-Z]", done.stdout, re.MULTILINE)
