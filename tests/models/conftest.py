import os
from contextlib import AsyncExitStack

import pytest

from germline.adapters.models import client
from germline.adapters.models.config import ModelConfig
from support.model_server import ModelServer, in_turn


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [*os.environ]:
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(client, "LONGEST_BACKOFF", 0.005)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", "made-up-key-0123456789")
    return "made-up-key-0123456789"


@pytest.fixture
async def serve(key):
    """Start a scripted server, and return a model that talks to it, and the server."""
    async with AsyncExitStack() as stack:

        def start(*answers, **settings):
            script = answers[0] if callable(answers[0]) else in_turn(*answers)
            server = stack.enter_context(ModelServer(script))
            defaults = {"name": "scripted", "base_url": server.url, "api_key_env": "TEST_MODEL_KEY"}
            model = client.connect(ModelConfig(**defaults | settings))
            stack.push_async_callback(model.aclose)
            return model, server

        yield start
