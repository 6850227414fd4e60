"""Terminal-Bench, and any other tasks in Harbor's format."""

from germline.benchmarks.terminal_bench.benchmark import TerminalBench

__all__ = ["TerminalBench"]
