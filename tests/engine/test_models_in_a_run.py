"""Runs with a scripted model behind real HTTP."""

import asyncio
import subprocess

import pytest

from support.model_server import Fault, ModelServer, Reply, in_turn
from support.runs import (
    candidates,
    diff,
    germline,
    git,
    last_fence,
    make_task,
    nudge,
    result,
    with_model,
)

DIFF_ONLY = "algorithm.operators={diff: 1}"
ONE_AT_A_TIME = ["--concurrency", 1, "--workers", 1]
PRICE = "models.price={input: 0, output: 1000}"


@pytest.fixture
def evolve(tmp_path):
    def evolve(server, *settings, flags=(), generations=None, ok=True, env=None, **task):
        make_task(tmp_path / "task", **task)
        limit = [] if generations is None else ["--generations", generations]
        arguments = ["--results-dir", evolve.run, *limit, *with_model(server, *settings), *flags]
        return germline("run", tmp_path / "task", *arguments, ok=ok, env=env)

    evolve.run = tmp_path / "run"
    return evolve


def test_every_operator_lessons_and_feedback(evolve):
    hints = 'metrics |= {"public": {"hint": "seen"}, "private": {"answer": "unseen"}}'
    operators = "algorithm.operators={diff: 2, rewrite: 1, cross: 1, merge: 2, tune: 1}"
    with ModelServer(nudge) as server:
        evolve(server, operators, generations=90, before=hints)
    rows, summary = candidates(evolve.run), result(evolve.run)
    assert {row.operator for row in rows} == {"start", "diff", "rewrite", "cross", "merge", "tune"}
    assert all(len(row.parents) == 2 for row in rows if row.operator in ("cross", "merge"))
    assert {row.model for row in rows if row.operator == "diff"} == {"scripted"}
    assert summary["best_score"] > -3 > summary["start_score"]
    assert summary["model_calls"] == server.count
    prompts = "".join(request.prompt for request in server.requests)
    assert '"hint": "seen"' in prompts and "move towards one" in prompts
    assert "unseen" not in prompts
    assert "Inspirations: gen_" in git(evolve.run, "log", "--tags")
    made = next(row for row in rows if row.operator == "diff")
    shown = germline("show", evolve.run, made.generation, "--prompts").stdout
    assert "EVOLVE-BLOCK-START" in shown and ">>>>>>> REPLACE" in shown


@pytest.mark.parametrize(("generations", "lessons"), [(12, 0), (40, 1)])
def test_no_lessons_are_drawn_too_late_to_be_used(evolve, generations, lessons):
    flags = ["--concurrency", 4, "--workers", 2]
    with ModelServer(nudge) as server:
        evolve(
            server, DIFF_ONLY, "algorithm.lesson_interval=3", generations=generations, flags=flags
        )
    asked = [each for each in server.requests if each.prompt.startswith("You advise a search")]
    assert min(len(asked), 1) == lessons


def test_bad_replies_make_no_candidate_and_are_retried_with_the_reason(evolve):
    good = diff('    "w0": 0.0,', '    "w0": 1.0,')
    bad = {
        "outside the editable": diff("FIXED = 7", "FIXED = 8"),
        "cut off": Reply(good, truncated=True),
        "comments and spacing": diff("    # spacer 0", "    # another comment"),
        "changes nothing": diff('    "w0": 0.0,', '    "w0": 0.0,'),
        "no edit": "I have no idea.",
    }
    with ModelServer(in_turn(*bad.values(), good)) as server:
        evolve(server, DIFF_ONLY, "algorithm.attempts=9", generations=1, flags=ONE_AT_A_TIME)
    assert [row.score for row in candidates(evolve.run)] == [-6, -5]
    for reason, retry in zip(bad, server.requests[1:], strict=True):
        assert reason in retry.prompt
        assert last_fence(retry.prompt).startswith("FIXED = 7")
    assert result(evolve.run)["evaluations"] == 2


def test_fruitless_proposals_end_the_run_with_the_cause(evolve):
    with ModelServer(lambda request: "No.") as server:
        output = evolve(server, DIFF_ONLY, flags=ONE_AT_A_TIME, ok=False)
    assert server.count == 20
    assert "20 model proposals in a row" in output.stderr and "no edit" in output.stderr
    assert result(evolve.run)["state"] == "failed"


def test_refusals_from_before_a_resume_are_not_held_against_the_model(evolve):
    settings = (DIFF_ONLY, "max_fruitless=2")
    with ModelServer(lambda request: "No.") as server:
        evolve(server, *settings, generations=4, ok=False)
    with ModelServer(nudge) as server:
        evolve(server, *settings, generations=2)
    # Four steps were left open, and the budget can see only two of them through.
    assert result(evolve.run)["generations"] == 2 == server.count


def test_a_waiting_step_makes_no_call_past_max_fruitless(evolve):
    with ModelServer(lambda request: "No.") as server:
        flags = ["--concurrency", 1, "--workers", 2]
        evolve(server, DIFF_ONLY, "max_fruitless=3", flags=flags, ok=False)
    assert server.count == 3


@pytest.mark.parametrize("steps", [3, 4])
def test_quick_failures_do_not_end_a_run_whose_good_replies_are_slow(evolve, steps):
    log = evolve.run / "evolution_run.log"

    async def reply(request):
        if request.number in (1, 2):
            return Fault(400, "out of order")
        while log.read_text().count("Refused") < 2:
            await asyncio.sleep(0.01)
        return nudge(request)

    with ModelServer(reply) as server:
        output = evolve(server, DIFF_ONLY, "max_fruitless=2", generations=steps)
    assert result(evolve.run)["generations"] == steps
    assert output.stderr.count("out of order") == 1


def test_a_child_too_long_for_a_prompt_does_not_end_the_run(evolve):
    long = diff('    "w0": 0.0,', f'    "w0": {"x" * 1000},')
    settings = ("algorithm.max_file_chars=1000", "algorithm.repair_weight=1e9")
    with ModelServer(lambda request: nudge(request) if request.number else long) as server:
        evolve(server, DIFF_ONLY, *settings, generations=2, flags=ONE_AT_A_TIME)
    assert [row.status for row in candidates(evolve.run)] == ["ok", "incorrect", "ok"]


def test_a_wrong_key_fails_at_once_and_is_never_written(evolve):
    key = "sk-test-0123456789abcdef"
    with ModelServer(lambda request: Fault(401, f"bad key {request.key}")) as server:
        output = evolve(server, DIFF_ONLY, ok=False, env={"OPENAI_API_KEY": key})
    assert "OPENAI_API_KEY" in output.stderr and key not in output.stderr
    assert server.count <= 4


def test_secrets_reach_neither_store_nor_folder_nor_prompts(evolve):
    key, passed = "sk-test-0123456789abcdef", "passed-0123456789abcdef"
    leak = 'import os; metrics["text_feedback"] = token = os.environ["MY_TOKEN"]; print(token)'
    planted = diff('    "w0": 0.0,', f'    "w0": 1.0 + 0 * len("{key}"),')

    def reply(request):
        return nudge(request) if request.number else planted

    with ModelServer(reply) as server:
        env = {"OPENAI_API_KEY": key, "MY_TOKEN": passed}
        evolve(
            server,
            DIFF_ONLY,
            "sandbox.env=[MY_TOKEN]",
            generations=3,
            env=env,
            before=leak,
            flags=ONE_AT_A_TIME,
        )
    assert "credentials" in server.requests[1].prompt and "[redacted]" in server.requests[1].prompt
    everything = subprocess.check_output(
        ["git", "-C", evolve.run, "cat-file", "--batch-all-objects", "--batch"]
    )
    everything += b"".join(path.read_bytes() for path in evolve.run.rglob("*") if path.is_file())
    everything += "".join(request.prompt for request in server.requests).encode()
    assert key.encode() not in everything and passed.encode() not in everything


def test_a_dollar_budget_keeps_every_paid_reply(evolve):
    with ModelServer(lambda request: Reply(nudge(request), output_tokens=100)) as server:
        evolve(server, DIFF_ONLY, PRICE, "budget.dollars=0.95")
    summary = result(evolve.run)
    assert 10 <= server.count < 14 and "$0.95" in summary["reason"]
    assert summary["cost"] == pytest.approx(0.1 * server.count)
    assert [row.status for row in candidates(evolve.run)] == ["ok"] * (server.count + 1)


def test_a_dollar_budget_ends_a_run_whose_cost_it_cannot_see(evolve):
    def without_usage(request):
        message = {"role": "assistant", "content": nudge(request)}
        return Fault(200, body={"choices": [{"message": message, "finish_reason": "stop"}]})

    with ModelServer(without_usage) as server:
        evolve(server, DIFF_ONLY, PRICE, "budget.dollars=1", generations=30)
    assert "token counts" in result(evolve.run)["reason"] and server.count < 14


def test_a_dollar_budget_asks_for_an_unknown_price(evolve):
    with ModelServer(nudge) as server:
        assert "price" in evolve(server, "budget.dollars=1", ok=False).stderr
    assert server.count == 0 and not evolve.run.exists()


@pytest.mark.parametrize(
    ("budget", "holds"),
    [
        (
            "evaluations=9",
            lambda summary: summary["evaluations"] == 9 == summary["model_calls"] + 1,
        ),
        ("calls=7", lambda summary: summary["model_calls"] == 7 == summary["generations"]),
        ("target_score=-4.5", lambda summary: summary["best_score"] >= -4.5),
        ("seconds=1.5", lambda summary: summary["seconds"] >= 1.5),
    ],
)
def test_budgets(evolve, budget, holds):
    with ModelServer(nudge) as server:
        evolve(server, DIFF_ONLY, "algorithm.lesson_interval=0", f"budget.{budget}")
    summary = result(evolve.run)
    assert holds(summary) and budget.partition("=")[2] in summary["reason"]
    assert [row.status for row in candidates(evolve.run)] == ["ok"] * (server.count + 1)


def test_a_slow_request_holds_up_no_other(evolve):
    async def reply(request):
        while request.number == 0 and server.count < 15:
            await asyncio.sleep(0.01)
        return nudge(request)

    with ModelServer(reply, delay=0.02) as server:
        evolve(server, DIFF_ONLY, generations=20, flags=["--concurrency", 3])
    assert server.peak_in_flight == 3
    assert next(row for row in candidates(evolve.run) if row.subject == "Reply 0").generation > 5


def test_an_incorrect_start_is_repaired(evolve):
    def reply(request):
        if "This version fails" in request.prompt:
            assert "w0 must move" in request.prompt
            return diff('    "w0": 0.0,', '    "w0": 1.0,')
        return nudge(request)

    with ModelServer(reply) as server:
        check = 'assert weights["w0"], "w0 must move"'
        evolve(server, DIFF_ONLY, generations=4, before=check, flags=ONE_AT_A_TIME)
    rows = candidates(evolve.run)
    assert (rows[0].status, rows[0].score, rows[1].score) == ("incorrect", None, -5)
    assert result(evolve.run)["best_score"] >= -5


def test_a_failed_child_gets_one_repair(evolve):
    replies = [diff('    "w0": 0.0,', '    "w0": one,'), diff('    "w0": one,', '    "w0": 1.0,')]
    with ModelServer(in_turn(*replies)) as server:
        evolve(server, DIFF_ONLY, "algorithm.repair_weight=1e9", generations=2, flags=ONE_AT_A_TIME)
    assert "NameError" in server.requests[1].prompt
    repaired = candidates(evolve.run)[2]
    assert (repaired.operator, repaired.parents, repaired.score) == ("repair", (1,), -5)


def test_a_model_settles_a_merge_conflict(evolve):
    with ModelServer(nudge) as server:
        settings = ["algorithm.operators={diff: 1, merge: 1}", "algorithm.power_law_exponent=0"]
        evolve(server, *settings, generations=40, size=1)
    settled = [row for row in candidates(evolve.run) if row.operator == "merge"]
    assert settled and all(row.model == "scripted" and row.status == "ok" for row in settled)


def test_the_better_model_gets_more_calls(evolve):
    def reply(request):
        old = next(line for line in last_fence(request.prompt).splitlines() if '"w0"' in line)
        value = request.number / 1000 * (1 if request.model == "good" else -1)
        return diff(old, f'    "w0": {value + 0.0001:.4f},')

    with ModelServer(reply) as server:
        evolve(
            server,
            DIFF_ONLY,
            "algorithm.lesson_interval=0",
            generations=80,
            flags=["--model", "good"],
        )
    assert sum(request.model == "good" for request in server.requests) > 0.65 * server.count


def test_a_broken_set_up_stops_before_any_call_and_is_not_cached(evolve, tmp_path):
    (tmp_path / "libs").mkdir()
    before = f'sys.path.append("{tmp_path}/libs"); import a_library'
    settings = (DIFF_ONLY, f"sandbox.read=[{tmp_path}/libs]")
    with ModelServer(nudge) as server:
        assert "a_library" in evolve(server, *settings, before=before, ok=False).stderr
        assert server.count == 0
        (tmp_path / "libs/a_library.py").touch()
        evolve(server, *settings, before=before, generations=2)
        # The start's score is now cached, so it is a child that meets the next breakage.
        (tmp_path / "libs/a_library.py").unlink()
        output = evolve(server, *settings, before=before, generations=4, ok=False)
        assert "a_library" in output.stderr
        assert "a_library" in germline("reevaluate", evolve.run, ok=False).stderr
        (tmp_path / "libs/a_library.py").touch()
        evolve(server, *settings, before=before, generations=4)
    assert [row.status for row in candidates(evolve.run)] == ["ok"] * 5
    assert server.count == 4
