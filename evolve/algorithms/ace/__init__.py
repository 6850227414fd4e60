"""ACE: a playbook that grows at the end of the instruction."""

from germline.evolve.algorithms.ace.algorithm import Ace

__all__ = ["Ace"]
