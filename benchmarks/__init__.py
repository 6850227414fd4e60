"""Built-in tasks and benchmarks."""
