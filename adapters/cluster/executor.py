"""The executor that hands jobs to Dask."""

import asyncio
import concurrent.futures
import contextlib
import secrets
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Self

from distributed import Client, KilledWorker, Security
from distributed.client import ClosedClientError

from germline.adapters.cluster import task_copy, worker
from germline.adapters.cluster.connection import connect
from germline.adapters.cluster.messages import Assignment, Done, Failure, Lacking, Recipe, TaskCopy
from germline.adapters.evaluation import archives
from germline.adapters.remote import Outage
from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.executor import Executor, Job
from germline.evolve.results import Trajectory
from germline.store import Snapshot
from germline.store.transfer import added_objects, named_objects
lazy from germline.adapters.cluster.relay import Relay

_PARTING_SECONDS = 10
_CONNECTION_LOST = (OSError, ClosedClientError, concurrent.futures.CancelledError)


class DaskExecutor(Executor):
    """Dask runs a lost worker's jobs elsewhere. If the scheduler is lost, they are sent again.

    `cluster` gives the scheduler's address, and `judge` has the last word on each outcome.
    """

    def __init__(
        self,
        cluster: Callable[[], AbstractAsyncContextManager[tuple[str, Security]]],
        recipe: Recipe,
        *,
        fingerprint: str,
        slots: int,
        timeout: float,
        resources: dict[str, float],
        outage_seconds: float,
        relay: Relay | None = None,
        task_copy: TaskCopy | None = None,
        judge: Callable[[Trajectory], Trajectory] = lambda outcome: outcome,
    ) -> None:
        self.fingerprint, self.slots, self.timeout = fingerprint, slots, timeout
        self._cluster, self._recipe, self._resources = cluster, recipe, resources
        self._relay, self._task_copy, self._judge = relay, task_copy, judge
        self._name = f"germline-{secrets.token_hex(8)}"
        self._outage = Outage(outage_seconds)
        self._stack = AsyncExitStack()
        self._client: Client | None = None
        self._connecting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._address, self._security = await self._stack.enter_async_context(self._cluster())
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._stack:
            if self._relay:
                await self._relay.close(_PARTING_SECONDS if exception[0] is None else 0)
            if client := self._client:
                await _tell_workers(client, worker.dismiss, self._name)
                await self._drop(client)

    async def run(self, job: Job) -> Trajectory:
        snapshot = job.snapshot
        objects = list(added_objects(snapshot))
        assignment = Assignment(
            "", self._name, self._recipe, snapshot.id, job.task, job.sample, objects
        )
        while isinstance(answer := await self._submit(assignment), Lacking):
            self._supply(assignment, answer, snapshot)
        if isinstance(answer, Failure):
            raise answer.error()
        if answer.files is not None:
            archives.unpack(answer.files, job.results_dir)
        return self._judge(answer.outcome)

    def _supply(self, assignment: Assignment, lacking: Lacking, snapshot: Snapshot) -> None:
        """Nothing is taken back, since the next try may go to another worker."""
        if not lacking.task_copy:
            assignment.objects += named_objects(snapshot, lacking.objects)
        elif self._task_copy:
            assignment.task_copy = self._task_copy
        else:
            raise SetupError(
                f"a worker does not have the task as it was in {self._recipe.task_dir} when the "
                f"run began. A task of more than {task_copy.LIMITS} must be at that path on each"
            )

    async def _submit(self, assignment: Assignment) -> Done | Lacking | Failure:
        while True:
            client = None
            try:
                client = await self._connected()
                return await self._wait_for(client, assignment)
            except KilledWorker as error:
                raise MachineryError(f"each worker that ran a job was lost: {error}") from None
            except _CONNECTION_LOST as error:
                if client:
                    await self._drop(client)
                await self._outage.sit_out(f"the scheduler at {self._address} is gone: {error}")

    async def _wait_for(self, client: Client, assignment: Assignment) -> Done | Lacking | Failure:
        assignment.key = key = f"evaluate-{secrets.token_hex(16)}"
        future = client.submit(
            worker.carry_out, assignment, key=key, resources=self._resources or None
        )
        try:
            answer: Done | Lacking | Failure = await future
        except asyncio.CancelledError:
            future.release()
            await _tell_workers(client, worker.cancel, key)
            raise
        finally:
            future.release()
        return answer

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client and self._client.status != "running":
                await self._drop(self._client)
            if self._client is None:
                self._client = await connect(self._address, self._security)
                self._outage.end()
                if self._relay:
                    self._relay.listen(self._client, self._name)
            return self._client

    async def _drop(self, client: Client) -> None:
        if client is self._client:
            self._client = None
            with contextlib.suppress(*_CONNECTION_LOST):
                await client.close(timeout=_PARTING_SECONDS)


async def _tell_workers(client: Client, function: Callable[..., object], argument: str) -> None:
    """A worker that cannot be told cleans up by itself, later."""
    if client.status == "running":
        with contextlib.suppress(*_CONNECTION_LOST):
            async with asyncio.timeout(_PARTING_SECONDS):
                await client.run(function, argument, on_error="ignore")
