"""A run's git repository: its candidates, branches and records."""

import atexit
import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from germline.store import drafts, layout, refs, sources
from germline.store.artifacts import Artifacts
from germline.store.batches import Batches
from germline.store.checkouts import Checkouts
from germline.store.disk import FileLock, StrPath, is_locked
from germline.store.errors import StoreError, explains_os_errors
from germline.store.files import Changes
from germline.store.history import History
from germline.store.inbox import Submission, read_submission
from germline.store.journal import Journal
from germline.store.notes import updated_note
from germline.store.objects import Objects
from germline.store.population import BEST, Branches, Population
from germline.store.records import NOTES, Records, Write, checked, generation_key
from germline.store.rules import Patterns, Rules
from germline.store.secrets import Secrets
from germline.store.snapshot import Snapshot
from germline.store.trees import Trees
from germline.store.writer import IN_USE, Writer

DRIVER_LOCK = "germline/driver"


class Store:
    """Make one with `init` or `open`. Threads may share it; each process opens its own."""

    def __init__(self, path: Path, git_dir: Path, scratch_dir: StrPath | None, read_only: bool):
        self.path, self.git_dir, self.read_only = path, git_dir, read_only
        if scratch_dir is None:
            self.working_dir, index_dir = path / "working", git_dir / "germline"
        else:  # Runs may share a scratch folder.
            name = f"germline-{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
            index_dir = Path(scratch_dir).resolve() / name
            self.working_dir = index_dir / "working"
        self._pid, self._closed = os.getpid(), False
        self._refs = refs.Refs(git_dir)
        # Until a writer heals a crashed store, only the records are sure to be consistent.
        self._trusts_refs = not (read_only and (git_dir / IN_USE).exists())
        self._trees = Trees(Objects(git_dir))
        batches = Batches(self._trees, self._refs)
        log_dir, index_path = git_dir / "germline/log", index_dir / "index.sqlite"
        self._journal = Journal(batches, log_dir, index_path, writable=not read_only)
        self._checkouts = Checkouts(self._trees, self.working_dir, linked=not read_only)
        self._history = History(self)
        self._branches = Branches(self)
        self.secrets = Secrets()
        self.records = Records(self)
        self.artifacts = Artifacts(self)
        self.population = Population(self)
        self._writing = None if read_only else self._start_writing()
        if read_only:
            self._journal.load()
        atexit.register(self.close)

    @classmethod
    @explains_os_errors
    def init(cls, path: StrPath, *, scratch_dir: StrPath | None = None) -> Self:
        """Make a store in a new or empty folder."""
        layout.create(Path(path).resolve())
        return cls.open(path, scratch_dir=scratch_dir)

    @classmethod
    @explains_os_errors
    def open(
        cls, path: StrPath, *, scratch_dir: StrPath | None = None, read_only: bool = False
    ) -> Self:
        """Open a store or a mirror clone of one. `scratch_dir` takes worktrees and the index."""
        git_dir = layout.find(Path(path).resolve())
        if git_dir is None:
            hint = " (a plain clone lacks the records: use `git clone --mirror`)"
            raise StoreError(
                f"{path} is not a Germline store{hint if Path(path, '.git').exists() else ''}"
            )
        folder = git_dir.parent if git_dir.name == ".git" else git_dir
        return cls(folder, git_dir, scratch_dir, read_only)

    @staticmethod
    @explains_os_errors
    def exists(path: StrPath) -> bool:
        return layout.find(Path(path)) is not None

    def flush(self) -> None:
        """Put all that has been written into git, safe from a power cut."""
        self._check_open()
        if self._writing:
            self._writing.flush()

    @explains_os_errors
    def close(self) -> None:
        if self._closed or self._pid != os.getpid():
            return
        self._closed = True
        atexit.unregister(self.close)
        with contextlib.ExitStack() as steps:  # In reverse, and each even if another fails.
            steps.callback(self._journal.close)
            if self._writing:
                steps.callback(self._writing.release)
                steps.callback(self._writing.finish)
            steps.callback(self._checkouts.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def driver_lock(self) -> Iterator[None]:
        """Be the run's only driver. The lock ends with this process, however that ends."""
        with contextlib.closing(self._take_driver_lock()):
            yield

    @explains_os_errors
    def has_driver(self) -> bool:
        """Whether some process holds `driver_lock`."""
        return is_locked(self.git_dir / DRIVER_LOCK)

    # First snapshots

    @explains_os_errors
    def capture(
        self,
        folder: StrPath,
        rules: Patterns | Rules | None = None,
        *,
        agent_type: str | None = None,
        message: str = "Start",
    ) -> Snapshot:
        """Make a candidate of the files that `rules`, or the folder's components.yaml, select."""
        source = sources.read_folder(folder, rules, self.working_dir, curated=False)
        return self._plant(source._replace(agent_type=agent_type or source.agent_type), message)

    @explains_os_errors
    def create(
        self,
        files: Changes,
        rules: Patterns | Rules,
        *,
        agent_type: str | None = None,
        message: str = "Start",
    ) -> Snapshot:
        return self._plant(sources.Source(files, Rules(rules), agent_type), message)

    @explains_os_errors
    def import_revision(
        self,
        repository_path: StrPath,
        rev: str | int = "HEAD",
        *,
        rules: Patterns | Rules | None = None,
        message: str = "Start",
    ) -> Snapshot:
        """Make a candidate from a commit of another repository or run, on top of its history."""
        name = f"gen_{rev}" if str(rev).isdecimal() and len(str(rev)) < 7 else str(rev)
        revision = sources.Revision(repository_path, name)
        tree = self._first_tree(revision.read(rules))
        revision.check_history(self.secrets)
        revision.copy_history(self._trees.objects)
        return self._history.publish(tree, (revision.commit_id,), message, {})

    # Candidates

    @explains_os_errors
    def get(self, rev: str | int) -> Snapshot:
        """A candidate by generation, tag, branch, commit id or any other git revision."""
        return self._history.resolve(rev)

    @property
    def latest_generation(self) -> int | None:
        latest = self._history.latest()
        return latest if latest >= 0 else None

    def candidates(self) -> list[Snapshot]:
        """Every candidate, oldest first."""
        return [self.get(generation) for generation in range(self._history.latest() + 1)]

    def lineage(self, snapshot: Snapshot) -> list[Snapshot]:
        """A candidate and all the candidates it descends from, oldest first."""
        return [self.get(generation) for generation, _ in self._history.ancestors(snapshot)][::-1]

    @property
    def best(self) -> Snapshot | None:
        return self._branches.get(BEST)

    @best.setter
    def best(self, snapshot: Snapshot) -> None:
        self._branches.move(BEST, self._history.commit_id_of(snapshot))

    def inbox(self) -> dict[str, str]:
        """The commit id on each `inbox/<name>` branch, by name."""
        return self._refs.under(refs.BRANCHES + "inbox/")

    def read_submission(self, commit_id: str) -> Submission:
        return read_submission(self, commit_id)

    def record(
        self, snapshot: Snapshot, fields: Mapping[str, Any], *, records: Iterable[Write] = ()
    ) -> None:
        """Set keys of the note that `git log` shows. None drops any key but `score`.

        `records` are written with it, all or none.
        """
        with self._writer().lock:
            note = updated_note(self.note(snapshot), fields)
            own = (NOTES, generation_key(snapshot.generation or 0), note or None)
            self.records._append([own, *checked(records)])

    def note(self, snapshot: Snapshot) -> dict[str, Any]:
        self._history.commit_id_of(snapshot)
        return self.records.get(NOTES, generation_key(snapshot.generation or 0)) or {}

    # For the rest of the package

    def _plant(self, source: sources.Source, message: str) -> Snapshot:
        return self._history.publish(self._first_tree(source), (), message, {})

    def _first_tree(self, source: sources.Source) -> str:
        self._check_writable()
        return drafts.first_tree(self._trees, self.secrets, *source)

    def _check_open(self) -> None:
        if self._closed:
            raise StoreError(f"The store {self.path} is closed")
        if self._pid != os.getpid():
            raise StoreError(f"A forked process must open {self.path} for itself")

    def _check_writable(self) -> None:
        self._writer()

    def _writer(self) -> Writer:
        self._check_open()
        if self._writing is None:
            raise StoreError(f"The store {self.path} was opened read-only")
        if self._writing.failure:
            raise StoreError(str(self._writing.failure))
        return self._writing

    def _start_writing(self) -> Writer:
        writer = Writer(self._trees.objects, self._refs, self._journal)
        try:
            writer.start(self._checkouts)
        except BaseException:
            writer.release()
            self._journal.close()
            raise
        return writer

    @explains_os_errors
    def _take_driver_lock(self) -> FileLock:
        path = self.git_dir / DRIVER_LOCK
        with self._writer().lock:  # So that a loser always finds the winner's name.
            lock = FileLock(path)
            if not lock.try_alone():
                time.sleep(0.1)  # It may only have been someone asking `has_driver`.
            if not lock.try_alone():
                lock.close()
                holder = path.with_suffix(".name").read_text()
                raise StoreError(f"{self.path} is already being run, by {holder}")
            path.with_suffix(".name").write_text(f"pid {os.getpid()} on {os.uname().nodename}")
        return lock
