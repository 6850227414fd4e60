"""OPRO: a model as the optimiser of one instruction."""

from germline.evolve.algorithms.opro.algorithm import Opro

__all__ = ["Opro"]
