"""EvoPrompt: a genetic algorithm or differential evolution over instructions."""

from germline.evolve.algorithms.evoprompt.algorithm import EvoPrompt

__all__ = ["EvoPrompt"]
