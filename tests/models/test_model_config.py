import subprocess
import sys

import pytest
from pydantic import ValidationError

from germline.adapters.models.config import ModelConfig
from germline.adapters.models.prices import find_pricing
from germline.adapters.models.route import find_route
from germline.adapters.models.wire import Tokens
from germline.evolve.errors import SetupError
from germline.evolve.schema import Settings

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
LOCAL = "http://localhost:8000/v1"


class Run(Settings):
    models: tuple[ModelConfig, ...]


@pytest.fixture
def keys(monkeypatch):
    for name in ("openai", "anthropic", "openrouter"):
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f" for-{name}\r\n")


def route(name="m", base_url=None, **settings):
    return find_route(ModelConfig(name=name, base_url=base_url, **settings))


def test_a_string_is_a_name_and_settings_survive_a_round_trip():
    full = {"name": "b", "provider": "OpenAI", "extra_body": {"stop": ["x"]}}
    run = Run(models=["a", full | {"price": {"input": 1, "output": 2}}])
    assert run.models[0] == ModelConfig(name="a")
    assert Run.model_validate_json(run.model_dump_json()) == run


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "Hunter2"},
        {"API-Key": "Hunter2", "nmae": "misspelt"},
        {"api_key_env": "sk-Hunter2"},
        {"api_key_env": "gsk_Hunter2"},
        {"base_url": "https://me:Hunter2@example.test/v1"},
        {"base_url": "https://example.test/v1?key=Hunter2"},
        {"base_url": "Hunter2"},
        {"extra_body": {"api_key": "Hunter2"}},
    ],
)
def test_a_key_in_the_settings_is_refused_without_an_echo(settings):
    with pytest.raises(SetupError) as refusal:
        Run(models=[{"name": "m", **settings}])
    assert "Hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"name": " "}, "at least 1 character"),
        ({"extra_body": {"stream": True}}, "cannot set 'stream'"),
        ({"price": {"input": 1}}, "output"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        ModelConfig(**{"name": "m"} | settings)


@pytest.mark.parametrize(
    ("name", "base_url", "expected"),
    [
        ("gpt-5", None, ("openai", OPENAI, "gpt-5", "for-openai")),
        ("openai/gpt-5", None, ("openai", OPENAI, "gpt-5", "for-openai")),
        ("claude-x", None, ("anthropic", ANTHROPIC, "claude-x", "for-anthropic")),
        ("anthropic/x", None, ("anthropic", ANTHROPIC, "x", "for-anthropic")),
        ("x", "https://api.anthropic.com/", ("anthropic", ANTHROPIC, "x", "for-anthropic")),
        ("anthropic/x", OPENROUTER, ("openai", OPENROUTER, "anthropic/x", "for-openrouter")),
        ("openai/x", f"{LOCAL}/chat/completions/", ("openai", LOCAL, "openai/x", "for-openai")),
    ],
)
def test_routes(keys, name, base_url, expected):
    found = route(name, base_url)
    assert (found.provider, found.base_url, found.model, found.key) == expected
    assert found.key not in repr(found)


@pytest.mark.parametrize(
    "url",
    ["https://example.test/v1", "https://api.openai.com.example.test/v1", "http://api.openai.com"],
)
def test_other_hosts_get_only_a_key_that_is_named(keys, url):
    assert route(base_url=url).key is None
    assert route(base_url=url, api_key_env="OPENAI_API_KEY").key == "for-openai"


def test_an_exported_address_goes_with_the_key_exported_beside_it(keys, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://example.test/v1")
    assert (route().base_url, route().key) == ("https://example.test/v1", "for-openai")


def test_one_providers_key_is_never_tried_at_another(keys, monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY")
    with pytest.raises(SetupError, match="set OPENROUTER_API_KEY"):
        route(base_url=OPENROUTER)


def test_only_hosted_providers_and_named_variables_require_a_key():
    assert route(base_url=LOCAL).key is None
    with pytest.raises(SetupError, match="set ANTHROPIC_API_KEY"):
        route("claude-x")
    with pytest.raises(SetupError, match="set MY_API_KEY"):
        route(base_url=LOCAL, api_key_env="MY_API_KEY")


def test_a_damaged_key_is_refused_without_an_echo(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "Hunter2\nmore")
    with pytest.raises(SetupError, match=r"^OPENAI_API_KEY holds a character[^H]*$"):
        route()


def pricing(name, **settings):
    config = ModelConfig(name=name, **settings)
    return find_pricing(config, find_route(config))


def test_list_prices_count_the_cache(keys):
    tokens = Tokens(input=10_000, output=1_000, cache_read=4_000)
    assert pricing("gpt-4o")(tokens) == pytest.approx((6 * 2.5 + 4 * 1.25 + 10) / 1000)
    assert pricing("gpt-4o", base_url=LOCAL)(tokens) == pricing("gpt-4o")(tokens)
    assert pricing("openai/gpt-4o", base_url=OPENROUTER)(tokens) > 0


def test_a_given_price_agrees_with_the_list_on_cache_writes(keys):
    tokens = Tokens(10_000, 1_000, cache_read=4_000, cache_write=3_000, cache_write_1h=1_000)
    given = pricing("m", price={"input": 1, "cached": 0.1, "output": 5})
    assert given(tokens) == pytest.approx((3 + 0.4 + 2 * 1.25 + 2 + 5) / 1000)
    assert pricing("anthropic/claude-haiku-4-5")(tokens) == pytest.approx(given(tokens))


def test_an_open_model_has_no_price_at_an_unknown_host(keys):
    assert pricing("deepseek-chat", base_url=LOCAL) is None
    assert pricing("gpt-oss-20b", base_url="https://example.test/v1") is None
    assert pricing("no-such-model") is None


def test_importing_loads_no_sdk():
    code = (
        "import sys, germline.adapters.models.config, germline.adapters.models.client;"
        "print({'openai', 'anthropic', 'aiohttp', 'genai_prices'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
