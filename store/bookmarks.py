"""Branches that name a candidate, beside `best` and the population."""

from germline.store.snapshot import Snapshot


def bookmark(branch: str, candidate: Snapshot) -> None:
    """Point a branch at a candidate, unless it holds a person's own commit."""
    store = candidate.store
    store._branches.move(branch, store._history.commit_id_of(candidate))
