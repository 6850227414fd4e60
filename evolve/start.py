"""Telling a starting point that is merely bad from a set-up that cannot work."""

import re

from germline.evolve.results import Results, Trajectory
from germline.evolve.settings import RunSettings

_MISSING_DEPENDENCY = re.compile(
    r"ModuleNotFoundError|ImportError|No module named|cannot import name|Could not resolve host"
    r"|(command|executable|compiler|[:`]) not found"
    r"|cannot open shared object|No such file or directory|Permission denied|sandbox\.\w+"
)


def lacks_something(attempt: Trajectory) -> bool:
    """Whether it failed for want of a library, a tool or a file."""
    return attempt.score is None and bool(_MISSING_DEPENDENCY.search(attempt.error_message or ""))


def start_problem(results: Results, settings: RunSettings) -> str | None:
    """Why the run should stop before it pays for anything, if it should.

    A start that the evaluator judged incorrect is no such reason: a model can repair it.
    """
    attempts = results.trajectories
    if settings.allow_failing_start or not attempts or any(a.status == "ok" for a in attempts):
        return None
    failure = attempts[0]
    cause = failure.error_message or failure.status
    if failure.status == "incorrect" and not lacks_something(failure):
        return None
    advice = {
        "timeout": "Raise --timeout",
    }.get(failure.status, "Fix that (--python picks the evaluator's interpreter)")
    return (
        f"the start could not be evaluated: {cause}\n"
        f"{advice}, or pass --set allow_failing_start=true to evolve it as it is."
    )
