"""Runs ShinkaEvolve's and OpenEvolve's task folders unchanged."""
