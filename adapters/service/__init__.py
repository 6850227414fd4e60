"""The evaluation service, and the executors with which a driver uses it."""
