"""The checkpoint: an algorithm's state, members and open steps, saved as one."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from pydantic import BaseModel

from germline.evolve import journal
from germline.evolve.meter import Entry
from germline.evolve.schema import Frozen
from germline.store import Snapshot, Store

Moves = dict[str, tuple[Snapshot | None, Snapshot | None]]
"""For each branch, the candidates that it moves from and to."""


class Members(MutableMapping[str, Snapshot]):
    """The population. A change is saved when its step ends, and on its branch within a second."""

    def __init__(self, store: Store, scope: Mapping[str, str]) -> None:
        self._members = {name: each.with_scope(scope) for name, each in store.population.items()}
        self._last_saved: dict[str, Snapshot | None] = {}

    def __getitem__(self, name: str) -> Snapshot:
        return self._members[name]

    def __setitem__(self, name: str, snapshot: Snapshot) -> None:
        self._last_saved.setdefault(name, self._members.get(name))
        self._members[name] = snapshot

    def __delitem__(self, name: str) -> None:
        self._last_saved.setdefault(name, self._members.pop(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def take_moves(self) -> Moves:
        was, now, self._last_saved = self._last_saved, self._members, {}
        return {name: (old, new) for name, old in was.items() if old != (new := now.get(name))}


class Checkpoint(Frozen):
    next_step: int = journal.OUTSIDE_STEPS + 1
    open_steps: tuple[int, ...] = ()
    leader: int = 0


class Steps:
    """Hands out step numbers: first those that a stopped run left open, then new ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        saved = Checkpoint.model_validate(store.records.get("run", "checkpoint") or {})
        last_key, _ = next(store.records.scan(journal.KIND, reverse=True), ("0", None))
        self._next = max(saved.next_step, journal.step_of(last_key) + 1)
        self.interrupted = [*saved.open_steps, *range(saved.next_step, self._next)]
        self._open = set(self.interrupted)
        self.first_new = self._next
        self._saved_state = dict(store.records.scan("state"))
        self.saved_leader = saved.leader
        self._unmoved: Moves = {
            name: (store.get(old) if old else None, store.get(new) if new else None)
            for name, (old, new) in store.records.scan("move")
        }
        self.move_branches()

    @property
    def saved_state(self) -> dict[str, Any]:
        return {name: wrapped[0] for name, wrapped in self._saved_state.items()}

    @property
    def done(self) -> int:
        return self._next - 1 - len(self._open)

    def open(self) -> int:
        if self.interrupted:
            return self.interrupted.pop(0)
        self._open.add(self._next)
        self._next += 1
        return self._next - 1

    def close(self, step: int, state: BaseModel, members: Members, leader: int) -> None:
        self._open.remove(step)
        self.save(state, members, leader)

    def save(self, state: BaseModel | None, members: Members, leader: int) -> None:
        """Record the moves that the branches must make, so that a kill loses none."""
        checkpoint = Checkpoint(
            next_step=self._next, open_steps=tuple(sorted(self._open)), leader=leader
        )
        entries: list[Entry] = [("run", "checkpoint", checkpoint.model_dump())]
        moves = {
            name: (self._unmoved[name][0] if name in self._unmoved else old, new)
            for name, (old, new) in members.take_moves().items()
        }
        entries += [("move", name, [*map(_commit, ends)]) for name, ends in moves.items()]
        self.save_fields(state.model_dump(mode="json") if state else {}, entries)
        self._unmoved |= moves

    def save_fields(self, fields: Mapping[str, Any], along_with: list[Entry]) -> None:
        """Write those of the state's fields that have changed, in one batch with other records."""
        # The list keeps None from deleting a record.
        changed = {k: [v] for k, v in fields.items() if [v] != self._saved_state.get(k)}
        self._store.records.write([*along_with, *(("state", k, v) for k, v in changed.items())])
        self._saved_state |= changed

    def move_branches(self) -> None:
        """Bring the branches up to the last save. Each moves once, however often it changed."""
        # Deletions first, as one branch may take the name of another's folder.
        names = sorted(self._unmoved, key=lambda name: self._unmoved[name][1] is not None)
        for name in names:
            # If a branch is elsewhere, its move is done already, or a person has moved it.
            self._store.population.try_move(name, *self._unmoved[name])
            del self._unmoved[name]
        self._store.records.write([("move", name, None) for name in names])


def _commit(snapshot: Snapshot | None) -> str | None:
    return snapshot.commit_id if snapshot else None
