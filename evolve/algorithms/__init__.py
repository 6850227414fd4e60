"""The built-in algorithms, found by name through the `germline.algorithms` entry points."""
