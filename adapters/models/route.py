"""Where a model's requests go, and which key goes with them."""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from germline.adapters.models.config import ModelConfig, Provider, check_url
from germline.evolve.errors import SetupError

_HOME = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
_KEY_VARIABLES = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "api.groq.com": "GROQ_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.together.xyz": "TOGETHER_API_KEY",
    "api.x.ai": "XAI_API_KEY",
}


@dataclass(frozen=True)
class Route:
    provider: Provider
    base_url: str
    model: str
    """The name as the endpoint knows it."""
    key_variable: str | None
    key: str | None = field(repr=False)
    ambient: bool
    """Whether this is the endpoint that the provider's environment variables were meant for."""

    @property
    def host(self) -> str:
        return _host(self.base_url)

    @property
    def local(self) -> bool:
        return _is_loopback(self.host)


def find_route(config: ModelConfig) -> Route:
    """Resolve a model's settings against the environment. No request is made."""
    provider = config.provider or _provider(config)
    url_variable = f"{provider.upper()}_BASE_URL"
    ambient_url = os.environ.get(url_variable, "").strip() or _HOME[provider]
    if config.base_url is None:
        check_url(ambient_url, url_variable)
    url = _normalise(config.base_url or ambient_url, provider)
    ambient = url == _normalise(ambient_url, provider)

    # A provider's key goes to that provider, to the address exported beside it, or to this
    # machine. Any other host gets a key only when the settings name one.
    host = _host(url)
    required = config.api_key_env or (url.lower().startswith("https:") and _KEY_VARIABLES.get(host))
    optional = f"{provider.upper()}_API_KEY" if ambient or _is_loopback(host) else None
    exported = [config.api_key_env] if config.api_key_env else [required, optional]
    variable = next((name for name in exported if name and _read_key(name)), None)
    if required and not variable:
        raise SetupError(f"model {config.name} at {host} needs a key: set {required}")

    # OpenRouter and local servers have slashes of their own, so only ours are removed.
    prefixed = provider == "anthropic" or host == "api.openai.com"
    ours = prefixed and (config.base_url is None or url == _HOME[provider])
    model = config.name.removeprefix(f"{provider}/") if ours else config.name
    return Route(provider, url, model, variable, _read_key(variable) if variable else None, ambient)


def _provider(config: ModelConfig) -> Provider:
    if config.base_url is None:
        anthropic = config.name.lower().startswith(("anthropic/", "claude"))
    else:
        anthropic = _host(config.base_url) == "api.anthropic.com"
    return "anthropic" if anthropic else "openai"


def _normalise(url: str, provider: Provider) -> str:
    """Accept an address with or without the parts that people paste or leave out."""
    url = re.sub(r"/(chat/completions|messages)$", "", url.rstrip("/"))
    return f"{url.removesuffix('/v1')}/v1" if provider == "anthropic" else url


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds a character that no key has; copy the key again")
    return key


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
