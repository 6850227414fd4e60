"""Graders for the user's own data.

These are stricter than the published QA metrics, under which -5 equals 5, C++ equals C and the
answer A equals no answer at all.
"""

import re
import runpy
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from germline.benchmarks.answers import final_answer, tagged_answer, token_f1
from germline.evolve.errors import SetupError
from germline.evolve.results import Task

Grader = Callable[[str, Task], float | Mapping[str, float]]

_WRAPPERS = ("**", "`", '"', "'")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)])[-+])? [$€£]?
    (?P<digits> (?: \d{1,3} (?:,\d{3})+ (?!\d) | \d+ ) (?:\.\d+)? | (?<![\w.]) \.\d+ )
    (?P<exponent> [eE][-+]?\d{1,3} (?!\d) )?
    (?: / (?P<divisor> [1-9]\d* ) )?""",
    re.VERBOSE,
)
# Scripts that are written without spaces have no word edges to respect.
_IN_WORD = r"[0-9a-z\u00c0-\u052f]"
_CHOSEN = re.compile(r"(?i:answer|option|choice)(?i: is)?[\s:*(\[]{1,6}([A-Z])(?![\w']| or )")
_LEADING = re.compile(r"[*(\[]{0,3}([A-Za-z])(?:[)\]*]|[.:](?:[\s*]|$)|$)")


def plain(text: str) -> str:
    """Text without its letter case, spacing, final full stop, or quotes or bold around it."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY).casefold().split())
    for mark in _WRAPPERS:
        bare = text.removesuffix(".")
        if len(bare) > 2 * len(mark) and bare.startswith(mark) and bare.endswith(mark):
            text = bare[len(mark) : -len(mark)]
    return text.removesuffix(".") or text


def exact(reply: str, task: Task) -> float:
    return any(
        plain(final_answer(reply, _height(each))) == plain(each) for each in task.ground_truth
    )


def _height(text: str) -> int:
    return sum(bool(line.strip()) for line in text.splitlines())


def f1(reply: str, task: Task) -> float:
    return 1.0 if exact(reply, task) else token_f1(_whole_answer(reply), task.ground_truth)


def contains(reply: str, task: Task) -> float:
    text = plain(_whole_answer(reply))
    return any(re.search(_on_its_own(plain(each)), text) for each in task.ground_truth)


def _on_its_own(phrase: str) -> str:
    """A pattern for a phrase that is not part of a longer word or number."""
    before = f"(?<!{_IN_WORD})" if re.match(_IN_WORD, phrase[0]) else ""
    after = f"(?!{_IN_WORD})" if re.match(_IN_WORD, phrase[-1]) else ""
    before += r"(?<!\d[.,])(?<!-)" if phrase[0].isdigit() else ""
    after += r"(?![.,]\d)" if phrase[-1].isdigit() else ""
    return before + re.escape(phrase) + after


def _whole_answer(reply: str) -> str:
    tagged = tagged_answer(reply)
    return reply if tagged is None else tagged


def number(reply: str, task: Task, tolerance: Decimal = Decimal(0)) -> float:
    found = [*_NUMBER.finditer(_whole_answer(reply).translate(_TYPOGRAPHY))]
    if not found or (given := _value(found[-1])) is None:
        return 0.0
    accepted = [as_number(each) for each in task.ground_truth]
    return any(each is not None and abs(given - each) <= tolerance for each in accepted)


def as_number(text: str) -> Decimal | None:
    """The value of text that is one number and nothing else."""
    found = _NUMBER.fullmatch(text.translate(_TYPOGRAPHY).removesuffix("%").strip())
    return _value(found) if found else None


def _value(found: re.Match[str]) -> Decimal | None:
    if len(found[0]) > 1000:  # Arithmetic on such a number could overflow.
        return None
    sign, digits, exponent, divisor = found.groups("")
    value = Decimal(sign + digits.replace(",", "") + exponent)
    return value / Decimal(divisor) if divisor else value


def choice(reply: str, task: Task) -> float:
    return (
        _chosen_letter(final_answer(reply), task.metadata.get("choices", ())) in task.ground_truth
    )


def _chosen_letter(answer: str, options: Sequence[str]) -> str | None:
    letters = LETTERS[: len(options) or None]
    if (letter := plain(answer).upper()) in [*letters]:
        return letter
    if plain(answer) in (texts := [plain(option) for option in options]):
        return letters[texts.index(plain(answer))]
    if stated := _CHOSEN.findall(answer):
        return str(stated[-1])
    return leading[1].upper() if (leading := _LEADING.match(answer)) else None


def load_custom(location: Path) -> Grader:
    """Load `file.py:function`. The file may import its neighbours."""
    filename, _, function = location.name.rpartition(":")
    script = location.with_name(filename)
    if not script.is_file():
        raise SetupError(f"the grader's file {script} does not exist")
    if str(script.parent) not in sys.path:
        sys.path.append(str(script.parent))
    try:
        names: dict[str, Any] = runpy.run_path(str(script))
    except Exception as error:
        raise SetupError(f"{script} raised {type(error).__name__}: {error}") from error
    if not callable(names.get(function)):
        raise SetupError(f"{script} has no function {function!r}")
    grader: Grader = names[function]
    return grader
