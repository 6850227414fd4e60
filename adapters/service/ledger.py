"""The service's jobs and snapshots, as its own store keeps them."""

import base64
import os
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path

from germline.adapters.service.protocol import Notice, Order, Report
from germline.evolve.meter import Entry
from germline.evolve.text import first_line
from germline.store import Snapshot, Store
from germline.store.transfer import Receiver

INLINE_BYTES = 64 << 10
"""An archive up to this size is part of its job's record."""


class Ledger:
    def __init__(self, store: Store, archives_mb: float) -> None:
        self.receiver = Receiver(store)
        self._store, self._records = store, store.records
        self._folder = store.path / "archives"
        self._folder.mkdir(exist_ok=True)
        self._room = archives_mb * 2**20
        oldest_first = sorted(self._folder.iterdir(), key=os.path.getmtime)
        self._archives = OrderedDict((path.name, path.stat().st_size) for path in oldest_first)

    def admit(self, notice: Notice) -> Order:
        """Verify the snapshot and record the job, which from then on survives a kill."""
        self.receiver.accept(each.decoded() for each in notice.objects)
        entries: list[Entry] = []
        if (number := self._records.get("snapshot", notice.snapshot)) is None:
            number = self._publish(notice).generation
            entries.append(("snapshot", notice.snapshot, number))
        if notice.generation is not None:
            entries.append(("generation", f"{notice.run.id}/{notice.generation}", number))
        document = notice.model_dump(mode="json", exclude={"objects"}, exclude_defaults=True)
        job_id = notice.job_id
        self._records.write([*entries, ("order", job_id, document), ("report", job_id, None)])
        return Order.model_validate(document)

    def open_orders(self) -> Iterator[Order]:
        return (Order.model_validate(order) for _, order in self._records.scan("order"))

    def snapshot(self, snapshot_id: str) -> Snapshot:
        number = self._records.get("snapshot", snapshot_id)
        assert number is not None
        return self._store.get(number)

    def close(self, report: Report, archive: bytes | None = None, *entries: Entry) -> Report:
        """Record how a job ended, and what follows from that, together or not at all."""
        job_id = report.job_id
        if archive and len(archive) <= INLINE_BYTES:
            report = report.model_copy(update={"files": base64.b64encode(archive).decode()})
        elif archive:
            self._keep(job_id, archive)
        document = report.model_dump(mode="json", exclude_defaults=True)
        self._records.write([*entries, ("order", job_id, None), ("report", job_id, document)])
        return report

    def report(self, job_id: str) -> Report | None:
        document = self._records.get("report", job_id)
        return Report.model_validate(document) if document else None

    def archive(self, job_id: str) -> Path | None:
        return self._folder / job_id if job_id in self._archives else None

    def _publish(self, order: Order) -> Snapshot:
        known = [self._records.get("generation", f"{order.run.id}/{n}") for n in order.parents]
        name = "a draft" if order.generation is None else f"gen_{order.generation}"
        subject = "".join(filter(str.isprintable, first_line(order.subject)))
        return self.receiver.assemble(order.snapshot).publish(
            message=f"Receive {name}: {subject}" if subject else f"Receive {name}",
            trailers={"Run": order.run.id},
            other_parents=[self._store.get(number) for number in known if number is not None],
        )

    def _keep(self, job_id: str, archive: bytes) -> None:
        self._archives.pop(job_id, None)
        while self._archives and sum(self._archives.values()) + len(archive) > self._room:
            (self._folder / self._archives.popitem(last=False)[0]).unlink(missing_ok=True)
        with open(self._folder / job_id, "wb") as file:
            file.write(archive)
            file.flush()
            os.fsync(file.fileno())
        self._archives[job_id] = len(archive)
