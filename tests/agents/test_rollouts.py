"""Traces, charges and failures, for miniagent's loop in the driver and confined."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from germline.evolve.errors import BudgetReached, MachineryError
from germline.evolve.executor import Job
from support.agents import launched, shouting_task, tool_results, use
from support.model_server import Fault, ModelServer, Reply, in_turn

both_ways = pytest.mark.parametrize("suffix", ["", "# evolved\n"], ids=["trusted", "evolved"])


@asynccontextmanager
async def rolling(tmp_path, server, suffix="", **values):
    """Yields the algorithm, and a function that tries a task with `suffix` added to the loop."""
    async with launched(shouting_task(tmp_path / "task", server.url), **values) as algorithm:
        code = algorithm.start.files["src/agent.py"].content + suffix.encode()
        snapshot = algorithm.start.edit({"src/agent.py": code}) if suffix else algorithm.start
        job = Job(snapshot, tmp_path / "unused", algorithm.train[0])
        yield algorithm, lambda: algorithm.target.executor.run(job)


@both_ways
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_tools_run_and_each_call_is_traced_and_charged_once(tmp_path, suffix, provider):
    script = in_turn(
        use("write", path="notes/a.txt", content="one two"),
        use("replace", path="notes/a.txt", old="two", new="three"),
        use("shell", command="cat notes/a.txt; exit 3"),
        use("shell", wrong="x"),
        Reply("done", input_tokens=100, output_tokens=7, truncated=True),
    )
    values = {"models.provider": provider, "models.price": {"input": 1, "output": 2}}
    with ModelServer(script) as server:
        async with rolling(tmp_path, server, suffix, **values) as (algorithm, attempt):
            outcome = await attempt()
            algorithm.run.meter.charge_evaluation(outcome)
            assert algorithm.run.meter.spent.usage == outcome.usage
    assert (outcome.status, outcome.output, outcome.truncated) == ("ok", "done", True)
    assert outcome.usage.calls == 5 and outcome.usage.cost > 0
    roles = [each["role"] for each in outcome.messages]
    assert roles == ["system", "user", *["assistant", "tool"] * 4, "assistant"]
    assert outcome.messages[7]["content"] == "one three[exit status 3]"
    assert outcome.messages[9]["content"].startswith("TypeError")
    assert "# Skills" in server.requests[0].prompt
    assert not {"seed", "temperature"} & server.requests[0].body.keys()


SWALLOWING = """
async def solve(task, session):
    try:
        return (await session.ask([{"role": "user", "content": task}]))["content"]
    except Exception:
        return "no idea"
"""


@pytest.mark.parametrize("suffix", ["", SWALLOWING], ids=["trusted", "swallowing"])
@pytest.mark.parametrize(
    "fault", [Fault(500), Fault(400), Fault(hang=True)], ids=["500", "400", "hang"]
)
async def test_a_failed_request_is_no_outcome(tmp_path, suffix, fault):
    values = {"evaluator.timeout": 2} if fault.hang else {}
    with ModelServer(lambda request: fault) as server:
        async with rolling(tmp_path, server, suffix, concurrency=1, **values) as (_, attempt):
            with pytest.raises(MachineryError):
                await attempt()
            server.reply = lambda request: "back"
            assert (await attempt()).output == "back"


async def test_a_refusal_is_the_agents_own_only_if_it_repeats_and_others_pass(tmp_path):
    refusal = Fault(400, "the prompt is too long")
    with ModelServer(in_turn(refusal, "fine", refusal, refusal, "OK")) as server:
        async with rolling(tmp_path, server) as (_, attempt):
            assert (await attempt()).output == "fine"
            outcome = await attempt()
    assert (outcome.status, outcome.usage.calls) == ("crashed", 1)
    assert "too long" in outcome.error_message


RESPONDING = """
import os, urllib.request
async def solve(task, session):
    url, key = os.environ["OPENAI_BASE_URL"] + "/responses", os.environ["OPENAI_API_KEY"]
    urllib.request.urlopen(urllib.request.Request(url, b'{"input": "LONG"}', {"X-Api-Key": key}))
"""


async def test_the_plain_request_is_in_the_protocol_of_the_refused_one(tmp_path):
    def reply(request):
        return "OK" if request.responses and request.prompt != "LONG" else Fault(400)

    with ModelServer(reply) as server:
        async with rolling(tmp_path, server, RESPONDING) as (_, attempt):
            outcome = await attempt()
    assert (outcome.status, outcome.usage.calls) == ("crashed", 1)
    assert [each.prompt for each in server.requests] == ["LONG", "LONG", "Reply with OK."]


@pytest.mark.parametrize(
    ("suffix", "values", "status", "message"),
    [
        ("raise ValueError('evolved badly')", {}, "crashed", "ValueError: evolved badly"),
        ("while True: pass", {"evaluator.timeout": 0.3}, "timeout", "more than 0.3 s"),
        ("", {"evaluator.timeout": 3}, "timeout", "more than 3 s"),
        (
            "async def solve(task, session):\n"
            "    while True: await session.ask([{'role': 'user', 'content': task}])",
            {"target.max_calls": 2},
            "crashed",
            "2 max_calls",
        ),
    ],
)
async def test_an_agents_own_failure_is_an_outcome(tmp_path, suffix, values, status, message):
    with ModelServer(lambda request: use("shell", command="sleep 50")) as server:
        async with rolling(tmp_path, server, suffix, **values) as (algorithm, attempt):
            await algorithm.worker.ask("A client's first request is slow.")
            outcome = await attempt()
    assert (outcome.status, outcome.score, outcome.usage.calls) == (status, 0, server.count - 1)
    assert message in outcome.error_message


async def test_the_last_call_asks_for_an_answer(tmp_path):
    with ModelServer(in_turn(use("nothing"), "answer")) as server:
        async with rolling(tmp_path, server, **{"target.max_calls": 2}) as (_, attempt):
            assert (await attempt()).output == "answer"
    assert "no steps left" in server.requests[1].prompt
    assert "no tool named nothing" in tool_results(server.requests[1])[0]


@both_ways
async def test_a_rollout_stops_at_the_dollar_budget(tmp_path, suffix):
    call = Reply(tool_calls=use("nothing").tool_calls, input_tokens=10**6, output_tokens=0)
    values = {"models.price": {"input": 1, "output": 1}, "budget.dollars": 1.5}
    with ModelServer(lambda request: call) as server:
        async with rolling(tmp_path, server, suffix, **values) as (algorithm, attempt):
            with pytest.raises(BudgetReached):
                await attempt()
            assert algorithm.run.meter.spent.usage.cost == server.count == 2


async def test_concurrency_alone_sets_the_requests_of_target_and_worker(tmp_path):
    async def once_full(request):
        while server.peak_in_flight < 6:
            await asyncio.sleep(0.01)
        return "ok"

    with ModelServer(once_full, delay=0.02) as server:
        task = shouting_task(tmp_path / "task", server.url, count=30, concurrency=6, workers=1)
        async with launched(task) as algorithm:
            asked = [algorithm.worker.ask("Hello") for _ in range(3)]
            await asyncio.gather(algorithm.evaluate(algorithm.start, samples=2), *asked)
            assert server.count == 2 * len(algorithm.train) + 3
    assert server.peak_in_flight == 6


async def test_parallel_conversations_share_the_limit_and_are_all_traced(tmp_path):
    voting = """
import asyncio
async def solve(task, session):
    votes = [session.ask([{"role": "user", "content": f"vote {n}"}]) for n in range(4)]
    return str(len(await asyncio.gather(*votes)))
"""
    with ModelServer(lambda request: "yes", delay=0.02) as server:
        async with rolling(tmp_path, server, voting, concurrency=2) as (_, attempt):
            outcome = await attempt()
    assert (outcome.output, len(outcome.messages)) == ("4", 8)
    assert server.peak_in_flight <= 2
