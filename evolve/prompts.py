"""Templates, and attempts as text for a worker."""

import inspect
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

lazy import jinja2

from germline.evolve.edits import REPLY_FORMATS, fence
from germline.evolve.results import Trajectory
from germline.evolve.text import clip

MIN_CHARS_PER_ATTEMPT = 400


def render(owner: type, template: str, **values: Any) -> str:
    return _template(owner, template).render(values).strip()


@cache
def _template(owner: type, name: str) -> jinja2.Template:
    template = _environment(owner).get_template(f"{name}.jinja")
    template.globals = dict(template.globals)  # Each rendering copies it, and a ChainMap is slow.
    return template


@cache
def _environment(owner: type) -> jinja2.Environment:
    """Looks beside the class's module, then beside its bases', so a subclass can replace one."""
    classes = [each for each in owner.__mro__ if hasattr(inspect.getmodule(each), "__file__")]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(inspect.getfile(each)).parent for each in classes]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(fence=fence, reply_formats=REPLY_FORMATS)
    environment.filters["clip"] = clip
    return environment


def evidence(trajectories: Sequence[Trajectory], limit: int) -> str:
    """Share `limit` characters between the attempts; the last are left out if it is too few."""
    shown = trajectories[: max(1, limit // MIN_CHARS_PER_ATTEMPT)]
    left_out = len(trajectories) - len(shown)
    footer = [f"[... {left_out} more attempts left out ...]"] if left_out else []
    share = (limit - len("".join(footer))) // max(1, len(shown)) - 2
    return "\n\n".join([_describe(each, share) for each in shown] + footer)


def _describe(attempt: Trajectory, limit: int) -> str:
    task = attempt.task
    transcript = attempt.messages if len(attempt.messages) > 3 else ()
    fields = {
        "Task": task and task.task_id,
        "Status": None if attempt.status == "ok" else attempt.status,
        "Score": attempt.score,
        "Question": task and task.question,
        "Transcript": [each for each in transcript if each.get("role") != "system"][1:],
        "Output": attempt.output,
        "Metrics": attempt.metrics,
        "Feedback": attempt.feedback,
        "Error": attempt.error_message,
    }
    lines = [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, default=str)}"
        for name, value in fields.items()
        if value or isinstance(value, int | float)
    ]
    return "\n".join(_share(lines, limit - len(lines)))


def _share(texts: list[str], limit: int) -> list[str]:
    """Cut the longest texts first, so that a long question cannot crowd out the answer."""
    allowance = limit
    for done, length in enumerate(sorted(map(len, texts))):
        allowance = limit // (len(texts) - done)
        if length > allowance:
            break
        limit -= length
    return [clip(text, max(0, allowance)) for text in texts]
