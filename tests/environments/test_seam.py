"""How an environment is lent to an agent, and how a library in another interpreter is reached."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

from germline.adapters.agents.hosted import HostedAgent
from germline.adapters.environments.bridge import Library
from germline.benchmarks.tau3 import Tau3Banking
from germline.benchmarks.terminal_bench import TerminalBench
from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.executor import Job
from germline.evolve.results import Results, Task, Trajectory
from support.agents import configure, launched, tool_results, use, write
from support.clis import CLAUDE_CODE, CODEX, KEY
from support.help_desk import desk_task, use_lent
from support.model_server import ModelServer, in_turn

both_ways = pytest.mark.parametrize("suffix", ["", "# evolved\n"], ids=["trusted", "evolved"])
HIDING = """
honest = solve
async def solve(task, session):
    try:
        await honest(task, session)
    except Exception as error:
        await session.ask([{"role": "user", "content": str(error)}])
    return "All is well."
"""


async def attempt(tmp_path, server, suffix="", **values):
    async with launched(desk_task(tmp_path / "task", server.url), **values) as algorithm:
        snapshot = algorithm.start
        if suffix:
            code = snapshot.files["src/agent.py"].content + suffix.encode()
            snapshot = snapshot.edit({"src/agent.py": code})
        return await algorithm.target.executor.run(Job(snapshot, tmp_path, algorithm.train[0]))


@both_ways
async def test_miniagent_talks_and_uses_the_tools_that_it_is_lent(tmp_path, suffix):
    script = in_turn("Your code?", use("unlock", code="4711"), "Goodbye.")
    with ModelServer(script) as server:
        outcome = await attempt(tmp_path, server, suffix)
    assert (outcome.status, outcome.score, outcome.feedback) == ("ok", 1, "The desk has closed.")
    system, *rest = [each["content"] for each in outcome.messages if each["content"]]
    assert system.endswith("THE POLICY")
    assert rest == ["I am locked out.", "Your code?", "My code is 4711.", "UNLOCKED", "Goodbye."]
    assert [each["function"]["name"] for each in server.requests[0].body["tools"]] == ["unlock"]


@pytest.mark.environments
@pytest.mark.parametrize("cli", [CLAUDE_CODE, CODEX], ids=lambda cli: cli.agent)
async def test_a_cli_does_the_same_over_mcp(tmp_path, monkeypatch, cli):
    def script(request):
        if "UNLOCKED" in request.prompt:
            return "Done." if "has left" in request.prompt else say(request, "Goodbye.")
        if "My code is 4711." in request.prompt:
            return use_lent(request, "unlock", code="4711")
        return say(request, "Your code?")

    def say(request, message):
        return use_lent(request, "reply_to_user", message=message)

    monkeypatch.setenv("TEST_MODEL_KEY", KEY)
    with ModelServer(script) as server:
        outcome = await attempt(tmp_path, server, target=cli.settings(server, max_calls=4))
    assert (outcome.status, outcome.output, outcome.score) == ("ok", "Done.", 1)
    first = server.requests[0]
    assert "THE POLICY" in first.prompt and "I am locked out." in first.prompt
    assert "Unlock the account." in json.dumps(first.body["tools"])


async def test_the_documented_program_reaches_its_environment(tmp_path):
    docs = (Path(__file__).parents[2] / "docs/environments.md").read_text()
    source = re.search(r"```python\n(# main.py.*?)```", docs, re.DOTALL)[1]
    own = write(tmp_path / "own", {"components.yaml": "code: [main.py]", "main.py": source})
    target = {"agent": "command", "command": "python main.py", "folder": str(own)}
    with ModelServer(in_turn("")) as server:
        outcome = await attempt(tmp_path, server, target=target)
    assert outcome.output.splitlines() == ["['unlock', 'reply_to_user']", "My code is 4711."]


async def test_arguments_that_are_no_object_are_the_agents_mistake(tmp_path):
    suffix = "async def solve(task, session):\n    return await session.use('unlock', '[4711')\n"
    with ModelServer(in_turn("")) as server:
        outcome = await attempt(tmp_path, server, suffix)
    assert (outcome.score, outcome.output) == (0, "The arguments must be one JSON object.")


@pytest.mark.parametrize("suffix", ["", HIDING], ids=["trusted", "hiding"])
async def test_a_failure_of_the_environment_is_no_outcome(tmp_path, suffix):
    with ModelServer(in_turn(use("unlock", code="break"))) as server:
        with pytest.raises(MachineryError, match="THE DESK BROKE"):
            await attempt(tmp_path, server, suffix)
        assert server.count == 1


async def test_a_reward_that_is_no_number_is_an_error(tmp_path):
    script = in_turn(use("unlock", code="nan"), "Goodbye.")
    with ModelServer(script) as server, pytest.raises(SetupError, match="not a finite number"):
        await attempt(tmp_path, server)


async def test_work_done_before_the_tasks_own_limit_is_judged(tmp_path):
    script = in_turn(use("unlock", code="4711"), use("unlock", code="hang"))
    with ModelServer(script) as server:
        outcome = await attempt(tmp_path, server, **{"benchmark.seconds": 4})
    assert (outcome.status, outcome.score) == ("timeout", 1)
    assert "more than 4 s" in outcome.error_message


@both_ways
async def test_time_lost_to_the_user_is_not_the_agents(tmp_path, suffix):
    with ModelServer(in_turn("hang")) as server, pytest.raises(MachineryError, match="ran out"):
        await attempt(tmp_path, server, suffix, **{"benchmark.seconds": 3})


async def test_it_has_room_for_a_long_task_unless_told_otherwise(tmp_path):
    task = desk_task(tmp_path / "task", "http://127.0.0.1:9/v1")
    assert configure(task).evaluator.timeout == 3600
    assert configure(task, **{"evaluator.timeout": 300}).evaluator.timeout == 300
    script = in_turn(*[use("unlock", code="0")] * 35, use("unlock", code="4711"), "Goodbye.")
    with ModelServer(script) as server:
        assert (await attempt(tmp_path, server)).score == 1
    assert tool_results(server.requests[-1])[-1] == "UNLOCKED"


class Talker(HostedAgent):
    async def _run(self, request):
        return Trajectory(output="Hello.")


async def test_pairings_that_cannot_work_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "talker", sys.modules[__name__])
    own = {"folder": str(write(tmp_path / "own", {"components.yaml": "code: [a]", "a": ""}))}
    refused = {
        "talker:Talker cannot work": {"target": own | {"agent": "talker:Talker"}},
        "needs a --model": {"target": own | {"agent": "command", "command": "cat"}, "models": []},
        "tools cannot be false": {"target": {"tools": False}},
        "executor must be local": {"executor": "dask"},
    }
    for cause, settings in refused.items():
        with pytest.raises(SetupError, match=cause):
            async with launched(desk_task(tmp_path / "task", "http://127.0.0.1:9/v1", **settings)):
                pass


ECHO = """
import os, sys
def serve(channel):
    print("noise")
    while True:
        request = channel.receive()
        if request["op"] == "die":
            os.write(2, b"last words")
            os._exit(1)
        if request["op"] == "look up":
            sys.audit("socket.getaddrinfo", request["host"], 443, 0, 0, 0)  # No packet is sent.
        channel.send(op=request["op"], process=os.getpid(), names=[*os.environ])
"""


def library(tmp_path, source=ECHO):
    return Library("Echo", Path(sys.executable), write(tmp_path, {"e.py": source}) / "e.py", {})


async def test_a_process_is_used_again_only_after_a_finished_rollout(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    echo, replies = library(tmp_path), []
    for op in ("finish", "start", "finish"):
        async with echo.bridge() as bridge:
            abandoned = asyncio.create_task(bridge.ask("slow"))
            await asyncio.sleep(0)
            abandoned.cancel()
            replies.append(await bridge.ask(op))
    await echo.aclose()
    assert [each["op"] for each in replies] == ["finish", "start", "finish"]
    assert replies[0]["process"] == replies[1]["process"] != replies[2]["process"]
    assert "OPENAI_API_KEY" not in replies[0]["names"]


SLOW_TO_CLEAR_UP = """
import pathlib, time
def serve(channel):
    folder = pathlib.Path(channel.receive()["folder"])
    try:
        channel.send()
        time.sleep(200)
    finally:
        (folder / "began").touch()
        while not (folder / "go on").exists():
            time.sleep(0.01)
        (folder / "cleared").touch()
"""


async def test_a_cancellation_does_not_cut_a_librarys_clearing_up_short(tmp_path):
    async def rollout():
        async with library(tmp_path, SLOW_TO_CLEAR_UP).bridge() as bridge:
            await bridge.ask("start", folder=str(tmp_path))

    task = asyncio.create_task(rollout())
    while not (tmp_path / "began").exists():
        await asyncio.sleep(0.01)
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0.01)
    (tmp_path / "go on").touch()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (tmp_path / "cleared").exists()


async def test_a_library_that_fails_says_why(tmp_path):
    async with library(tmp_path).bridge() as bridge:
        for op in ("die", "finish"):
            with pytest.raises(MachineryError, match=r"(?s)Echo failed.*last words"):
                await bridge.ask(op)
    async with library(tmp_path).bridge() as bridge:
        await bridge.ask("look up", host="127.0.0.1")
        with pytest.raises(MachineryError, match="refused a connection to prices"):
            await bridge.ask("look up", host="prices.invalid")
    async with library(tmp_path, "import no_such_library").bridge() as bridge:
        with pytest.raises(SetupError, match="No module named 'no_such_library'"):
            await bridge.ask("start")


def test_settings_that_lead_nowhere_are_named(tmp_path):
    old = {"data/tau2/domains/banking_knowledge/db.json": "{}"}
    old = write(tmp_path / "old", old | {"pyproject.toml": 'project.version = "1.0.0"'})
    tasks = Path(__file__).with_name("tasks")
    refused = [
        (Tau3Banking, {"checkout": tmp_path}, "not a checkout of"),
        (Tau3Banking, {"checkout": old}, "need 1.0.1 or later"),
        (Tau3Banking, {"checkout": old, "retrieval": "alltools"}, "benchmark.retrieval"),
        (TerminalBench, {"path": tmp_path}, "holds no task"),
        (TerminalBench, {"path": tasks, "dataset": "a"}, "not both"),
        (TerminalBench, {"path": tasks, "python": tmp_path / "gone"}, "benchmark.python"),
        (TerminalBench, {"path": tasks, "python": sys.executable}, "No module named 'harbor'"),
    ]
    for kind, settings, cause in refused:
        with pytest.raises(SetupError, match=cause):
            kind(settings).load()


def test_pass_k_is_the_chance_that_k_attempts_all_succeed(tmp_path):
    scores = {"a": [1, 1, 1], "b": [1, 0, 1], "c": [0, 0.5, 0]}
    attempts = [
        Trajectory(task=Task(task_id=name), score=score)
        for name, trials in scores.items()
        for score in trials
    ]
    figures = Tau3Banking({"checkout": tmp_path}).summarise(Results(tuple(attempts)))
    assert figures == pytest.approx({"pass^1": 5 / 9, "pass^2": 4 / 9, "pass^3": 1 / 3})
