"""The cluster that a run starts for itself, and the models that its workers borrow."""

import asyncio
import socket
import sys
from contextlib import suppress

import psutil
import pytest
from distributed import Security

from germline.adapters.cluster.connection import connect
from germline.evolve.driver import drive
from germline.evolve.errors import BudgetReached, SetupError
from support.agents import launched, shout_if_told, shouting_task
from support.evaluating import until
from support.model_server import ModelServer
from support.remote import Gate, driving, make_open_task
from support.runs import candidates

KEY = "a-key-that-stays-with-the-driver"
PRIVATE = {"executor": "dask", "dask.processes": 1}
ASK = """
import json, urllib.request
body = json.dumps({"messages": [{"role": "user", "content": "Hello"}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
seen = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def workers():
    found = []
    for each in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):  # Such as a git that has just ended.
            if "germline.adapters.cluster.private" in each.cmdline():
                found.append(each)
    return found


def sockets():
    return {
        each for process in (psutil.Process(), *workers()) for each in process.net_connections()
    }


async def test_it_keeps_to_loopback_admits_nobody_and_replaces_a_lost_worker(tmp_path):
    task, before = make_open_task(tmp_path / "task"), {each.laddr for each in sockets()}
    gate = Gate(task, "private")
    async with driving(task, tmp_path / "run", **PRIVATE) as driver:
        job = asyncio.create_task(driver.run(f"{gate.code}score = 8"))
        await until(lambda: gate.starts)
        ours = [each for each in sockets() if each.laddr not in before]
        assert {end.ip for each in ours for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}
        ports = [each.laddr.port for each in ours if each.status == psutil.CONN_LISTEN]
        answers = await asyncio.gather(*(asyncio.to_thread(status_page, port) for port in ports))
        assert len(ports) == 4 and set(answers) == {404, None}
        with pytest.raises((OSError, RuntimeError)):
            await connect(driver.executor._address, Security.temporary(), seconds=0.5)
        (task / "notes.txt").write_text("A new worker does not mind these.")
        workers()[0].kill()
        await until(lambda: gate.starts == 2)
        gate.open()
        assert (await job).score == 8
    assert not workers()


def status_page(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        try:
            answer = connection.recv(100)
        except OSError:
            return None
    return int(answer.split()[1]) if answer.startswith(b"HTTP") else None


async def test_an_evaluators_calls_are_sent_and_charged_by_the_driver(tmp_path, monkeypatch):
    with ModelServer(lambda request: "Hello yourself") as server:
        model = {"name": "judge", "base_url": server.url, "api_key_env": "JUDGE_KEY"}
        task = make_open_task(tmp_path / "task", evaluator={"models": True}, models=[model])
        monkeypatch.setenv("JUDGE_KEY", KEY)
        settings = PRIVATE | {"budget.calls": 2}
        async with driving(task, tmp_path / "run", **settings, before=monkeypatch.undo) as driver:
            assert "JUDGE_KEY" not in workers()[0].environ()
            assert KEY not in repr(driver.executor._recipe)
            for _ in range(2):
                results = await driver.algorithm.evaluate(driver.job(ASK).snapshot)
                assert results.trajectories[0].metrics["seen"] == "Hello yourself"
            with pytest.raises(BudgetReached):
                await driver.run(ASK)
            assert driver.algorithm.run.meter.spent.usage.calls == 2
    assert [each.key for each in server.requests] == [KEY, KEY]


async def test_an_agent_evolves_on_dask_as_it_does_locally(tmp_path):
    summaries, calls, seen = [], [], []
    for name, placement in {"local": {}, "dask": PRIVATE}.items():
        with ModelServer(shout_if_told) as server:
            settings = {"worker": "miniagent", "algorithm": {"operators": {"agent": 1}}}
            task = shouting_task(tmp_path / name / "task", server.url, count=6, **settings)
            async with launched(task, **placement) as algorithm:
                summaries.append(await drive(algorithm, lambda summary: seen.extend(workers())))
            calls.append(server.count)
    local, remote = summaries
    assert seen and (remote.test.start, remote.test.winner) == (0, 1)
    assert (
        candidates(tmp_path / "dask/run")[1].evaluator
        == candidates(tmp_path / "local/run")[1].evaluator
    )
    assert remote.test == local.test
    assert [local.model_calls, remote.model_calls] == calls and calls[0] == calls[1]


async def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "germline.adapters.cluster.assembly", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SetupError, match=r"pip install 'germline\[dask\]'"):
        async with driving(make_open_task(tmp_path / "task"), tmp_path / "run", **PRIVATE):
            pass
