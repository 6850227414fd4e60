"""The real Claude Code's own files and tools, with a scripted model."""

import pytest

from support.agents import use
from support.clis import CLAUDE_CODE
from support.model_server import ModelServer

pytestmark = pytest.mark.environments
SUBAGENT = "---\nname: checker\ndescription: Checks.\nmodel: haiku\n---\n\nSUBAGENT'S ORDERS\n"


async def test_an_evolved_skill_and_subagent_reach_the_model():
    def lead(request):
        if "SKILL'S STEPS" not in request.prompt:
            return use("Skill", skill="counting")
        if any(
            "subagent_type" in str(each) for each in request.messages if each["role"] == "assistant"
        ):
            return "Waiting."
        return use("Agent", subagent_type="checker", description="Check", prompt="Check it")

    first = await CLAUDE_CODE.delegate("Count", lead, {"agents/checker.md": SUBAGENT})
    assert "interleaved-thinking" in first.headers["anthropic-beta"]
    assert not {"WebFetch", "WebSearch"} & {tool["name"] for tool in first.body["tools"]}


async def test_its_editing_tools_can_change_a_harness(tmp_path):
    def reply(request):
        paths = ["CLAUDE.md", "agents/checker.md"]
        if request.number == len(paths):
            return "Written."
        return use("Write", file_path=str(tmp_path / paths[request.number]), content=SUBAGENT)

    with ModelServer(reply) as server:
        async with CLAUDE_CODE.start(server, model={"name": "claude-opus-5-5"}) as agent:
            assert await agent.edit(tmp_path, "Write") == "Written."
    assert [path.read_text() for path in tmp_path.rglob("*.md")] == [SUBAGENT] * 2
