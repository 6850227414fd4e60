"""A program as the target: finding its start and its evaluator, and making `gen_0`."""

import ast
import logging
import subprocess
from pathlib import Path

from germline.adapters.config import Config
from germline.evolve.edits import EditError, as_text, regions
from germline.evolve.errors import SetupError
from germline.store import File, Rules, Snapshot, Store

log = logging.getLogger("germline")

RULES_FILE = "components.yaml"


def with_conventions(config: Config) -> Config:
    """Fill in what the task folder's layout implies."""
    folder, evaluator = config.task_dir, config.evaluator
    if evaluator.script is None and evaluator.command is None:
        if (folder / "evaluate.py").is_file():
            evaluator = evaluator.model_copy(update={"script": folder / "evaluate.py"})
        elif not config.use_eval_service:
            raise SetupError(
                f"{folder} is not a task: it has no evaluate.py, and no germline.yaml that sets "
                "evaluator.script or evaluator.command"
            )
    runs_as_script = evaluator.format == "germline" and not evaluator.function
    if runs_as_script and evaluator.script and _only_defines_main(evaluator.script):
        evaluator = evaluator.model_copy(update={"function": "main"})
    start = _find_start(config)
    if evaluator.origin is None and start.is_dir():
        evaluator = evaluator.model_copy(update={"origin": start})
    return config.model_copy(update={"evaluator": evaluator, "start": start})


def _only_defines_main(script: Path) -> bool:
    """Run as a script, such a file would do nothing."""
    try:
        module = ast.parse(script.read_bytes())
    except OSError, SyntaxError, ValueError:
        return False
    defined = any(
        isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.name == "main"
        and not node.decorator_list
        and "program_path" in [each.arg for each in node.args.args + node.args.kwonlyargs]
        for node in module.body
    )
    return defined and not any(
        isinstance(node, ast.Name) and node.id == "main" for node in ast.walk(module)
    )


def _find_start(config: Config) -> Path:
    folder = config.task_dir
    if config.start:
        return config.start
    if config.components or (folder / RULES_FILE).is_file():
        return folder / "initial" if (folder / "initial").is_dir() else folder
    found = sorted(
        path
        for path in folder.iterdir()
        if path.stem.lower() == "initial" and not path.name.endswith(("~", ".bak", ".orig"))
    )
    if len(found) != 1:
        names = " and ".join(path.name for path in found) or f"no initial.<ext> or {RULES_FILE}"
        raise SetupError(f"{folder} has {names}; say what to start from with --set start=PATH")
    return found[0]


def plant(store: Store, config: Config) -> Snapshot:
    """Make the start a candidate."""
    start = config.start
    assert start is not None
    if not start.exists():
        raise SetupError(f"the start {start} does not exist")
    message = f"Start from {start.name}"
    if start.is_file():
        name = f"main{start.suffix}"
        file = File(start.read_bytes(), executable=bool(start.stat().st_mode & 0o100))
        _check_markers(start.name, file)
        return store.create({name: file}, config.components or {"program": [name]}, message=message)
    rules = _rules(config, start)
    _check_evaluator_is_fixed(rules, start, config)
    if config.revision or ((start / ".git").exists() and _git(start, "rev-parse", "HEAD")):
        return store.import_revision(start, config.revision or "HEAD", rules=rules, message=message)
    return store.capture(start, rules, message=message)


def check_start(start: Snapshot, config: Config) -> None:
    for path, file in start.files.items():
        if start.access(path) == "rw":
            _check_markers(path, file)
    source = config.start
    if source and not config.revision and (source / ".git").exists():
        edited = _git(source, "diff", "--name-only", "HEAD").splitlines()
        if any(path in start.with_full_scope().files for path in edited):
            log.warning("The run starts from HEAD, without the uncommitted changes in %s.", source)


def entry_point(start: Snapshot, config: Config) -> str | None:
    """The file that the evaluator is handed: the one named, or the only `main.<ext>`."""
    paths = start.with_full_scope().files
    if (program := config.evaluator.program) is None:
        mains = [path for path in paths if path.partition(".")[0] == "main" and "/" not in path]
        return mains[0] if len(mains) == 1 else None
    if program != "." and not any(
        f"{path}/".startswith(f"{program.rstrip('/')}/") for path in paths
    ):
        raise SetupError(f"evaluator.program is {program}, which is not part of the start")
    return program


def originals(start: Snapshot, config: Config) -> list[Path]:
    """Where the start's own files lie, which are no part of the evaluator."""
    source = config.start
    if source is None or source.is_file():
        return [source] if source else []
    paths = (source / path for path in first_files(start))
    return [path for path in paths if path != config.evaluator.script]


def first_files(start: Snapshot) -> list[str]:
    """The start's paths, and those that it has lost since the runs that it continues began."""
    inherited = start.store.records.get("run", "first_files") or ()
    return sorted({*inherited, *start.with_full_scope().files})


def _rules(config: Config, start: Path) -> Rules:
    if config.components:
        return Rules(config.components)
    for file in (start / RULES_FILE, config.task_dir / RULES_FILE):
        if file.is_file():
            return Rules.parse(file.read_bytes(), str(file))
    if config.task_dir.is_relative_to(start):
        raise SetupError(
            f"{start} holds the evaluator too, so it needs a {RULES_FILE} that says which files "
            "are the candidate, as in `code: [src/**]`"
        )
    return Rules({"program": ["**"]})


def _check_evaluator_is_fixed(rules: Rules, start: Path, config: Config) -> None:
    script = config.evaluator.script
    if script and script.is_relative_to(start):
        path = script.relative_to(start).as_posix()
        component = rules.component_of(path)
        if component and rules.scope(config.scope or {"*": "rw"})[component] == "rw":
            raise SetupError(
                f"the editable component {component} takes in the evaluator, {path}; "
                "narrow its patterns to the files that may evolve"
            )


def _check_markers(name: str, file: File) -> None:
    try:
        regions(as_text(file.content) or "")
    except EditError as error:
        raise SetupError(f"{name}, {error}") from None


def _git(repository: Path, *arguments: str) -> str:
    """A command's output, or nothing if it fails. It never writes to the repository."""
    command = ["git", "--no-optional-locks", "-C", str(repository), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return "" if result.returncode else result.stdout
