"""Evaluating programs on this machine."""
