"""Benchmarks whose tasks are environments, run by a library in an interpreter of its own."""
