"""What the service and Dask have in common: another machine, which may go away."""

import asyncio
import json
import logging
import os
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.environment import SECRET_NAME
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.results import Trajectory
from germline.store import Secrets

log = logging.getLogger("germline")


_LONGEST_PAUSE = 2.0


class Outage:
    """Shared by an executor's jobs, so that the log tells of each outage once."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._began: float | None = None

    async def sit_out(self, cause: object) -> None:
        """Pause before another try. Once it has lasted too long, stop the run."""
        if self._began is None:
            self._began = time.monotonic()
            log.warning("Waiting up to %g s, since %s", self._seconds, cause)
        lasted = time.monotonic() - self._began
        if lasted > self._seconds:
            raise GermlineError(
                f"gave up after {self._seconds:g} s (outage_seconds), since {cause}. "
                "Nothing is lost: once it is back, `germline resume` carries on"
            )
        await asyncio.sleep(min(0.05 + lasted / 4, _LONGEST_PAUSE))

    def end(self) -> None:
        if self._began is not None:
            log.info("Back in touch after %.0f s.", time.monotonic() - self._began)
        self._began = None


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"this needs {error.name}, which is not installed: pip install 'germline[{extra}]'"
        ) from None


def block_on[T](question: Coroutine[Any, Any, T]) -> T:
    """For what an executor must know before it is made, which is where nothing can be awaited."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, question).result()


def passed_secrets(sandbox: SandboxConfig) -> list[str]:
    """Those of this machine's that evaluations are given, which the driver cannot know."""
    return [os.environ.get(name, "") for name in sandbox.env if SECRET_NAME.search(name)]


def redacted(outcome: Trajectory, secrets: Secrets) -> Trajectory:
    """An outcome as it may leave this machine, whose secrets the other cannot take out."""
    if not secrets:
        return outcome
    document = json.loads(secrets.to_json(outcome.model_dump(mode="json", exclude={"task"})))
    return Trajectory.model_validate(document | {"task": outcome.task})
