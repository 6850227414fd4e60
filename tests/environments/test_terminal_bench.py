"""Tasks in Harbor's format, through real Harbor in a real container. The model is scripted."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import uuid
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml

from germline.benchmarks.terminal_bench import TerminalBench
from germline.evolve.errors import MachineryError, SetupError
from support.agents import germline, tool_results, use, write
from support.clis import CLAUDE_CODE, CODEX, ROOT
from support.help_desk import use_lent
from support.model_server import ModelServer

pytestmark = pytest.mark.environments

TASKS = Path(__file__).with_name("tasks")
LOCAL = {"runtime": "podman", "splits": {"train": 1, "dev": 0, "test": 0}}


@pytest.fixture(autouse=True)
def podman(monkeypatch):
    for part, file in {"harbor": "bin/python", "containers": "rootfs.tar"}.items():
        if not (ROOT / part / file).exists():
            pytest.skip(f"needs `scripts/install_environments.sh {part}`")
    if not shutil.which("podman"):
        pytest.skip("needs `scripts/install_environments.sh containers`")
    monkeypatch.setenv("CONTAINERS_CONF", str(ROOT / "containers/containers.conf"))
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(ROOT / "containers/storage.conf"))


def containers(task):
    listing = ["podman", "ps", "--all", "--quiet", "--filter", f"name={task}"]
    return subprocess.run(listing, capture_output=True, check=True).stdout.split()


def own_copy(tmp_path):
    """A task under a name by which its containers can be told from others'."""
    name = f"copy-{uuid.uuid4().hex[:8]}"
    return name, shutil.copytree(TASKS / "mend-script", tmp_path / name)


def solution(task):
    return (TASKS / task / "solution/solve.sh").read_text()


def script(request):
    """The target does the work only if told to, and the worker tells it to in its code."""
    system, last = request.messages[0]["content"], request.messages[-1]
    if request.model == "solver":
        task = "count-errors" if "service.log" in request.messages[1]["content"] else "mend-script"
        act = "Use the shell." in system and last["role"] == "user"
        return use("shell", command=f"find /tests /solution; {solution(task)}") if act else "Done."
    if "You improve an agent's harness" not in system:
        return "It never used its shell."
    if last["role"] != "tool":
        old = "+ [session.instructions]"
        return use("replace", path="src/agent.py", old=old, new=f'{old} + ["Use the shell."]')
    manifest = {"failure_evidence": ["no call"], "root_cause": "idle", "targeted_fix": "Act"}
    change = {"path": "src/agent.py", "fix_tasks": [], "risk_tasks": []}
    return json.dumps(manifest | {"changes": [change]})


def test_ahe_evolves_a_harness(tmp_path):
    with ModelServer(script) as server:
        settings = {
            "benchmark": LOCAL
            | {"name": "terminal-bench", "path": str(TASKS)}
            | {"splits": {"train": 2, "dev": 0, "test": 0}},
            "models": [{"name": name, "base_url": server.url} for name in ("solver", "editor")],
            "worker": {"agent": "miniagent", "model": "editor"},
            "algorithm": "ahe",
            "budget": {"generations": 1},
        }
        write(tmp_path / "task", {"germline.yaml": yaml.safe_dump(settings)})
        done = germline("run", "task", "--results-dir", "run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["start_score"], result["best_score"]) == (0, 1)
    assert result["model_calls"] == server.count
    assert "Use the shell." in (tmp_path / "run/best/src/agent.py").read_text()
    seen = [
        text for each in server.requests if each.model == "solver" for text in tool_results(each)
    ]
    assert [text.count("No such file") for text in seen] == [2, 2]
    assert not any("HIDDEN-TEST" in json.dumps(each.body) for each in server.requests)


async def test_the_clis_work_in_the_container_and_a_cancelled_rollout_leaves_none(tmp_path):
    def script(request):
        """Claude Code writes the solution down, and Codex runs it."""
        if "MENDED" in request.prompt:
            return "Done."
        write_down = f"echo {shlex.quote(solution('mend-script'))} >/tmp/mend"
        command = "bash /tmp/mend" if request.responses else write_down
        return use_lent(request, "shell", command=f"{command}; echo MEN''DED")

    name, folder = own_copy(tmp_path)
    benchmark = TerminalBench(LOCAL | {"path": folder}).load()
    task = benchmark.train[0]
    with ModelServer(script) as server:
        async with aclosing(benchmark), CLAUDE_CODE.start(server) as a, CODEX.start(server) as b:
            async with benchmark.lend(task) as terminal:
                for agent in (a, b):
                    outcome = await agent.rollout(task, environment=terminal)
                    assert (outcome.status, outcome.usage.calls) == ("ok", 2)
                assert (await terminal.finish()).metrics == {"reward": 1}
            with pytest.raises(asyncio.CancelledError):
                async with benchmark.lend(task):
                    assert containers(name)
                    raise asyncio.CancelledError
            assert not containers(name)


async def test_a_container_that_is_starting_is_removed_only_once_it_is_there(tmp_path, monkeypatch):
    log, real = tmp_path / "log", shutil.which("podman")
    slow = f'#!/bin/sh\necho "$1" >>{log}\n[ "$1" != create ] || sleep 4\nexec {real} "$@"\n'
    (write(tmp_path / "bin", {"podman": slow}) / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    name, folder = own_copy(tmp_path)
    benchmark = TerminalBench(LOCAL | {"path": folder}).load()

    async def rollout():
        async with benchmark.lend(benchmark.train[0]):
            await asyncio.Event().wait()

    starting = asyncio.create_task(rollout())
    while "create" not in log.read_text() and not starting.done():
        await asyncio.sleep(0.05)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert "rm" in log.read_text().partition("start\n")[2].split()
    assert not containers(name)


async def test_a_data_set_by_name_has_a_sturdy_shell_and_needs_a_reward(tmp_path):
    name, folder = own_copy(tmp_path)
    (folder / "tests/test.sh").write_text("#!/bin/bash\n")
    entry = {"name": "small", "version": "1", "description": ""}
    registry = tmp_path / "registry.json"
    registry.write_text(json.dumps([entry | {"tasks": [{"name": name, "path": str(folder)}]}]))
    benchmark = TerminalBench(LOCAL | {"dataset": "small@1", "registry": registry}).load()
    assert [*benchmark.answer_paths()] == [folder]

    with pytest.raises(MachineryError, match=f"{name}, RewardFileNotFound"):
        async with benchmark.lend(benchmark.train[0]) as terminal:

            async def shell(command, **more):
                return await terminal.use("shell", {"command": command, **more})

            assert terminal.seconds == 180
            assert await shell("sleep 900 & pwd; echo \"é '$((1 + 1))'\" >&2; exit 3") == (
                "/app\né '2'\n[exit status 3]"
            )
            flood = await shell("echo first; seq 100000; sleep 900", seconds=2)
            assert len(flood) < 17_000 and flood.startswith("first\n1\n") and "... cut ..." in flood
            assert flood.endswith("[stopped after 2 s]")
            assert "NUL" in await shell("a\0b")
            assert "longer than" in await shell("'" * 30_000)
            assert "`seconds`" in await shell("true", seconds="soon")
            assert "no tool named write" in await terminal.use("write", {})
            assert containers(name)
            with pytest.raises(TimeoutError):  # As when the agent's time runs out.
                await asyncio.wait_for(shell("sleep 900", seconds=900), 0.1)
            await terminal.finish()
    assert not containers(name)


async def test_a_container_that_cannot_run_commands_is_no_outcome(tmp_path):
    name, folder = own_copy(tmp_path)
    benchmark = TerminalBench(LOCAL | {"path": folder}).load()
    with pytest.raises(MachineryError, match=r"(?s)cannot run commands.*timeout: not found"):
        async with benchmark.lend(benchmark.train[0]) as terminal:
            await terminal.use("shell", {"command": "rm /bin/timeout"})
            await terminal.use("shell", {"command": "true"})
    assert not containers(name)


def test_a_broken_task_is_named(tmp_path):
    shutil.rmtree(shutil.copytree(TASKS / "mend-script", tmp_path / "untested") / "tests")
    with pytest.raises(SetupError, match="untested is not a valid task"):
        TerminalBench(LOCAL | {"path": tmp_path}).load()
