"""The built-in agents, found by name through the `germline.agents` entry points."""
