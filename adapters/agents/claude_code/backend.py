"""Running `claude --print` through the gateway."""

import json
from pathlib import Path

from germline.adapters.agents import lending
from germline.adapters.agents.vendor_cli import PATIENCE_MS, CliAgent, Invocation
from germline.adapters.models.wire import MALFORMED
from germline.evolve.agent import Request

_SYSTEM_FILE = "system.md"
_HARNESS_TOOLS = "Agent,Read,Skill"
_WORKSPACE_TOOLS = "Bash,Edit,Glob,Grep,Monitor,NotebookEdit,Write"
_WEB_TOOLS = "WebFetch,WebSearch"
_ENVIRONMENT = {
    "type": "http",
    "url": f"${{{lending.VARIABLE}}}",
    "headers": {"Authorization": "Bearer ${OPENAI_API_KEY}"},
    "alwaysLoad": True,
}
_MODEL_VARIABLES = (
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_TIMEOUT_VARIABLES = (
    "API_TIMEOUT_MS",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
    "MCP_TIMEOUT",
    "MCP_TOOL_TIMEOUT",
)


class ClaudeCode(CliAgent):
    """Claude Code, whose CLAUDE.md, skills and subagents can evolve."""

    executable = "claude"
    package = "@anthropic-ai/claude-code"
    provider = "anthropic"
    settings_folder = ".claude"
    instruction_file = "CLAUDE.md"
    harness = Path(__file__).resolve().with_name("harness")

    def _answer(self, printed: str) -> str:
        try:
            report = json.loads(printed)
            # With the setting `verbose`, all events come before the result.
            return str((report[-1] if isinstance(report, list) else report)["result"])
        except MALFORMED:
            return printed

    def _invocation(self, request: Request, home: Path) -> Invocation:
        argv = [
            str(self.program),
            "--print",
            # As text, it would also print what it said while a subagent was still at work.
            "--output-format=json",
            "--no-session-persistence",
            f"--model={self.model_name}",
            # A checkout's own CLAUDE.md is a worker's material, not its orders.
            "--setting-sources=user",
            # Unlike skipping permissions, this also works as root.
            "--permission-mode=dontAsk",
            *_tools(request),
        ]
        files = {_SYSTEM_FILE: request.system} if request.system else {}
        argv += [f"--append-system-prompt-file={home / name}" for name in files]
        env = {
            "CLAUDE_CONFIG_DIR": str(home / self.settings_folder),
            "CLAUDE_CODE_TMPDIR": str(home / "tmp"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
            # The gateway has one model, does the retrying, and is silent until a reply is whole.
            **dict.fromkeys(_MODEL_VARIABLES, self.model_name),
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            **dict.fromkeys(_TIMEOUT_VARIABLES, str(PATIENCE_MS)),
        }
        # A leading slash would make the prompt one of the CLI's own commands.
        label = "Task: " if request.prompt.lstrip().startswith("/") else ""
        return Invocation(argv, env, label + request.prompt, files)


def _tools(request: Request) -> list[str]:
    """An environment's tools take the place of those that work on a folder."""
    if not request.environment:
        return [
            f"--allowedTools={_HARNESS_TOOLS},{_WORKSPACE_TOOLS}",
            f"--disallowedTools={_WEB_TOOLS}",
        ]
    return [
        f"--mcp-config={json.dumps({'mcpServers': {lending.SERVER: _ENVIRONMENT}})}",
        f"--allowedTools={_HARNESS_TOOLS},mcp__{lending.SERVER}",
        f"--disallowedTools={_WEB_TOOLS},{_WORKSPACE_TOOLS}",
    ]
