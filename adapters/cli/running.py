"""The commands that drive a run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from germline.adapters import documents, run_folder, tasks
from germline.adapters.cli import terminal
from germline.adapters.cli.commands import Options
from germline.adapters.cli.progress import Progress
from germline.adapters.cli.reading import describe
from germline.adapters.cli.signals import run_until_signalled
from germline.adapters.config import Config
from germline.adapters.launch import launch
from germline.evolve import driver
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import SetupError

log = logging.getLogger("germline")


def run(
    task: str | None,
    results_dir: Path | None,
    algorithm: str | None,
    origin: str | None,
    options: Options,
) -> None:
    with showing_progress() as progress:
        other, revision = run_folder.split_origin(origin) if origin else (None, None)
        if task:
            settings = tasks.task_settings(task)
        elif other:
            settings = tasks.saved_settings(other) | {"results_dir": None}
        else:
            raise SetupError("name a task, as in `germline run circle-packing`")
        overrides = as_overrides(
            options,
            results_dir=results_dir,
            algorithm=algorithm,
            continues=other and f"{other}:{revision}",
        )
        _evolve(tasks.configure(settings, overrides), progress, resuming=False)


def resume(run: Path, task: str | None, options: Options) -> None:
    with showing_progress() as progress:
        _evolve(saved_config(run, task, options), progress, resuming=True)


def reevaluate(run: Path, revs: Sequence[str], task: str | None, options: Options) -> None:
    async def work(algorithm: Algorithm) -> None:
        named = [algorithm.run.store.get(rev) for rev in revs]
        for before, after in await driver.reevaluate(algorithm, named):
            old, new = (
                each.status if each.score is None else each.score for each in (before, after)
            )
            print(f"gen_{after.generation}: {old} -> {new}")

    with showing_progress():
        work_on_run(saved_config(run, task, options), work, resuming=True)


def _evolve(config: Config, progress: Progress, *, resuming: bool) -> None:
    async def work(algorithm: Algorithm) -> None:
        store = algorithm.run.store
        folder = terminal.argument(store.path)
        progress.budget = config.budget
        if store.latest_generation and (limit := algorithm.run.meter.reached()):
            progress.say(f"The run has {limit}: --generations or --set budget.KEY=... gives more.")
        progress.say(f"{'Resuming' if store.latest_generation else 'Evolving in'} {folder}")
        try:
            summary = await driver.drive(algorithm, progress.update)
        except asyncio.CancelledError:
            progress.say(f"Stopped. To carry on: {terminal.program()} resume {folder}")
            raise
        progress.clear()
        print(f"\n{describe(store, summary)}\n\nTry next:")
        gained = bool(summary.best_generation)
        for command in ("lineage", "log", *["diff gen_0 best"] * gained, *_blame(algorithm)):
            print(f"  git -C {folder} {command}")
        for command in ("show", "view", *["ablate"] * gained):
            print(f"  {terminal.program()} {command} {folder}")

    work_on_run(config, work, resuming=resuming)


def _blame(algorithm: Algorithm) -> list[str]:
    changed = algorithm.start.changed_paths(algorithm.leader)
    present = [Path(path) for path in changed if path in algorithm.leader.files]
    return [f"blame best -- {terminal.printable(terminal.argument(path))}" for path in present[:1]]


def work_on_run(
    config: Config, work: Callable[[Algorithm], Awaitable[None]], *, resuming: bool
) -> None:
    """Do the work on an assembled run. Ctrl-C, SIGTERM and a closed terminal stop it cleanly."""

    async def assembled() -> None:
        async with launch(config, resuming=resuming) as algorithm:
            await work(algorithm)

    run_until_signalled(assembled)


def saved_config(run: Path, task: str | None, options: Options) -> Config:
    settings = tasks.saved_settings(run, task) | {"results_dir": run.absolute()}
    return tasks.configure(settings, as_overrides(options))


def as_overrides(options: Options, **flags: object) -> tasks.Overrides:
    flags |= {
        "budget.generations": options.generations,
        "concurrency": options.concurrency,
        "workers": options.workers,
        "evaluator.timeout": options.timeout,
        "evaluator.python": options.python,
        "seed": options.seed,
    }
    values: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for assignment in options.set:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise SetupError("--set takes KEY=VALUE, as in --set algorithm.islands=4")
        values[key.strip()] = documents.parse(text, source=f"the value of --set {key}")
    return tasks.Overrides(values, options.model, options.base_url)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    progress = Progress()
    log.addHandler(progress)
    try:
        yield progress
    finally:
        progress.clear()
        log.removeHandler(progress)
