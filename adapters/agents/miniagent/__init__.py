"""A small tool-using agent whose prompt, skills and code are its snapshot."""

from germline.adapters.agents.miniagent.backend import MiniAgent

__all__ = ["MiniAgent"]
