"""The numbered candidates and their ancestry."""

import functools
import heapq
import re
import threading
from collections.abc import Iterator, Mapping

from germline.store import commits, refs, sources
from germline.store.commits import Commit
from germline.store.errors import StoreError
from germline.store.population import BEST
from germline.store.records import BRANCHES, GENERATIONS, generation_key
from germline.store.rules import Rules
from germline.store.snapshot import Snapshot
from germline.store.trees import EMPTY
lazy from germline.store.store import Store

_CACHED = 4096


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._refs, self._trees, self._objects = store._refs, store._trees, store._trees.objects
        self._counting = threading.Lock()
        self._latest = self._published = -1
        self._news: int | None = None
        """How much of other writers' work `_latest` takes into account."""
        self._parent_numbers: dict[int, tuple[int, ...]] = {}
        # A failure is not cached, so a candidate that another process makes later is found.
        self.commit = functools.lru_cache(_CACHED)(self._read_commit)
        self.numbered = functools.lru_cache(_CACHED)(self._read_numbered)
        self.manifest = functools.lru_cache(_CACHED)(self._read_manifest)

    def latest(self) -> int:
        """The highest generation, or -1."""
        with self._counting:
            if (news := self._store._journal.news()) != self._news:
                last = next(self._store.records.scan(GENERATIONS, reverse=True), None)
                self._latest = max(self._latest, int(last[0]) if last else -1)
                # In a mirror of a live run, the tags are ahead of the records.
                while self._tagged(self._latest + 1):
                    self._latest += 1
                self._news = news
            return self._latest

    def resolve(self, revision: str | int) -> Snapshot:
        if isinstance(revision, int):
            return self.numbered(revision)
        if number := re.fullmatch("(?:gen_)?([0-9]{1,6})|gen_([0-9]{7,12})", revision):
            return self.numbered(int(number[1] or number[2]))
        if re.fullmatch("[0-9a-f]{40}", revision):
            oid = revision if revision in self._objects else None
        else:
            oid = self._store._branches.read(revision)
        oid = oid or sources.find_commit(self._objects.git_dir, revision)
        candidate = self.candidate(oid)
        if candidate is None:
            raise StoreError(f"{revision} is a commit, but not a candidate of this run")
        return candidate

    def candidate(self, commit_id: str) -> Snapshot | None:
        generation = self.commit(commit_id).claimed_generation
        if generation is None:
            return None
        try:
            numbered = self.numbered(generation)
        except StoreError:
            if self._tagged(generation):
                raise
            return None
        return numbered if numbered.commit_id == commit_id else None

    def commit_id_of(self, snapshot: Snapshot) -> str:
        """The commit of one of this store's candidates. Anything else is refused."""
        if not isinstance(snapshot, Snapshot) or snapshot.commit_id is None:
            raise StoreError(f"{snapshot!r} is not a candidate: a draft must be published first")
        if snapshot.store is not self._store and snapshot.store.path != self._store.path:
            raise StoreError(f"{snapshot!r} belongs to another store, {snapshot.store.path}")
        return snapshot.commit_id

    def publish(
        self, tree: str, parents: tuple[str, ...], text: str, trailers: Mapping[str, str]
    ) -> Snapshot:
        store, redact = self._store, self._store.secrets.redact
        store._check_writable()
        text = redact(text)
        trailers = {redact(key): redact(str(value)) for key, value in trailers.items()}
        known = [candidate for candidate in map(self.candidate, parents) if candidate]
        if len(known) < len(parents):  # Commits from elsewhere must be as durable as ours.
            self._objects.pack([*parents, *(f"^{c.commit_id}" for c in known)], "--revs")
        differences = self._trees.diff(known[0].id if known else EMPTY, tree, folders=True)
        needs = [tree, *(new.id for _, _, new in differences if new)]
        if not all(map(self._objects.__contains__, needs)):
            raise StoreError("This draft's files have been pruned by `git gc`; draft it again")
        with store._writer().lock:
            last = self.latest()
            if last != self._published and not self._refs.read(refs.tag(last)):
                # Its writer was killed just then.
                self._refs.write(refs.tag(last), self.commit_id_of(self.numbered(last)))
            generation = last + 1
            content = commits.serialise(tree, parents, commits.compose(text, generation, trailers))
            oid = self._objects.write("commit", content)
            entries = [(GENERATIONS, generation_key(generation), oid)]
            if generation == 0:
                entries.append((BRANCHES, BEST, oid))
            try:
                store.records._append(entries, needs=[oid, *needs])
                with self._counting:
                    self._latest = generation
            except BaseException:  # Ctrl-C may have come after the record, so count afresh.
                self._news = None
                raise
            self._refs.write(refs.tag(generation), oid)
            self._published = generation
            if generation == 0:
                self._refs.write(refs.BRANCHES + BEST, oid)
        return self.numbered(generation)

    def ancestors(self, *sides: Snapshot) -> Iterator[tuple[int, int]]:
        """Generations, latest first, each with a bit set for every side that descends from it.

        A parent's number is always below its child's, so this order is exact.
        """
        reached: dict[int, int] = {}
        queue: list[int] = []

        def reach(generation: int, bits: int) -> None:
            if generation not in reached:
                heapq.heappush(queue, -generation)
            reached[generation] = reached.get(generation, 0) | bits

        for position, side in enumerate(sides):
            for start in [side] if side.commit_id else side.parents:
                self.commit_id_of(start)
                reach(start.generation or 0, 1 << position)
        while queue:
            generation = -heapq.heappop(queue)
            bits = reached.pop(generation)
            yield generation, bits
            if generation not in self._parent_numbers:
                parents = self.numbered(generation).parents
                self._parent_numbers[generation] = tuple(p.generation or 0 for p in parents)
            for parent in self._parent_numbers[generation]:
                reach(parent, bits)

    def merge_base(self, ours: Snapshot, theirs: Snapshot) -> Snapshot | None:
        common = (number for number, bits in self.ancestors(ours, theirs) if bits == 0b11)
        return next(map(self.numbered, common), None)

    def _tagged(self, generation: int) -> str | None:
        is_settled = self._store._trusts_refs or generation < self._latest
        tagged = self._refs.read(refs.tag(generation)) if is_settled else None
        return tagged or self._recorded(generation)

    def _recorded(self, generation: int) -> str | None:
        return self._store.records.get(GENERATIONS, generation_key(generation))

    def _read_commit(self, oid: str) -> Commit:
        return commits.parse(oid, self._objects.read(oid))

    def _read_numbered(self, generation: int) -> Snapshot:
        oid = self._tagged(generation)
        if oid is None:
            raise StoreError(f"{self._store.path} has no gen_{generation}")
        commit = self.commit(oid)
        return Snapshot(self._store, commit.tree, commit.parents, commit)

    def _read_manifest(self, tree: str) -> tuple[Rules, str | None]:
        return sources.read_manifest(self._trees, tree)
