"""OpenAI's Codex, with the files of `~/.codex` as its snapshot."""

from germline.adapters.agents.codex.backend import Codex

__all__ = ["Codex"]
