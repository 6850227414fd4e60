"""The service's queue. A job is in the store from when it is accepted until it has a report."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from germline.adapters.evaluation import archives
from germline.adapters.remote import redacted
from germline.adapters.service.analyst import Analyst
from germline.adapters.service.ledger import Ledger
from germline.adapters.service.offered import Offered
from germline.adapters.service.offers import choose
from germline.adapters.service.protocol import Notice, Order, Report, State
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.executor import Job
from germline.evolve.results import Trajectory
from germline.store import Store, StoreError, folders

log = logging.getLogger("germline")


class QueueFull(Exception):
    """No more jobs may wait."""


@dataclass
class _Open:
    task: asyncio.Task[None] = field(init=False)
    status: State = "queued"
    report: Report | None = None


class Jobs:
    """Runs up to `slots` jobs at once, in order of arrival, inside `async with`."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        evaluators: Sequence[Offered],
        analyst: Analyst,
        queue: int,
    ) -> None:
        self.ledger, self.analyst = ledger, analyst
        self.evaluators = evaluators
        self._secrets = store.secrets
        self._scratch = store.working_dir / "results"
        slots = min(each.offer.slots for each in evaluators)
        self._slots, self._room = asyncio.Semaphore(slots), slots + queue
        self._open: dict[str, _Open] = {}

    async def __aenter__(self) -> Self:
        folders.remove(self._scratch)
        for order in list(self.ledger.open_orders()):
            self._start(order)
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Open jobs stay in the store, for the next start."""
        tasks = [each.task for each in self._open.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def submit(self, notice: Notice) -> Report:
        """A job that is open or done is left as it is. Any other starts, or starts again."""
        known = self.report(notice.job_id)
        if known and (known.is_open or self._is_complete(known)):
            return known
        if notice.outcome is None:
            self._evaluator(notice)
        if len(self._open) >= self._room:
            raise QueueFull
        self._start(self.ledger.admit(notice))
        return Report(job_id=notice.job_id, status="queued")

    def report(self, job_id: str) -> Report | None:
        if job := self._open.get(job_id):
            return job.report or Report(job_id=job_id, status=job.status)
        return self.ledger.report(job_id)

    async def wait(self, job_id: str, seconds: float) -> Report | None:
        """The job's report, as soon as it has ended or the time is up."""
        if job := self._open.get(job_id):
            await asyncio.wait([job.task], timeout=seconds)
            return job.report or Report(job_id=job_id, status=job.status)
        return self.ledger.report(job_id)

    async def cancel(self, job_id: str) -> Report | None:
        """Return once the job's processes have ended."""
        if job := self._open.get(job_id):
            if not job.task.cancelling():
                job.task.cancel()
            await asyncio.wait([job.task])
            job.report = job.report or self.ledger.close(Report(job_id=job_id, status="cancelled"))
            return job.report
        return self.ledger.report(job_id)

    def _is_complete(self, report: Report) -> bool:
        has_files = not report.results or report.files or self.ledger.archive(report.job_id)
        return report.status == "done" and bool(has_files)

    def _evaluator(self, order: Order) -> Offered:
        offers = [each.offer for each in self.evaluators]
        offer = choose(offers, order.evaluator_module, order.evaluator_function)
        evaluator = self.evaluators[offers.index(offer)]
        evaluator.check(order)
        return evaluator

    def _start(self, order: Order) -> None:
        job_id = order.job_id
        job = self._open[job_id] = _Open()
        job.task = asyncio.create_task(self._see_through(order, job))
        job.task.add_done_callback(lambda task: self._open.pop(job_id))

    async def _see_through(self, order: Order, job: _Open) -> None:
        try:
            async with self._slots:
                job.status = "running"
                job.report = await self._carry_out(order)
        except Exception as error:
            foreseen = isinstance(error, GermlineError | StoreError | OSError)
            log.error("Job %s failed: %s", order.job_id, error, exc_info=not foreseen)
            passing = not isinstance(error, SetupError)
            job.report = Report(
                job_id=order.job_id, status="failed", error=str(error), passing=passing
            )
            with contextlib.suppress(StoreError):  # On a full disk, it stays open for next time.
                self.ledger.close(job.report)

    async def _carry_out(self, order: Order) -> Report:
        snapshot = self.ledger.snapshot(order.snapshot)
        report = Report(job_id=order.job_id, status="done")
        folder, archive = self._scratch / order.job_id, None
        try:
            if order.outcome:
                outcome = Trajectory(status=order.outcome.status, score=order.outcome.score)
                folder.mkdir(parents=True)
            else:
                job = Job(snapshot, folder, sample=order.sample)
                outcome = await self._evaluator(order).run(job, order.timeout)
            measured = await self.analyst.measure(order, snapshot, outcome, folder)
            if not order.outcome:
                # What this gateway has seen, the run's budget has not.
                uncharged = measured.model_copy(update={"usage_charged": False})
                report.results = redacted(uncharged, self._secrets)
                archive = await asyncio.to_thread(archives.pack, folder, self._secrets.redact_bytes)
        finally:
            folders.remove(folder)
        report = self.ledger.close(report, archive, *self.analyst.observe(order, measured))
        self.analyst.consider(order.run.id)
        return report
