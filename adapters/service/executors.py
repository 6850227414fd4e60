"""The two ways for a run to use the service: telling it of outcomes, and having it evaluate."""

import asyncio
import contextlib
import json
import logging
import re
import secrets
from collections import deque
from contextlib import AsyncExitStack
from typing import Self

from germline.adapters.evaluation import archives, results_folder
from germline.adapters.remote import Outage, redacted
from germline.adapters.service.client import Busy, Client, Forgotten, Unreachable
from germline.adapters.service.history import observation
from germline.adapters.service.protocol import MAX_TEXT, Analysis, Offer, Order, RunInfo
from germline.evolve.errors import GermlineError, MachineryError, SetupError
from germline.evolve.executor import Executor, Job
from germline.evolve.results import Trajectory
from germline.evolve.text import clip
from germline.store import Snapshot, StoreError

log = logging.getLogger("germline")

TICKET = "service_job"
"""In a results folder, while the service has the job: the key to order it again with."""
BACKLOG = 10_000
PARTING_SECONDS = 3.0
_PAUSE_SECONDS = 1.0


class _Advised(Executor):
    """Keeps `advice` up to date with the service's analysis, in the background."""

    def __init__(self, client: Client, run: RunInfo) -> None:
        self._client, self._run = client, run
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._client)
        self._stack.push_async_callback(_stop, asyncio.create_task(self._follow_analysis()))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.aclose()

    async def _follow_analysis(self) -> None:
        version = -1
        while True:
            try:
                analysis = await self._client.analysis(self._run.id, version)
            except GermlineError:
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                version, self.advice = analysis.version, _as_advice(analysis)

    def _order(self, job: Job, key: str, **details: object) -> Order:
        snapshot = job.snapshot
        fields = {
            "run": self._run,
            "key": key,
            "snapshot": snapshot.id,
            "generation": snapshot.generation,
            "parents": [parent.generation for parent in snapshot.parents[:16]],
            "subject": clip(snapshot.message.encode(errors="replace").decode(), MAX_TEXT),
            "sample": job.sample,
            "fingerprint": self.fingerprint,
        }
        return Order.model_validate(fields | details)


class ServiceExecutor(_Advised):
    """The service evaluates. A job outlasts a kill of either side."""

    def __init__(
        self,
        client: Client,
        run: RunInfo,
        offer: Offer,
        *,
        slots: int,
        timeout: float,
        outage_seconds: float,
    ) -> None:
        super().__init__(client, run)
        self.slots, self.timeout, self.fingerprint = slots, timeout, offer.fingerprint
        self._offer = offer
        self._outage = Outage(outage_seconds)

    async def run(self, job: Job) -> Trajectory:
        order = self._order(
            job,
            _ticket(job),
            evaluator_module=self._offer.module,
            evaluator_function=self._offer.function,
            timeout=self.timeout,
        )
        try:
            outcome, archive = await self._see_through(order, job.snapshot)
        except asyncio.CancelledError:
            await self._client.cancel(order.job_id)
            raise
        archives.unpack(archive, job.results_dir)
        return outcome

    async def _see_through(self, order: Order, snapshot: Snapshot) -> tuple[Trajectory, bytes]:
        while True:
            try:
                report = await self._client.order(order, snapshot)
                self._outage.end()
                while report.is_open:
                    report = await self._client.wait(order.job_id)
                if report.results:
                    return report.results, await self._client.files(report)
            except Unreachable as error:
                await self._outage.sit_out(error)
            except Busy, Forgotten:
                self._outage.end()
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                kind = SetupError if report.error and not report.passing else MachineryError
                raise kind(f"the service could not evaluate: {report.error or 'it was cancelled'}")


class Notifying(_Advised):
    """Another executor evaluates, and the service is told afterwards. Nothing waits for it."""

    def __init__(self, client: Client, run: RunInfo, inner: Executor) -> None:
        super().__init__(client, run)
        self.slots, self.timeout, self.fingerprint = inner.slots, inner.timeout, inner.fingerprint
        self._inner = inner
        self._untold: deque[tuple[Order, Snapshot]] = deque(maxlen=BACKLOG)
        self._stirred, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()
        self._complaint: type[Exception] | None = None

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._inner)
        await super().__aenter__()
        self._stack.push_async_callback(_stop, asyncio.create_task(self._keep_telling()))
        self._stack.push_async_callback(self._part)
        return self

    async def run(self, job: Job) -> Trajectory:
        outcome = await self._inner.run(job)
        seen = observation(redacted(outcome, job.snapshot.store.secrets))
        self._untold.append((self._order(job, secrets.token_hex(16), outcome=seen), job.snapshot))
        self._idle.clear()
        self._stirred.set()
        return outcome

    async def _keep_telling(self) -> None:
        while await self._stirred.wait():
            self._stirred.clear()
            while self._untold:
                await self._tell(self._untold.popleft())
            self._idle.set()

    async def _tell(self, notice: tuple[Order, Snapshot]) -> None:
        try:
            await self._client.order(*notice)
            self._complaint = None
        except (GermlineError, StoreError) as error:
            if type(error) is not self._complaint:
                log.warning("The run goes on without the service, since %s", error)
            self._complaint = type(error)
            if isinstance(error, Unreachable | Busy) and len(self._untold) < BACKLOG:
                self._untold.appendleft(notice)
                self._idle.set()
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _part(self) -> None:
        """Give a service that is answering a moment to hear the last outcomes."""
        if not self._complaint:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), PARTING_SECONDS)


def _ticket(job: Job) -> str:
    """A job that a killed driver left keeps its key. Any other is new, even for an old snapshot."""
    ticket = job.results_dir / TICKET
    key = ticket.read_bytes() if job.interrupted and ticket.is_file() else b""
    if re.fullmatch(rb"[0-9a-f]{32}", key):
        return key.decode()
    results_folder.make_empty(job.results_dir)
    ticket.write_text(fresh := secrets.token_hex(16))
    return fresh


def _as_advice(analysis: Analysis) -> str:
    figures = [
        f"Further figures of {name}: {clip(json.dumps(metrics), 800)}"
        for name, metrics in analysis.metrics.items()
    ]
    return "\n\n".join(filter(None, [analysis.diagnosis, *figures]))


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
