import pytest

from support.remote import TOKEN


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("GERMLINE_TOKEN", TOKEN)
