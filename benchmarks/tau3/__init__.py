"""Sierra's tau2-bench, in its `banking_knowledge` domain."""

from germline.benchmarks.tau3.benchmark import Tau3Banking

__all__ = ["Tau3Banking"]
