"""What tokens cost, from the settings or from the list that ships inside genai-prices."""

import re
from collections.abc import Callable
from functools import partial

lazy from genai_prices import Usage, calc_price

from germline.adapters.models.config import ModelConfig, Price
from germline.adapters.models.route import Route
from germline.adapters.models.wire import Tokens

Pricing = Callable[[Tokens], float]

_CLOSED_MODEL = re.compile(r"gpt-\d|o\d|claude-")
_CACHE_WRITE_PREMIUM = 0.25
_HOUR_LONG_CACHE_PREMIUM = 0.75


def find_pricing(config: ModelConfig, route: Route) -> Pricing | None:
    if config.price is not None:
        return partial(_cost_at, config.price)
    # Nobody hosts a closed model, so an unknown host that serves one is a proxy for its maker.
    # An open model's price depends on the host.
    closed = _CLOSED_MODEL.match(route.model)
    places = [] if route.local else [route.base_url]
    for url in [*places, None] if closed else places:
        if pricing := _list_pricing(config, route.model, url):
            return pricing
    return None


def _cost_at(price: Price, tokens: Tokens) -> float:
    fresh = (
        tokens.input
        - tokens.cache_read
        + tokens.cache_write * _CACHE_WRITE_PREMIUM
        + tokens.cache_write_1h * _HOUR_LONG_CACHE_PREMIUM
    )
    cached = price.input if price.cached is None else price.cached
    return (fresh * price.input + tokens.cache_read * cached + tokens.output * price.output) / 1e6


def _list_pricing(config: ModelConfig, model: str, url: str | None) -> Pricing | None:
    try:
        found = calc_price(Usage(input_tokens=1_000_000), model, provider_api_url=url)
    except LookupError:
        return None
    if found.model_price.input_mtok is None and not model.endswith(":free"):
        return None  # Listed, but with no price for tokens.
    # Fields such as `service_tier` select another rate.
    context = {name: value for name, value in config.extra_body.items() if isinstance(value, str)}

    def cost(tokens: Tokens) -> float:
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            cache_write_1h_tokens=tokens.cache_write_1h,
        )
        price = found.model.calc_price(usage, found.provider, price_context=context)
        return float(price.total_price)

    return cost
