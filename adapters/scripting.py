"""Germline from Python: `run` a task to its end, or drive one yourself with `AskTell`."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from germline.adapters import tasks
from germline.adapters.background import Background
from germline.adapters.config import Config
from germline.adapters.launch import launch
from germline.evolve.algorithms.ask_tell import Contents, Guided, Scored, contents
from germline.evolve.driver import drive
from germline.evolve.errors import BudgetReached, Refused, SetupError
from germline.evolve.summary import Summary
from germline.store import Snapshot, Store

__all__ = ["AskTell", "BudgetReached", "Refused", "Scored", "Winner", "run", "run_async"]

OnProgress = Callable[[Summary], object]

_FLAGS = {
    "generations": "budget.generations",
    "timeout": "evaluator.timeout",
    "python": "evaluator.python",
}
_SECTIONS = {"evaluator", "sandbox", "benchmark", "target", "worker"}
"""Those that hold paths. Each key is set by itself, so the task's own paths keep their meaning."""


@dataclass(frozen=True)
class Winner:
    snapshot: Snapshot
    score: float | None
    summary: Summary = field(repr=False)

    @property
    def files(self) -> dict[str, str | bytes]:
        return contents(self.snapshot)

    @property
    def store(self) -> Store:
        """The run, open for reading."""
        return self.snapshot.store


def run(
    task: str | Path, *, on_progress: OnProgress = lambda summary: None, **settings: Any
) -> Winner:
    """Evolve a task, or carry on the run that `task` names, and return the winner.

    `settings` are the flags of `germline run` and the keys of `germline.yaml`. It works beside a
    running event loop, and an interrupt leaves a run that can be resumed.
    """
    return Background(run_async(task, on_progress=on_progress, **settings)).result()


async def run_async(
    task: str | Path, *, on_progress: OnProgress = lambda summary: None, **settings: Any
) -> Winner:
    """`run`, on the caller's event loop."""
    async with launch(_configure(task, settings), resuming=Store.exists(task)) as algorithm:
        summary = await drive(algorithm, on_progress)
    return _winner(algorithm.run.store.path, summary)


class AskTell:
    """A run whose changes you make. It takes the arguments of `run`, and threads may share it."""

    def __init__(self, task: str | Path, **settings: Any) -> None:
        self._config, self._resuming = _configure(task, settings), Store.exists(task)
        self._launched = asyncio.Event()
        self._background = Background(self._drive())
        try:
            self._background.call(self._wait_until_ready())
        except BaseException:
            self._background.cancel()
            raise

    def ask(self) -> Scored:
        """A parent, chosen by the islands' selection. Raises `BudgetReached` at the end."""
        return self._background.call(self._search.choose_parent())

    def tell(self, parent: Scored, changes: Contents, message: str = "Edit") -> Scored:
        """Commit new contents by path (None deletes), evaluate them, and admit the child.

        Raises `Refused` for a change that breaks the run's rules, and `BudgetReached`.
        """
        return self._background.call(self._search.adopt(parent, dict(changes), message))

    def __iter__(self) -> Iterator[Scored]:
        """Parents, until the budget ends."""
        while True:
            try:
                parent = self.ask()
            except BudgetReached:
                return
            yield parent

    def close(self) -> Winner:
        """Finish the run, which scores the test split if there is one, and return the winner."""
        self._background.soon(self._search.closing.set)
        return self._background.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None or issubclass(kind, BudgetReached):
            self.close()
        else:
            self._background.cancel()

    async def _drive(self) -> Winner:
        async with launch(self._config, resuming=self._resuming) as launched:
            self._search = Guided(launched)
            self._launched.set()
            summary = await drive(self._search)
        return _winner(launched.run.store.path, summary)

    async def _wait_until_ready(self) -> None:
        await self._launched.wait()
        await self._search.ready.wait()


def _configure(task: str | Path, given: Mapping[str, Any]) -> Config:
    values = {_FLAGS.get(key, key): value for key, value in given.items() if value is not None}
    base_url, models = values.pop("base_url", None), []
    if isinstance(values.get("model"), str):
        models = [values.pop("model")]
    if not Store.exists(task):
        settings = tasks.task_settings(task)
    elif "results_dir" in values:
        raise SetupError(f"{task} is a run, which carries on where it is: leave out results_dir")
    else:
        settings = tasks.saved_settings(Path(task)) | {"results_dir": Path(task).absolute()}
    return tasks.configure(settings, tasks.Overrides(dict(_dotted(values)), models, base_url))


def _dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key in _SECTIONS and isinstance(value, Mapping):
            # A new name drops the settings that went with the old one, so it goes first.
            for inner in sorted(value, key=lambda inner: inner not in ("name", "agent")):
                yield f"{key}.{inner}", value[inner]
        else:
            yield key, value


def _winner(folder: Path, summary: Summary) -> Winner:
    store = Store.open(folder, read_only=True)
    return Winner(store.get(summary.best_generation or 0), summary.best_score, summary)
