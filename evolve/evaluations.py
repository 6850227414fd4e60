"""Evaluating snapshots, each job at most once."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.executor import Executor, Job
from germline.evolve.folders import Folders
from germline.evolve.journal import finish_all
from germline.evolve.meter import Meter
from germline.evolve.results import Results, Task, Trajectory
from germline.evolve.schema import Frozen
from germline.evolve.seen import inherit_seen
from germline.evolve.start import lacks_something
from germline.store import Snapshot, Store, folders

log = logging.getLogger("germline")

KIND = "outcome"
RETRY_DELAYS = (0.2, 2.0, 10.0)
UNCHECKED_FAILURES = 2
"""Models often import what is not installed, so not each such failure costs a run of the start."""


class Outcome(Frozen):
    """The record of one job."""

    trajectory: Trajectory
    evaluator: str
    task_id: str | None = None
    sample: int = 0
    timeout: float
    folder: str | None = None
    """Where in the run folder the evaluator wrote."""
    artifacts: Any = None
    void: bool = False
    """Kept for the record, but not to be used again."""

    def stands(self, timeout: float) -> bool:
        return not self.void and (self.trajectory.status != "timeout" or timeout <= self.timeout)


def read_outcomes(
    store: Store, snapshot: Snapshot, evaluator: str | None = None
) -> Iterator[Outcome]:
    prefix = f"{snapshot.id}/{evaluator}/" if evaluator else f"{snapshot.id}/"
    for _, record in store.records.scan(KIND, prefix):
        yield Outcome.model_validate(record)


def copy_outcomes(source: Store, store: Store) -> None:
    """Fill a store's cache from another run's. Artifacts stay with the run that made them."""
    inherit_seen(source, store)
    outcomes = source.records.scan_unordered(KIND)
    entries = ((KIND, key, each | {"folder": None, "artifacts": None}) for key, each in outcomes)
    while some := list(islice(entries, 200)):
        store.records.write(some)


class Evaluations:
    def __init__(self, store: Store, executor: Executor, meter: Meter, folders: Folders) -> None:
        self.executor = executor
        self._store = store
        self._meter = meter
        self._folders = folders
        self._slots = asyncio.Semaphore(executor.slots)
        self._running: dict[str, asyncio.Event] = {}
        self._set_up_has_worked = False
        self._suspects: list[Snapshot] = []
        """What has failed for want of something since it last did."""
        self._proving = asyncio.Lock()
        office = store.records.get("run", "evaluator")
        if office is None or office["fingerprint"] != executor.fingerprint:
            since = (store.latest_generation or 0) + 1 if office else 0
            if office:
                log.warning("The evaluator has changed, so the population is scored again.")
            office = {"fingerprint": executor.fingerprint, "since": since}
            store.records.put("run", "evaluator", office)
        self._in_office_since: int = office["since"]

    async def evaluate(
        self, snapshot: Snapshot, tasks: Sequence[Task | None], samples: int
    ) -> Results:
        jobs = [
            self._outcome(snapshot, task, sample) for task in tasks for sample in range(samples)
        ]
        return Results(tuple(await finish_all([*jobs])))

    def forget(self, snapshot: Snapshot) -> None:
        """Have the snapshot evaluated afresh the next time."""
        prefix = f"{snapshot.id}/{self.executor.fingerprint}/"
        records = self._store.records
        records.write(
            [(KIND, key, record | {"void": True}) for key, record in records.scan(KIND, prefix)]
        )

    async def _outcome(self, snapshot: Snapshot, task: Task | None, sample: int) -> Trajectory:
        job_name = f"{self.executor.fingerprint}/{sample:04d}/{task.task_id if task else ''}"
        key = f"{snapshot.id}/{job_name}"
        while twin := self._running.get(key):
            await twin.wait()
        record = self._store.records.get(KIND, key)
        if record and (cached := Outcome.model_validate(record)).stands(self.executor.timeout):
            return cached.trajectory.on(task)
        self._meter.admit_evaluation(running=len(self._running))
        self._running[key] = asyncio.Event()
        try:
            first = task is None and sample == 0 and self._is_first_evaluator(snapshot)
            with self._folders.results(snapshot, job_name, first=first) as folder:
                interrupted = record is None and folder.exists()
                job = Job(snapshot.with_full_scope(), folder, task, sample, interrupted)
                async with self._slots:
                    trajectory = await self._run(job)
                    if task is None and lacks_something(trajectory):
                        await self._prove_set_up(job)
                if trajectory.status == "ok" and not interrupted:
                    self._set_up_has_worked, self._suspects = True, []
                trajectory = self._record(key, job, trajectory)
        finally:
            self._running.pop(key).set()
        await asyncio.sleep(0)  # The job that gets the slot starts before this one is digested.
        return trajectory

    async def _prove_set_up(self, failed: Job) -> None:
        """Raise if the start cannot run here and now, whatever its score from before."""
        async with self._proving:
            if self._set_up_has_worked and len(self._suspects) < UNCHECKED_FAILURES:
                self._suspects.append(failed.snapshot)
                return
            start = self._store.get(0).with_full_scope()
            known = read_outcomes(self._store, start, self.executor.fingerprint)
            if not any(each.trajectory.status == "ok" for each in known):
                return
            with self._folders.results(start, "set-up", first=False) as folder:
                attempt = await self._run(Job(start, folder))
                folders.remove(folder)
            if lacks_something(attempt):
                folders.remove(failed.results_dir)  # Or a resume would adopt the failure.
                for snapshot in self._suspects:
                    self.forget(snapshot)
                raise _broken_set_up(attempt, self._suspects)
            self._set_up_has_worked, self._suspects = True, []

    def _is_first_evaluator(self, snapshot: Snapshot) -> bool:
        """Whether `gen_N/results` is this evaluator's, so that it never adopts another's."""
        return snapshot.generation is None or snapshot.generation >= self._in_office_since

    async def _run(self, job: Job) -> Trajectory:
        for delay in RETRY_DELAYS:
            try:
                return await self.executor.run(job)
            except MachineryError as error:
                log.warning("An evaluation could not run, and will be tried again: %s", error)
                job = replace(job, interrupted=False)
                await asyncio.sleep(delay)
        return await self.executor.run(job)

    def _record(self, key: str, job: Job, trajectory: Trajectory) -> Trajectory:
        wrote = job.results_dir.is_dir()
        outcome = Outcome(
            trajectory=trajectory.on(None),
            evaluator=self.executor.fingerprint,
            task_id=job.task and job.task.task_id,
            sample=job.sample,
            timeout=self.executor.timeout,
            folder="/".join(job.results_dir.parts[-2:]) if wrote else None,
        )
        record = outcome.model_dump(mode="json", exclude_defaults=True)
        if wrote:  # Not through pydantic, which cannot dump a file name that is not UTF-8.
            record["artifacts"] = self._folders.collect(job.results_dir)
        self._meter.charge_evaluation(trajectory, (KIND, key, record))
        return trajectory.on(job.task)


def _broken_set_up(start: Trajectory, wronged: Sequence[Snapshot]) -> SetupError:
    advice = "Fix that (--python picks the evaluator's interpreter)"
    if names := dict.fromkeys(f"gen_{each.generation}" for each in wronged if each.generation):
        advice += f", score what it failed with `germline reevaluate RUN {' '.join(names)}`"
    cause = f"the start can no longer be evaluated: {start.error_message}"
    return SetupError(f"{cause}\n{advice}, and resume.")
