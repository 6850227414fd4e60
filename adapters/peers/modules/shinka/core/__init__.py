"""ShinkaEvolve's helper for writing evaluators."""

from .wrap_eval import run_shinka_eval

__all__ = ["run_shinka_eval"]
