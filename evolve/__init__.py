"""The contracts, the run loop and the algorithms."""
