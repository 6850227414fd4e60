"""The real Codex's own files and tools, with a scripted model."""

import json

import pytest

from support.clis import CODEX
from support.model_server import ModelServer, Reply, ToolCall, in_turn

pytestmark = pytest.mark.environments
NEWER = {"name": "gpt-6.2-sol"}
"""For this model, Codex lists its tools among the items, and calls them from JavaScript."""
SUBAGENT = """
name = "checker"
description = "Checks."
developer_instructions = "SUBAGENT'S ORDERS"
"""


def call(name, arguments, namespace=None):
    return Reply(tool_calls=[ToolCall(name, arguments, namespace)])


async def test_an_evolved_skill_and_subagent_reach_the_model():
    def lead(request):
        if request.number:
            return call("wait_agent", {}, "collaboration")
        task = {"task_name": "check", "message": "Check it", "fork_turns": "none"}
        return call("spawn_agent", task | {"agent_type": "checker"}, "collaboration")

    subagent = {"agents/checker.toml": SUBAGENT}
    first = await CODEX.delegate("Use $counting", lead, subagent, model=NEWER)
    assert "SKILL'S STEPS" in first.prompt
    assert first.headers["x-openai-internal-codex-responses-lite"] == "true"


async def test_its_editing_tool_can_change_a_harness(tmp_path):
    patch = "*** Begin Patch\n*** Add File: agents/new.toml\n+new\n*** End Patch\n"
    script = in_turn(call("exec", f"await tools.apply_patch({json.dumps(patch)})"), "Written.")
    with ModelServer(script) as server:
        async with CODEX.start(server, model=NEWER) as agent:
            assert await agent.edit(tmp_path, "Write") == "Written."
    assert (tmp_path / "agents/new.toml").read_text() == "new\n"
