"""Agents and benchmarks through the command line."""

import json

from support.agents import germline, shout_if_told, shouting_task, tool_results
from support.model_server import ModelServer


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
    assert (result["test"]["start"], result["test"]["winner"]) == (0, 1), result
    assert (tmp_path / "run/best/prompts/system.md").read_text().endswith("SHOUT\n")
    assert any("1 insertion" in text for each in server.requests for text in tool_results(each))
    assert any("must match the expected text" in each.prompt for each in server.requests)
