"""Running `codex exec` through the gateway."""

import json
from pathlib import Path

from germline.adapters.agents import lending
from germline.adapters.agents.vendor_cli import PATIENCE_MS, CliAgent, Invocation
from germline.evolve.agent import Request

# A profile lies over the harness's own config.toml. A checkout's own AGENTS.md is a worker's
# material, not its orders. The gateway does the retrying, and is silent until a reply is whole.
_PROFILE = f"""\
model_provider = "germline"
approval_policy = "never"
web_search = "disabled"
project_doc_max_bytes = 0
analytics.enabled = false
features.plugins = false

[model_providers.germline]
name = "Germline"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
stream_idle_timeout_ms = {PATIENCE_MS}
"""
_ENVIRONMENT = f"""\
[mcp_servers.{lending.SERVER}]
url = "%s"
bearer_token_env_var = "OPENAI_API_KEY"
required = true
omit_tools_from = ["deferred"]
default_tools_approval_mode = "approve"
startup_timeout_sec = {PATIENCE_MS // 1000}
tool_timeout_sec = {PATIENCE_MS // 1000}
"""
# Codex reads a provider's address only from its settings, and a lease has none until it starts.
_START = f"""\
{{ cat "$HOME/profile.toml"; printf 'base_url = "%s"\\n' "$OPENAI_BASE_URL"
[ -z "${lending.VARIABLE}" ] || printf '{_ENVIRONMENT}' "${lending.VARIABLE}"; }} \
> "$CODEX_HOME/germline.config.toml" && exec "$@"
"""


class Codex(CliAgent):
    """Codex, whose AGENTS.md, skills and subagents can evolve."""

    executable = "codex"
    package = "@openai/codex"
    provider = "openai"
    settings_folder = ".codex"
    instruction_file = "AGENTS.md"
    harness = Path(__file__).resolve().with_name("harness")

    @property
    def installation(self) -> Path:
        """Installed without npm, it still has helpers beside its own folder."""
        root = self.program.parent.parent
        return root if (root / "codex-package.json").is_file() else super().installation

    def _invocation(self, request: Request, home: Path) -> Invocation:
        argv = [
            *("sh", "-c", _START, "sh", str(self.program), "exec"),
            "--profile=germline",
            f"--model={self.model_name}",
            "--ephemeral",
            "--skip-git-repo-check",
            "--color=never",
            # It is confined already, and its own sandbox cannot start inside another.
            "--sandbox=danger-full-access",
            "-",
        ]
        system = f"developer_instructions = {_toml(request.system)}\n" if request.system else ""
        env = {"CODEX_HOME": str(home / self.settings_folder)}
        return Invocation(argv, env, request.prompt, {"profile.toml": system + _PROFILE})


def _toml(text: str) -> str:
    """TOML's strings are JSON's, without surrogate pairs and without a bare DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
