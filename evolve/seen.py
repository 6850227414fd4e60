"""Keeping a resumed run from being tested on tasks that it has learnt from."""

from germline.evolve.benchmark import Benchmark
from germline.evolve.errors import SetupError
from germline.store import Store


def keep_test_unseen(store: Store, benchmark: Benchmark) -> None:
    """Record the tasks that the search learns from, and refuse if earlier ones are now in test."""
    # Before the first candidate, nothing has been learnt.
    seen = set((store.latest_generation and store.records.get("run", "seen_tasks")) or ())
    if moved := [task.task_id for task in benchmark.test if task.task_id in seen]:
        raise SetupError(
            f"this run has learnt from {len(moved):,} of the tasks that are now in test, such as "
            f"{moved[0]!r}; put benchmark.seed and benchmark.splits back, or start a new run"
        )
    if new := {task.task_id for task in benchmark.train or benchmark.dev} - seen:
        store.records.put("run", "seen_tasks", sorted(seen | new))
