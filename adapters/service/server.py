"""Assembling the service, and keeping it up until it is told to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import uvicorn

from germline.adapters.agents.llm import Llm
from germline.adapters.models.client import Model, connect
from germline.adapters.models.gateway import Gateway
from germline.adapters.remote import passed_secrets
from germline.adapters.service.analyst import Analyst
from germline.adapters.service.app import make_app
from germline.adapters.service.client import exported_token, is_loopback
from germline.adapters.service.guard import Guard, service_token
from germline.adapters.service.instruments import Instruments
from germline.adapters.service.jobs import Jobs
from germline.adapters.service.ledger import Ledger
from germline.adapters.service.offered import Offered
from germline.adapters.service.protocol import TOKEN_VARIABLE, Offer
from germline.adapters.service.settings import Primary, ServiceSettings
from germline.evolve.errors import SetupError
from germline.store import Store

log = logging.getLogger("germline")


async def serve(
    folder: Path, primaries: Sequence[Primary], settings: ServiceSettings, host: str, port: int
) -> None:
    config = primaries[0].config
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        opener = Store.open if Store.exists(folder) else Store.init
        store = stack.enter_context(opener(folder, scratch_dir=config.scratch_dir))
        if store.records.get("run", "config"):
            raise SetupError(f"{folder} holds a run; the service needs a --results-dir of its own")
        stack.enter_context(store.driver_lock())
        token = service_token(store.path / "token")
        models = [connect(config.with_model_defaults(each)) for each in config.models]
        for model in models:
            stack.push_async_callback(model.aclose)
        passed = [secret for each in primaries for secret in passed_secrets(each.config.sandbox)]
        for secret in [token, *passed, *(secret for model in models for secret in model.secrets)]:
            store.secrets.add(secret)
        jobs = await _start_jobs(store, primaries, settings, models, stack)
        _greet(listener, store.path / "token", [each.offer for each in jobs.evaluators])
        guarded = Guard(make_app(jobs), token, settings.limits.request_mb)
        await _Server(guarded).serve([listener])


async def _start_jobs(
    store: Store,
    primaries: Sequence[Primary],
    settings: ServiceSettings,
    models: Sequence[Model],
    stack: AsyncExitStack,
) -> Jobs:
    enter, config = stack.enter_async_context, primaries[0].config
    if models and settings.analysis.dollars and not models[0].priced:
        raise SetupError(
            f"analysis.dollars needs the price of {models[0].name}. Give it in dollars per million "
            "tokens: --set 'models.price={input: 0.5, output: 1.5}'"
        )
    gateway = None
    if models:  # An evaluator's calls go back with its outcome, to be charged to its run.
        gateway = await enter(
            Gateway(
                models,
                admit=lambda: None,
                record=lambda *call: None,
                concurrency=config.concurrency,
            )
        )
    evaluators = [await enter(Offered(each, store, gateway)) for each in primaries]
    ledger = Ledger(store, settings.limits.archives_mb)
    instruments = Instruments(store, config, settings.analysis.timeout)
    await enter(instruments.sandbox)
    worker = Llm(models[0]) if models else None
    analyst = await enter(Analyst(store, ledger, settings.analysis, instruments, worker))
    return await enter(Jobs(store, ledger, evaluators, analyst, settings.limits.queue))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error}") from None
    # Connections inherit it. asyncio sets it only on sockets that it has made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _greet(listener: socket.socket, token_file: Path, offers: Sequence[Offer]) -> None:
    host, port = listener.getsockname()[:2]
    if not is_loopback(host):
        log.warning("This address is plain HTTP: off a network you trust, put TLS in front of it.")
    if not exported_token():
        log.info('Before a run: export %s="$(cat %s)"', TOKEN_VARIABLE, token_file)
    for offer in offers:
        log.info("Evaluating with %s:%s, %d at once", offer.module, offer.function, offer.slots)
    print(f"http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)


class _Server(uvicorn.Server):
    def __init__(self, app: Guard) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            access_log=False,
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hang up on long polls instead of waiting for them: their callers ask again."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        for task in self.server_state.tasks:
            task.cancel()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own would raise the signal again, before the store is closed."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield
