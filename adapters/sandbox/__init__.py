"""Confinement for code that nobody has read."""
