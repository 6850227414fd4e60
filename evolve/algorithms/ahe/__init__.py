"""AHE: an agent edits a whole harness, and its predictions are checked."""

from germline.evolve.algorithms.ahe.algorithm import Ahe

__all__ = ["Ahe"]
