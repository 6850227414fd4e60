"""Calls to workers, journalled, and the count of those that lead nowhere."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import Field

from germline.evolve import journal
from germline.evolve.agent import Agent
from germline.evolve.drafts import checked
from germline.evolve.errors import BudgetReached, MachineryError, Refused, SetupError
from germline.evolve.meter import Meter
from germline.evolve.results import Trajectory
from germline.evolve.schema import Frozen
from germline.evolve.settings import RunSettings
from germline.evolve.text import first_line
from germline.store import Changes, File, Snapshot, Store, discard_runtime_files

log = logging.getLogger("germline")

MAX_IDLE_STEPS = 1000


class Call(Frozen):
    """The record of one call to a worker."""

    worker: str
    system: str = ""
    prompt: str
    reply: Trajectory
    changes: dict[str, Any] = Field(default_factory=dict)
    """What a worker did to its checkout: a manifest of artifacts, with None for a deletion."""


class FailedCall(Refused):
    """The request failed, so there is nothing to tell the model about."""


class Proposals:
    def __init__(self, store: Store, meter: Meter, settings: RunSettings) -> None:
        self._store = store
        self._meter = meter
        self._max_fruitless = settings.max_fruitless
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._in_flight = 0
        self._unread = 0
        """Replies that have landed, and that their steps are about to read."""
        self._landed = asyncio.Event()
        self._fruitless = 0
        self._last_fruitless = ""
        self._idle = 0
        self._failing: set[str] = set()
        self.last_refusal = ""
        self.failure: str | None = None

    async def ask(self, worker: Agent, prompt: str, system: str) -> str:
        async def send(prompt: str, system: str) -> tuple[Trajectory, dict[str, Any]]:
            return await worker.run(prompt, system=system), {}

        reply = (await self._call(worker, prompt, system, send)).reply
        if reply.truncated:
            raise Refused("the reply was cut off at the token limit; give a shorter one")
        return reply.output

    async def edit(
        self, worker: Agent, parent: Snapshot, prompt: str, system: str
    ) -> tuple[Changes, Trajectory]:
        async def send(prompt: str, system: str) -> tuple[Trajectory, dict[str, Any]]:
            with parent.check_out() as directory:
                reply = await worker.run(prompt, directory, system=system)
                try:
                    discard_runtime_files(directory)
                    draft = checked(parent, lambda: parent.draft_directory(directory))
                except Refused as refusal:
                    failure = {"status": "incorrect", "error_message": str(refusal)}
                    return reply.model_copy(update=failure), {}
            return reply, self._keep_changes(parent, draft)

        call = await self._call(worker, prompt, system, send)
        return self._read_changes(call.changes), call.reply

    def refuse(self, reason: str) -> None:
        """Record a proposal that made no candidate."""
        self.last_refusal = reason
        thread = journal.current()
        key = thread.next_key("refusal")
        if journal.recall(self._store, key):
            return  # A redone step's, which says nothing about the present workers.
        self._store.records.put(journal.KIND, key, {"reason": reason})
        if thread.step.model is None:
            self._idle += 1
            if self._idle == MAX_IDLE_STEPS:
                self._meter.halt(f"found nothing new in {MAX_IDLE_STEPS} tries: {reason}")
            return
        log.info("Refused a proposal of %s: %s", thread.step.model, first_line(reason))
        self._fruitless += 1
        self._last_fruitless = reason

    def bore_fruit(self) -> None:
        self._idle = 0
        if journal.current().step.model is not None:
            self._fruitless = 0

    def _keep_changes(self, parent: Snapshot, draft: Snapshot) -> dict[str, Any]:
        paths, files = parent.changed_paths(draft), draft.files
        kept = self._store.artifacts.keep(draft, (path for path in paths if path in files))
        for path, item in kept.items():
            item["executable"] = files[path].executable
        return {path: kept.get(path) for path in paths}

    def _read_changes(self, kept: dict[str, Any]) -> Changes:
        read = self._store.artifacts.read
        return {
            path: item and File(read(kept, path), executable=item["executable"])
            for path, item in kept.items()
        }

    async def _give_up_if_fruitless(self) -> None:
        """Bad replies can come faster than good ones, so the calls in flight are heard first."""
        while self._fruitless + self._unread >= self._max_fruitless:
            if not (self._in_flight or self._unread):
                break
            self._landed.clear()
            await self._landed.wait()
        if self._fruitless >= self._max_fruitless:
            self.failure = (
                f"{self._max_fruitless} model proposals in a row made no candidate "
                f"(the limit is max_fruitless). The last one: {self._last_fruitless}"
            )
            self._meter.halt(self.failure)

    async def _let_the_next_call_out(self) -> None:
        """The call that gets the slot goes out before this one's reply is digested."""
        self._unread += 1
        try:
            await asyncio.sleep(0)
        finally:
            self._unread -= 1
            self._landed.set()

    def _warn_of_outage(self, worker: Agent, reply: Trajectory) -> None:
        if reply.status in ("ok", "incorrect"):
            self._failing.discard(worker.name)
        elif worker.name not in self._failing:
            self._failing.add(worker.name)
            cause = first_line(reply.error_message or reply.status, 500)
            log.warning("A call to %s failed: %s", worker.name, cause)

    async def _call(
        self,
        worker: Agent,
        prompt: str,
        system: str,
        send: Callable[[str, str], Awaitable[tuple[Trajectory, dict[str, Any]]]],
    ) -> Call:
        thread = journal.current()
        key = thread.next_key("call")
        if record := journal.recall(self._store, key):
            call = Call.model_validate(record)
        else:
            prompt, system = map(self._store.secrets.redact, (prompt, system))
            async with self._slots:
                await self._give_up_if_fruitless()
                if reason := self._meter.reached(calls_in_flight=self._in_flight):
                    raise BudgetReached(reason)
                self._in_flight += 1
                try:
                    reply, changes = await send(prompt, system)
                except MachineryError as error:
                    reply, changes = Trajectory(status="crashed", error_message=str(error)), {}
                except SetupError as error:
                    self._meter.halt(str(error))  # Before the slot passes to another call.
                    raise
                finally:
                    self._in_flight -= 1
                    self._landed.set()
            call = Call(
                worker=worker.name, system=system, prompt=prompt, reply=reply, changes=changes
            )
            record = call.model_dump(mode="json", exclude_defaults=True)
            # Outside steps there is no later step to try again in, so a failure is not replayed.
            passing = reply.status == "crashed" and thread.step.number == journal.OUTSIDE_STEPS
            self._meter.charge_call(reply, (journal.KIND, key, None if passing else record))
            self._warn_of_outage(worker, reply)
            await self._let_the_next_call_out()
        thread.step.model = call.worker
        thread.step.usage += call.reply.usage
        if call.reply.status == "incorrect":
            raise Refused(call.reply.error_message)
        if call.reply.status != "ok":
            raise FailedCall(f"the call failed: {call.reply.error_message or call.reply.status}")
        return call
