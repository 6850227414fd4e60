"""The agent's tools. Each takes text and returns text, and its docstring is shown to the model."""

import inspect
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHELL_SECONDS = 60
MAX_RESULT_CHARS = 16_000


def shell(command: str) -> str:
    """Run a shell command in the working directory, and return what it prints."""
    # A file, since a pipe would stay open for as long as anything left in the background runs.
    with tempfile.TemporaryFile() as log:
        try:
            done = subprocess.run(
                command, shell=True, stdout=log, stderr=log, timeout=SHELL_SECONDS
            )
            ending = f"[exit status {done.returncode}]" if done.returncode else ""
        except subprocess.TimeoutExpired:
            ending = f"[stopped after {SHELL_SECONDS} s]"
        log.seek(0)
        return log.read().decode(errors="replace") + ending


def write(path: str, content: str) -> str:
    """Create a file, or replace the whole of one."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode())
    return f"Wrote {path}."


def replace(path: str, old: str, new: str) -> str:
    """In a file, replace the text `old`, which must occur exactly once, with `new`."""
    text = Path(path).read_bytes().decode()
    if text.count(old) != 1:
        return f"Nothing changed: `old` occurs {text.count(old)} times in {path}."
    return write(path, text.replace(old, new))


FUNCTIONS: dict[str, Callable[..., str]] = {"shell": shell, "write": write, "replace": replace}


def describe(name: str, function: Callable[..., str]) -> dict[str, Any]:
    names = list(inspect.signature(function).parameters)
    properties = {each: {"type": "string"} for each in names}
    parameters = {"type": "object", "properties": properties, "required": names}
    return {
        "type": "function",
        "function": {"name": name, "description": function.__doc__, "parameters": parameters},
    }


TOOLS = [describe(name, function) for name, function in FUNCTIONS.items()]


def call(name: str, arguments: str) -> str:
    """Run a tool with its arguments in JSON. A mistake is a result, so the model can mend it."""
    if name not in FUNCTIONS:
        return f"There is no tool named {name}. The tools are: {', '.join(FUNCTIONS)}."
    try:
        result = str(FUNCTIONS[name](**json.loads(arguments)))
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    if len(result) > MAX_RESULT_CHARS:
        half = MAX_RESULT_CHARS // 2
        result = f"{result[:half]}\n[... cut ...]\n{result[-half:]}"
    return result
