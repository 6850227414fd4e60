"""An asynchronous steady-state search on islands, for programs and for whole harnesses."""

from germline.evolve.algorithms.islands.algorithm import Islands

__all__ = ["Islands"]
