"""Confined rollouts start a few at a time, and no turn outlasts its start."""

import asyncio
import os

import pytest

from germline.adapters.agents import attempt
from support.agents import launched, shouting_task
from support.model_server import ModelServer


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)


def evaluating(algorithm, suffix, tasks):
    code = algorithm.start.files["src/agent.py"].content + suffix.encode()
    snapshot = algorithm.start.edit({"src/agent.py": code})
    return asyncio.create_task(algorithm.evaluate(snapshot, algorithm.train[:tasks]))


async def test_a_turn_ends_with_a_crash_or_at_the_first_call(tmp_path, monkeypatch):
    monkeypatch.setattr(attempt, "START_SECONDS", 3600)

    async def once_all_have_asked(request):
        while server.peak_in_flight < 4:
            await asyncio.sleep(0.01)
        return "done"

    with ModelServer(once_all_have_asked) as server:
        task = shouting_task(tmp_path / "task", server.url, count=10)
        async with launched(task) as algorithm, asyncio.timeout(120):
            crashed = await evaluating(algorithm, "1 / 0\n", 4)
            answered = await evaluating(algorithm, "# evolved\n", 4)
    assert [each.status for each in crashed.trajectories] == ["crashed"] * 4
    assert [each.output for each in answered.trajectories] == ["done"] * 4


async def test_agents_that_are_slow_to_call_hold_up_no_other(tmp_path):
    with ModelServer(lambda request: "done") as server:
        task = shouting_task(tmp_path / "task", server.url)
        async with launched(task) as algorithm, asyncio.timeout(120):
            sleepers = evaluating(algorithm, "import time; time.sleep(3600)\n", 3)
            await asyncio.sleep(0.1)  # So that they are ahead in the queue.
            (answer,) = (await evaluating(algorithm, "# evolved\n", 1)).trajectories
            assert answer.output == "done" and not sleepers.done()
            sleepers.cancel()
            await asyncio.wait([sleepers])
