"""People's commits on `inbox/*` branches, each taken once."""

import logging
import time

from germline.evolve.algorithm import Algorithm
from germline.evolve.drafts import checked
from germline.evolve.errors import Refused
from germline.store import DraftRefused, Snapshot, Store

log = logging.getLogger("germline")

KIND = "inbox"
POLL_SECONDS = 1.0


def read_inbox(store: Store) -> dict[str, str]:
    """What became of the commit on each branch."""
    return {
        name: store.records.get(KIND, commit) or "waiting" for name, commit in store.inbox().items()
    }


class Inbox:
    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm
        self._store = algorithm.run.store
        self._taken: set[str] = set()
        self._untaken: dict[str, None] = {}
        self._next_look = 0.0

    def waiting(self) -> str | None:
        """A commit that nobody has taken."""
        if not self._untaken:
            self._next_look = 0.0
        return self.poll()

    def poll(self) -> str | None:
        """Like `waiting`, but cheap enough for every step, as its answer may be a second old."""
        if time.monotonic() >= self._next_look:
            new = (each for each in self._store.inbox().values() if each not in self._taken)
            self._untaken = {each: None for each in new if not self._store.records.get(KIND, each)}
            self._next_look = time.monotonic() + POLL_SECONDS
        return next(iter(self._untaken), None)

    def take(self, commit: str) -> Snapshot:
        """Make a commit a candidate, even past the budget of generations, or raise `Refused`."""
        self._taken.add(commit)
        self._untaken.pop(commit, None)
        try:
            candidate = self._commit(commit)
        except Refused as refusal:
            log.warning("The inbox commit %.10s was refused: %s", commit, refusal)
            self._store.records.put(KIND, commit, f"refused: {refusal}")
            raise
        self._store.records.put(KIND, commit, f"became gen_{candidate.generation}")
        return candidate

    def _commit(self, commit: str) -> Snapshot:
        try:
            submission = self._store.read_submission(commit)
        except DraftRefused as error:
            raise Refused(str(error)) from error
        scope = self._algorithm.start.scope
        draft = checked(submission.base.with_scope(scope), lambda: submission.draft(scope))
        message = f"{submission.subject}\n\nSubmitted by {submission.author}."
        return self._algorithm.commit(draft, message, operator="inbox", over_budget=True)
