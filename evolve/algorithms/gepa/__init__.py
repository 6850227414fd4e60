"""GEPA: reflective mutation over a Pareto pool, with merges."""

from germline.evolve.algorithms.gepa.algorithm import Gepa

__all__ = ["Gepa"]
