"""Real banking tasks, through tau2's own simulator, tools and reward. The models are scripted."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from germline.evolve.errors import MachineryError
from germline.evolve.executor import Job
from support.agents import germline, launched, tool_results, use, write
from support.model_server import Fault, ModelServer

CHECKOUT, PYTHON = os.environ.get("GERMLINE_TAU2"), os.environ.get("GERMLINE_TAU2_PYTHON")
INSTALLED = CHECKOUT and Path(PYTHON or f"{CHECKOUT}/.venv/bin/python").exists()
pytestmark = [
    pytest.mark.environments,
    pytest.mark.skipif(not INSTALLED, reason="needs tau2-bench and its .venv, at GERMLINE_TAU2"),
]
ADVICE = "Search before you advise."


def read(name):
    file = Path(CHECKOUT, "data/tau2/domains/banking_knowledge/tasks", f"{name}.json")
    task = json.loads(file.read_text())
    return task["user_scenario"]["instructions"], task["evaluation_criteria"]["actions"]


def task_folder(tmp_path, url, tasks, splits, **settings):
    benchmark = {"name": "tau3-banking", "checkout": CHECKOUT, "python": PYTHON, "tasks": tasks}
    settings = {
        "benchmark": benchmark | {"model": "customer", "splits": splits},
        "models": [{"name": "editor"}],
        "target": {"model": "solver"},
        "model_defaults": {"base_url": url, "retries": 0},
        "results_dir": str(tmp_path / "run"),
        "concurrency": 1,
    } | settings
    return write(tmp_path / "task", {"germline.yaml": yaml.safe_dump(settings)})


def assert_scenarios_stay_with_the_customer(server, tasks):
    for name in tasks:
        line = max(read(name)[0].splitlines(), key=len).strip()
        assert {each.model for each in server.requests if line in each.prompt} == {"customer"}


def card_dialogue(tasks):
    """The customer applies for the card that is recommended, which is right only after a search."""
    applications = {read(name)[0].strip()[:200]: read(name)[1][0]["arguments"] for name in tasks}

    def script(request):
        system, last = request.messages[0]["content"], request.messages[-1]
        if request.model == "editor":
            return f"<instruction>{ADVICE}</instruction>"
        if request.model == "customer":
            wanted = next(each for start, each in applications.items() if start[:150] in system)
            if last["role"] == "tool":
                return "Thank you. ###STOP###"
            if card := re.match("Take the (.*)", last["content"]):
                return use("apply_for_credit_card", **wanted | {"card_type": card[1]})
            return f"I am {wanted['customer_name']}. Which card is best?"
        if ADVICE not in system:
            return "Take the Bronze Rewards Card"
        if last["role"] != "tool":
            return use("KB_search", query="credit card cash back")
        asked = request.messages[1]["content"]
        wanted = next(each for each in applications.values() if each["customer_name"] in asked)
        return f"Take the {wanted['card_type']}"

    return script


def test_gepa_evolves_a_prompt(tmp_path):
    tasks, splits = ["task_001", "task_002", "task_003"], {"train": 1, "dev": 1, "test": 1}
    algorithm = {"name": "gepa", "reflection_minibatch_size": 1}
    with ModelServer(card_dialogue(tasks)) as server:
        more = {"algorithm": algorithm, "budget": {"generations": 1}}
        task_folder(tmp_path, server.url, tasks, splits, **more)
        done = germline("run", "task", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["test"]["start"], result["test"]["winner"]) == (0, 1)
    assert result["test"]["figures"] == {"pass^1": [0, 1]}
    assert "pass^1: 0 to 1" in done.stdout
    assert result["model_calls"] == server.count
    assert_scenarios_stay_with_the_customer(server, tasks)
    solver = [each for each in server.requests if each.model == "solver"]
    assert all("Customer Service Policy" in each.messages[0]["content"] for each in solver)
    assert any("doc_credit_cards" in text for each in solver for text in tool_results(each))
    assert any(
        "Failed check: DB." in each.prompt for each in server.requests if each.model == "editor"
    )


async def test_a_transfer_is_judged_and_a_failed_request_is_not(tmp_path):
    (expected,) = read("task_004")[1]
    plan = {}

    def script(request):
        last = request.messages[-1]
        if request.model == "customer":
            return plan["farewell"] if last["content"] == "One moment." else "I need a person."
        if last["role"] == "tool":
            return plan["words"]
        return use(expected["name"], reason=plan["reason"], summary="They asked.")

    with ModelServer(script) as server:
        task = task_folder(tmp_path, server.url, ["task_004"], {"train": 1, "dev": 0, "test": 0})
        async with launched(task) as algorithm:

            async def attempt(**changes):
                right = {"reason": expected["arguments"]["reason"], "words": "One moment."}
                plan.update(right | {"farewell": "###TRANSFER###"} | changes)
                job = Job(algorithm.start, tmp_path, algorithm.train[0])
                return await algorithm.target.executor.run(job)

            right = await attempt()
            assert (right.score, right.usage.calls, server.count) == (1, 4, 4)
            wrong = await attempt(reason="other")
            assert wrong.score == 0 and "0 of 1 expected actions" in wrong.feedback
            assert expected["arguments"]["reason"] not in wrong.feedback
            silent = await attempt(words=" ")
            assert silent.score == 0 and "stopped before the customer" in silent.feedback
            with pytest.raises(MachineryError, match="scripted fault"):
                await attempt(farewell=Fault(500))
    assert_scenarios_stay_with_the_customer(server, ["task_004"])
