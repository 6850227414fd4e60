"""Anthropic's Claude Code, with the files of `~/.claude` as its snapshot."""

from germline.adapters.agents.claude_code.backend import ClaudeCode

__all__ = ["ClaudeCode"]
