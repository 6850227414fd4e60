"""A writer's life: healing the store, moving the log into git, and packing in the background."""

import contextlib
import threading
import time

from germline.store import disk, index, layout, recovery, refs, wal
from germline.store.checkouts import Checkouts
from germline.store.disk import FileLock
from germline.store.errors import StoreError, explain
from germline.store.journal import Journal
from germline.store.notes import render_note
from germline.store.objects import Objects
from germline.store.packer import Packer
from germline.store.records import GENERATIONS, NOTES

IN_USE = "germline/in-use"
"""Left behind when the last writer did not close the store."""

_FLUSH_SECONDS = 0.6
_INDEX_EVERY_BYTES, _INDEX_EVERY_BATCHES = 2 << 20, 32


class Writer:
    def __init__(self, objects: Objects, references: refs.Refs, journal: Journal) -> None:
        self._objects, self._refs, self._journal = objects, references, journal
        self._folder = objects.git_dir / "germline"
        journal.log_dir.mkdir(parents=True, exist_ok=True)
        journal.index_path.parent.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self._folder / "write")
        """Orders all changes to the log, the tags and the branches. Taken after `_flushing`."""
        self._flushing = FileLock(self._folder / "flush")
        self._presence = FileLock(self._folder / "writers")
        self._packer = Packer(objects.git_dir, references)
        self._unindexed_bytes = self._unindexed_batches = 0
        self.failure: StoreError | None = None
        """Why the last flush failed. Until one succeeds, nothing more is accepted."""
        self._pending, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_flushing, name="flusher", daemon=True)

    def start(self, checkouts: Checkouts) -> None:
        in_use = self._objects.git_dir / IN_USE
        with self._flushing:
            if self._presence.try_alone():
                layout.configure(self._objects.git_dir)
                with self._packer.lock:
                    checkouts.remove_abandoned()
                    recovery.remove_debris(self._objects.git_dir)
                    recovery.cut_log(self._journal, self._objects)
                    self._load_journal()
                    recovery.restore_refs(self._journal, self._objects, self._refs, in_use.exists())
                in_use.touch()
                log_dir = self._journal.log_dir
                disk.sync(*log_dir.iterdir(), log_dir, in_use, self._folder, self._objects.git_dir)
            else:
                self._load_journal()
            self._presence.share()
        self._thread.start()
        self.flush_soon()

    def flush_soon(self) -> None:
        if not self._pending.is_set():
            self._pending.set()

    def flush(self) -> None:
        try:
            with self._flushing:
                try:
                    self._flush()
                except StoreError:  # A repack may have deleted a pack that git was reading.
                    self._flush()
        except (OSError, StoreError) as error:
            self.failure = explain(error) if isinstance(error, OSError) else error
            raise self.failure from None
        self.failure = None

    def finish(self) -> None:
        """Leave everything in git, durably."""
        self._closing.set()
        self._pending.set()
        self._thread.join()
        try:
            self.flush()
        finally:
            self._packer.wait()
        self._packer.finish()
        with self._flushing:
            self._update_index()
            branches = [self._objects.git_dir / name for name in self._refs.loose(refs.BRANCHES)]
            disk.sync(*branches, *{above for path in branches for above in path.parents[:3]})
            if self._presence.try_alone():
                (self._objects.git_dir / IN_USE).unlink(missing_ok=True)
            self._presence.close()

    def release(self) -> None:
        for lock in (self.lock, self._flushing, self._presence, self._packer.lock):
            lock.close()

    def _keep_flushing(self) -> None:
        pause = _FLUSH_SECONDS
        while self._pending.wait() and not self._closing.wait(pause):
            self._pending.clear()
            began = time.monotonic()
            try:
                self.flush()
                self._packer.start_if_due()
            except OSError, StoreError:
                self._pending.set()
            # What came in during this flush has been waiting already.
            pause = max(_FLUSH_SECONDS - (time.monotonic() - began), 0.1)
            if self._closing.is_set():  # The wake-up call may just have been cleared.
                return

    def _flush(self) -> None:
        with self.lock:
            sealed = self._journal.seal()
        for batch in range(self._journal.batches.count(), sealed):
            self._commit_batch(batch)
        if (
            self._journal.index_is_damaged
            or self._unindexed_bytes > _INDEX_EVERY_BYTES
            or self._unindexed_batches > _INDEX_EVERY_BATCHES
        ):
            self._update_index()

    def _commit_batch(self, batch: int) -> None:
        path = self._journal.log_dir / str(batch)
        data = path.read_bytes()
        transactions = [transaction for transaction, _ in wal.parse(data)]
        records = {wal.name_of(record): record for t in transactions for record in t.records}
        needs = dict.fromkeys(oid for t in transactions for oid in t.needs)
        # `git gc --prune=now` may have taken a blob that nothing referred to yet.
        keeps = {oid for t in transactions for oid in t.keeps if oid in self._objects}

        def commit_of(key: str) -> str | None:
            made = records.get((GENERATIONS, key))
            return wal.value_of(made) if made else self._refs.read(refs.tag(int(key)))

        notes = {
            commit_of(key): wal.value_of(record)
            for (kind, key), record in records.items()
            if kind == NOTES
        }
        self._objects.pack(needs)
        self._objects.pack(keeps, "--window=0")
        disk.sync(self._objects.git_dir / "objects/pack", path, path.parent)
        texts = {oid: fields and render_note(fields) for oid, fields in notes.items() if oid}
        self._journal.batches.add(batch, records, keeps, texts)
        path.unlink()
        self._packer.loose_objects += len(needs) + len(keeps)
        self._unindexed_bytes += len(data)
        self._unindexed_batches += 1

    def _load_journal(self) -> None:
        with contextlib.suppress(StoreError):  # On a full disk, do without.
            self._update_index()
        self._journal.load()

    def _update_index(self) -> None:
        journal = self._journal
        index.update(journal.index_path, journal.batches, rebuild=journal.index_is_damaged)
        journal.index_is_damaged = False
        self._unindexed_bytes = self._unindexed_batches = 0
