"""Branches: the population and the leader."""

from collections.abc import Container, Iterator, MutableMapping

from germline.store import refs
from germline.store.errors import StoreError, explains_os_errors
from germline.store.records import BRANCHES
from germline.store.snapshot import Snapshot
lazy from germline.store.store import Store

BEST = "best"
POPULATION = "population/"


class Branches:
    """The branches that the store moves. Each move is recorded, so a power cut can be undone."""

    def __init__(self, store: Store) -> None:
        self._store, self._refs = store, store._refs

    def read(self, branch: str) -> str | None:
        name = refs.BRANCHES + branch
        if not refs.is_valid(name):
            return None
        if self._store._trusts_refs:
            return self._refs.read(name)
        return self._store.records.get(BRANCHES, branch)

    def names_in(self, folder: str) -> list[str]:
        if self._store._trusts_refs:
            return list(self._refs.under(refs.BRANCHES + folder))
        return [name[len(folder) :] for name, _ in self._store.records.scan(BRANCHES, folder)]

    def get(self, branch: str) -> Snapshot | None:
        oid = self.read(branch)
        return self._candidate(branch, oid) if oid else None

    @explains_os_errors
    def move(self, branch: str, oid: str | None, only_from: Container[str | None] = ()) -> bool:
        """Whether it was free to move: with `only_from`, it has to be at one of those commits."""
        name = refs.BRANCHES + branch
        if not refs.is_valid(name) or self._store.secrets.redact(name) != name:
            raise StoreError(f"{self._store.secrets.redact(branch)!r} is not a valid branch name")
        with self._store._writer().lock:
            current = self._refs.read(name)
            if current not in only_from:
                if current:
                    self._candidate(branch, current)  # Never drop a person's commit.
                if only_from:
                    return False
            if current == oid:
                return True
            if current is None:
                self._refs.check_room(name)
            self._store.records._append([(BRANCHES, branch, oid)])
            if oid:
                self._refs.write(name, oid)
            else:
                self._refs.delete(name)
            return True

    def _candidate(self, branch: str, oid: str) -> Snapshot:
        candidate = self._store._history.candidate(oid)
        if candidate is None:
            raise StoreError(
                f"The branch {branch} is at {oid[:10]}, which is not a candidate. Submit that "
                f"commit with `git branch inbox/NAME {oid[:10]}`, then move {branch} back"
            )
        return candidate


class Population(MutableMapping[str, Snapshot]):
    """The living members: one branch `population/<name>` each."""

    def __init__(self, store: Store) -> None:
        self._store, self._branches = store, store._branches

    def __getitem__(self, name: str) -> Snapshot:
        member = self._branches.get(POPULATION + name)
        if member is None:
            raise KeyError(name)
        return member

    def __setitem__(self, name: str, snapshot: Snapshot) -> None:
        self._branches.move(POPULATION + name, self._store._history.commit_id_of(snapshot))

    def __delitem__(self, name: str) -> None:
        self.move(name, self[name], None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._branches.names_in(POPULATION))

    def __len__(self) -> int:
        return len(self._branches.names_in(POPULATION))

    def move(self, name: str, expected: Snapshot | None, new: Snapshot | None) -> None:
        """Move a member only if it is still `expected`. None stands for an empty slot."""
        if not self.try_move(name, expected, new):
            current = self._branches.read(POPULATION + name)
            found = f"at {current[:10]}" if current else "empty"
            raise StoreError(f"{POPULATION}{name} has moved: it is {found}, not {expected}")

    def try_move(self, name: str, expected: Snapshot | None, new: Snapshot | None) -> bool:
        """Like `move`, but say whether the member was still `expected`."""
        commit_id_of = self._store._history.commit_id_of
        old = commit_id_of(expected) if expected else None
        return self._branches.move(POPULATION + name, commit_id_of(new) if new else None, [old])
