"""Opening the folder of a new or resumed run, with its log and its saved configuration."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

import yaml

from germline.adapters.config import Config
from germline.adapters.programs import first_files
from germline.evolve.errors import SetupError
from germline.evolve.evaluations import copy_outcomes
from germline.evolve.run import replace_text
from germline.store import Snapshot, Store

log = logging.getLogger("germline")


@contextmanager
def default_folder(config: Config) -> Iterator[Path]:
    """A new results folder. It goes again if the run is refused before it is driven."""
    folder = _new_results_dir(config)
    try:
        yield folder
    except Exception:
        if not _was_driven(folder):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _was_driven(folder: Path) -> bool:
    if not Store.exists(folder):
        return False
    with Store.open(folder, read_only=True) as store:
        return store.records.get("run", "progress") is not None


def _new_results_dir(config: Config) -> Path:
    """A new timestamped folder under `results/`, which an enclosing repository ignores."""
    parent = Path("results").absolute()
    if not parent.exists():
        parent.mkdir(exist_ok=True)
        (parent / ".gitignore").write_text("*\n")
    stem = f"{config.task or config.task_dir.name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def split_origin(origin: str) -> tuple[Path, str]:
    """The run and the revision in `RUN:REV`. Without a revision, it is `best`."""
    run, revision = (origin, "") if Store.exists(origin) else origin.rpartition(":")[::2]
    if not run or not Store.exists(run):
        raise SetupError(f"--from needs RUN or RUN:REV, and {run or origin} is not a run")
    return Path(run).absolute(), revision or "best"


@contextmanager
def open_run(config: Config, secrets: list[str]) -> Iterator[Store]:
    """The run's store, with this process as its only driver."""
    assert config.results_dir is not None
    opener = Store.open if Store.exists(config.results_dir) else Store.init
    with opener(config.results_dir, scratch_dir=config.scratch_dir) as store, store.driver_lock():
        for secret in secrets:
            store.secrets.add(secret)
        saved = store.records.get("run", "config")
        if store.latest_generation is not None and saved is None:
            raise SetupError(f"{store.path} holds a store that is not a run; choose another folder")
        if (
            store.latest_generation
            and saved
            and saved["algorithm"]["name"] != config.algorithm["name"]
        ):
            raise SetupError(
                f"{store.path} is a run of {saved['algorithm']['name']}; to go on with another "
                f"algorithm, start a new run with --from {store.path}"
            )
        with _logging_to(store):
            yield store


def ensure_start(
    store: Store, config: Config, plant: Callable[[Store], Snapshot], *, resuming: bool
) -> Snapshot:
    """Make `gen_0`, or check that the one in the store is this task's."""

    def make(into: Store) -> Snapshot:
        if config.continues is None:
            return plant(into)
        run, revision = split_origin(config.continues)
        if into is store:
            with Store.open(run, read_only=True) as other:
                copy_outcomes(other, store)
                store.records.put("run", "first_files", first_files(other.get(0)))
        return into.import_revision(run, revision, message=f"Continue {revision} of {run.name}")

    if store.latest_generation is None:
        store.records.put("run", "config", config.document())
        return make(store)
    if not resuming:
        with tempfile.TemporaryDirectory() as scratch, Store.init(scratch) as trial:
            if make(trial).id != store.get(0).id:
                raise SetupError(
                    f"{store.path} holds a run with another start; choose another --results-dir, "
                    f"or carry that run on with `germline resume {store.path}`"
                )
    return store.get(0)


def save_config(store: Store, config: Config, parameters: dict[str, object]) -> None:
    """The record keeps the algorithm's parameters as given; the file shows their defaults too."""
    document = config.document()
    store.records.put("run", "config", document)
    resolved = document | {"algorithm": config.algorithm | parameters}
    text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, width=100)
    replace_text(store.path / "experiment_config.yaml", store.secrets.redact(text))


@contextmanager
def _logging_to(store: Store) -> Iterator[None]:
    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = store.secrets.redact(record.getMessage()), None
        return True

    path = store.path / "evolution_run.log"
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    for each in log.handlers:
        each.addFilter(redact)
    try:
        yield
    finally:
        for each in log.handlers:
            each.removeFilter(redact)
        log.removeHandler(handler)
        log.setLevel(level)
        handler.close()
