"""Making a run's executor from its settings for the service."""

import asyncio
import logging
import secrets
import time
from urllib.parse import urlsplit

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.remote import block_on
from germline.adapters.service.client import Client, Unreachable, exported_token, is_loopback
from germline.adapters.service.executors import Notifying, ServiceExecutor
from germline.adapters.service.offers import choose, shared_settings
from germline.adapters.service.protocol import MAX_TEXT, TOKEN_VARIABLE, Offer, RunInfo
from germline.evolve.errors import SetupError
from germline.evolve.executor import Executor
from germline.evolve.text import clip
from germline.store import Store
lazy from germline.adapters.config import Config

log = logging.getLogger("germline")

GREETING_SECONDS = 10
"""How long a run waits for a service that may have been started just before it."""


def notifying(store: Store, config: Config, inner: Executor) -> Executor:
    return Notifying(_client(store, config), _identity(store, config), inner)


def on_service(store: Store, config: Config, evaluator: EvaluatorConfig) -> Executor:
    client = _client(store, config)
    offers = block_on(_greet(client, min(GREETING_SECONDS, config.outage_seconds)))
    function = config.evaluator_function
    if function == "main":
        function = evaluator.function or function
    offer = choose(offers, config.evaluator_module, function)
    for name, ours in shared_settings(evaluator).items():
        if ours and ours != (theirs := offer.settings.get(name)):
            raise SetupError(
                f"evaluator.{name} is {ours!r} for this run but {theirs!r} on the service; "
                f"start the service with the same, as --set evaluator.{name}=..."
            )
    timeout = evaluator.timeout if "timeout" in evaluator.model_fields_set else offer.timeout
    if offer.timeout < timeout:
        log.warning("The service ends an evaluation after %g s.", offer.timeout)
    return ServiceExecutor(
        client,
        _identity(store, config),
        offer,
        slots=config.chosen_workers or offer.slots,
        timeout=min(offer.timeout, timeout),
        outage_seconds=config.outage_seconds,
    )


async def _greet(client: Client, seconds: float) -> list[Offer]:
    deadline = time.monotonic() + seconds
    async with client:
        while True:
            try:
                return await asyncio.wait_for(client.offers(), GREETING_SECONDS)
            except (Unreachable, TimeoutError) as error:
                if time.monotonic() > deadline:
                    cause = str(error) or f"the service at {client.url} does not answer"
                    raise SetupError(f"{cause}. Is `germline serve` running?") from None
            await asyncio.sleep(0.2)


def _client(store: Store, config: Config) -> Client:
    url, token = config.eval_service_url, exported_token()
    assert url is not None
    if token is None:
        raise SetupError(
            f"eval_service_url needs the service's token in {TOKEN_VARIABLE}. If the service made "
            f'its own: export {TOKEN_VARIABLE}="$(cat ITS_RESULTS_DIR/token)"'
        )
    store.secrets.add(token)
    if url.startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
        log.warning("The token and the candidates go to %s unencrypted.", url)
    return Client(url, token)


def _identity(store: Store, config: Config) -> RunInfo:
    """The same after a resume, and unlike that of any other run."""
    if (name := store.records.get("run", "id")) is None:
        store.records.put("run", "id", name := secrets.token_hex(8))
    description = clip(store.secrets.redact(config.description), MAX_TEXT)
    return RunInfo(id=name, description=description, minimize=config.minimize)
