"""Keeping a resumed run from being tested on tasks that it has learnt from."""

from germline.evolve.benchmark import Benchmark
from germline.evolve.errors import SetupError
from germline.store import Store

_SEEN, _INHERITED = ("run", "seen_tasks"), ("run", "inherited_tasks")


def keep_test_unseen(store: Store, benchmark: Benchmark) -> None:
    """Record the tasks that the search learns from, and refuse if earlier ones are now in test."""
    # Before the first candidate nothing has been learnt, except by a run that this one continues.
    seen = set(_seen(store) if store.latest_generation else store.records.get(*_INHERITED) or ())
    if moved := [task.task_id for task in benchmark.test if task.task_id in seen]:
        raise SetupError(
            f"this run has learnt from {len(moved):,} of the tasks that are now in test, such as "
            f"{moved[0]!r}; put benchmark.seed and benchmark.splits back, or start a new run"
        )
    if new := {task.task_id for task in (*benchmark.train, *benchmark.dev)} - seen:
        store.records.put(*_SEEN, sorted(seen | new))


def inherit_seen(source: Store, store: Store) -> None:
    if seen := _seen(source):
        store.records.write([(*_SEEN, seen), (*_INHERITED, seen)])


def _seen(store: Store) -> list[str]:
    return store.records.get(*_SEEN) or []
