"""The commands and their options. Each imports its work when called, so that help is quick."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

lazy from germline.adapters.cli import reading, running, terminal
lazy from germline.evolve.errors import SetupError
lazy from germline.store import Store

app = App(
    name="germline",
    help="Evolve programs, prompts and agents. Every candidate is a git commit.",
    default_parameter=Parameter(negative=(), show_default=False),
)


_LAZY_COMMANDS = {
    "view": "Open a page that follows a run, or write it as one file.",
    "ablate": "Find out which of the winner's changes matter.",
    "export": "Take a result home as files, a patch, a branch or a table.",
    "init": "Write a working task to start from.",
    "list": "List the installed tasks, algorithms, agents and benchmarks.",
    "serve": "Run the evaluation service.",
}


def _not_a_folder_of_runs(_: object, folder: Path) -> None:
    """`results` is easily taken for the run that it holds."""
    if not Store.exists(folder) and (runs := [*filter(Store.exists, folder.glob("[!.]*/"))]):
        latest = terminal.argument(max(runs, key=lambda run: run.stat().st_mtime))
        raise SetupError(f"{folder} is not a run, but it holds some. The latest is {latest}")


Run = Annotated[Path, Parameter(validator=_not_a_folder_of_runs)]


@Parameter(name="*")
@dataclass(frozen=True)
class Options:
    model: list[str] = field(default_factory=list)
    """A model that proposes changes. Repeat it to let several compete."""
    base_url: str | None = None
    """The address of an OpenAI-compatible endpoint, such as http://localhost:8000/v1."""
    generations: int | None = None
    """End at gen_N. Without any budget: 100 with a model, 1000 without."""
    concurrency: int | None = None
    """Model requests in flight (4)."""
    workers: int | None = None
    """Evaluations at once (one a core, up to 8)."""
    timeout: float | None = None
    """Seconds that one evaluation may take (300)."""
    python: str | None = None
    """The evaluator's interpreter. It does not need Germline."""
    seed: int | None = None
    """The seed of the search's random choices (42)."""
    set: Annotated[list[str], Parameter(json_list=False)] = field(default_factory=list)
    """KEY=VALUE: any setting by its dotted key, with a YAML value. Repeatable."""


@app.command(sort_key=0)
def run(
    task: str | None = None,
    /,
    *,
    results_dir: Path | None = None,
    algorithm: str | None = None,
    origin: Annotated[str | None, Parameter(name="--from")] = None,
    options: Options | None = None,
) -> None:
    """Evolve a task. With the same --results-dir again, it carries on.

    Parameters
    ----------
    task
        A built-in name, a germline.yaml, or a task folder: ours, ShinkaEvolve's or OpenEvolve's.
    results_dir
        Where the run goes (a new folder under results/).
    algorithm
        A name from `germline list`, or module:Class (islands).
    origin
        RUN or RUN:REV, a candidate of another run to continue from.
    """
    running.run(task, results_dir, algorithm, origin, options or Options())


@app.command(sort_key=1)
def resume(run: Run, /, *, task: str | None = None, options: Options | None = None) -> None:
    """Carry on a stopped run, under its own settings or changed ones.

    Parameters
    ----------
    run
        The run's folder, or a mirror clone of it.
    task
        Where the task is now, if it has moved.
    """
    running.resume(run, task, options or Options())


@app.command(sort_key=2)
def status(run: Run, /, *, json: bool = False) -> None:
    """Show how far a live or stopped run has come.

    Parameters
    ----------
    run
        The run's folder.
    json
        Print one JSON object, as in result.json.
    """
    reading.status(run, as_json=json)


@app.command(sort_key=3)
def candidates(run: Run, /, *, json: bool = False) -> None:
    """List every candidate, oldest first.

    Parameters
    ----------
    run
        The run's folder.
    json
        Print one JSON object a line.
    """
    reading.candidates(run, as_json=json)


@app.command(sort_key=4)
def show(run: Run, rev: str = "best", /, *, prompts: bool = False) -> None:
    """Show one candidate: its origin, its outcomes and its change.

    Parameters
    ----------
    run
        The run's folder.
    rev
        A generation, tag, branch or commit (best).
    prompts
        Add the prompts and replies that made it.
    """
    reading.show(run, rev, prompts=prompts)


@app.command(sort_key=5)
def reevaluate(
    run: Run, /, *revs: str, task: str | None = None, options: Options | None = None
) -> None:
    """Score the population, or the named candidates, again.

    Parameters
    ----------
    run
        The run's folder.
    revs
        Generations, tags, branches or commits.
    task
        Where the task is now, if it has moved.
    """
    running.reevaluate(run, revs, task, options or Options())


for position, (name, summary) in enumerate(_LAZY_COMMANDS.items(), start=6):
    app.command(f"germline.adapters.cli.{name}:main", name=name, help=summary, sort_key=position)
app.register_install_completion_command(help="Set up tab completion in your shell.")
