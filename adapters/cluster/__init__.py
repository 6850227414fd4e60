"""Evaluations and rollouts on a Dask cluster."""
