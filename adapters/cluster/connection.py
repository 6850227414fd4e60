"""Reaching a scheduler."""

import logging

from distributed import Client, Security

from germline.adapters.placement import DaskConfig
from germline.evolve.errors import SetupError

CONNECT_SECONDS = 10


def quieten() -> None:
    """Dask logs each lost connection with a traceback. The executor says what matters."""
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def credentials(config: DaskConfig) -> Security:
    """Without `dask.tls`, Dask's own configuration applies."""
    if config.tls is None:
        return Security()
    for name, path in config.tls:
        if path and not path.is_file():
            raise SetupError(f"dask.tls.{name} names {path}, which is not a file")
    return Security(
        require_encryption=True,
        tls_ca_file=str(config.tls.ca),
        tls_client_cert=str(config.tls.cert),
        tls_client_key=config.tls.key and str(config.tls.key),
    )


async def connect(address: str, security: Security, seconds: float = CONNECT_SECONDS) -> Client:
    quieten()
    client = Client(
        address, security=security, timeout=seconds, asynchronous=True, set_as_default=False
    )
    try:
        await client
    except BaseException:
        await client.close()
        raise
    return client


async def count_slots(config: DaskConfig, seconds: float) -> int:
    """The jobs that the cluster's present workers can run at once."""
    assert config.scheduler is not None
    try:
        client = await connect(config.scheduler, credentials(config), seconds)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = f"{error} ({error.__cause__})" if error.__cause__ else error
        raise SetupError(
            f"cannot join the scheduler at {config.scheduler}: {cause}. "
            "Check dask.scheduler and, for a tls:// address, dask.tls"
        ) from None
    try:
        assert client.scheduler is not None
        workers = (await client.scheduler.identity(n_workers=-1))["workers"].values()
    finally:
        await client.close()
    return sum(
        min(
            [
                each["nthreads"],
                *(int(each["resources"].get(k, 0) / v) for k, v in config.resources.items()),
            ]
        )
        for each in workers
    )
