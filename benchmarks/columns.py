"""Which column of the user's data holds what, and what a choice or a split's name means."""

from collections.abc import Callable, Collection, Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from germline.benchmarks.graders import plain
from germline.benchmarks.records import Record, column_key
from germline.evolve.errors import SetupError
from germline.evolve.schema import Settings, suggest
from germline.evolve.splits import Split

AUTO = "auto"
# Names on one line are equally likely; a later line counts only if no earlier one is there.
USUAL_NAMES = {
    "question": ["question prompt query problem instruction", "input", "text sentence"],
    "answer": [
        "answer answers expected expected_answer expected_output correct_answer ground_truth",
        "gold target reference ideal label",
        "output solution response completion",
    ],
    "context": ["context passage input"],
    "choices": ["choices options"],
    "id": ["id task_id", "question_id qid uid"],
    "split": ["split"],
}
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Columns(Settings):
    """A column left at `auto` is found by its usual names. One set to null is not looked for."""

    question: str | None = AUTO
    answer: str | None = AUTO
    """One answer, or a list of those that are accepted."""
    context: str | None = AUTO
    """Shown before the question."""
    choices: str | None = AUTO
    """A list, shown after the question as A, B, C. Columns named A, B, C serve as well."""
    id: str | None = AUTO
    split: str | None = AUTO

    def _names(self, role: str) -> list[list[str]]:
        if (name := getattr(self, role)) != AUTO:
            return [[name]] if name else []
        return [line.split() for line in USUAL_NAMES[role]]

    def could_head(self, keys: Collection[str], roles: Sequence[str]) -> bool:
        """Whether a row with these cells would be a header that has all of `roles`."""
        return all(
            any(column_key(name) in keys for line in self._names(role) for name in line)
            for role in roles
        )

    def locate(self, present: Collection[str], required: Sequence[str], source: str) -> Columns:
        """Name the column of each role that has one."""
        free = {column_key(name): name for name in present}
        found: dict[str, str | None] = dict.fromkeys(USUAL_NAMES)
        # Columns that the user named go first, so that no guess takes one of them.
        for role in sorted(USUAL_NAMES, key=lambda role: getattr(self, role) == AUTO):
            lines = [[key for key in map(column_key, n) if key in free] for n in self._names(role)]
            keys = next(filter(None, lines), [])
            if len(keys) == 1:
                found[role] = free.pop(keys[0])
            elif keys:
                rivals = " and ".join(repr(free[key]) for key in keys)
                raise SetupError(
                    f"{source}: {rivals} could each be the {role}; set benchmark.columns.{role}"
                )
            elif (named := getattr(self, role)) not in (AUTO, None):
                hint = suggest(named, [*free.values()])
                raise SetupError(f"{source} has no column {named!r} for the {role}; {hint}")
            elif role in required:
                raise SetupError(
                    f"{source} has no {role} column among {', '.join(map(repr, present)):.300}; "
                    f"name one {role!r}, or set benchmark.columns.{role}"
                )
        if self.choices == AUTO and not found["choices"] and _lettered(free):
            found["choices"] = _LETTERED
        return Columns(**found)

    def options(self, record: Record) -> tuple[str, ...]:
        if self.choices == _LETTERED:
            names = [*takewhile(lambda name: record.get(*name) is not None, _LETTER_COLUMNS)]
            options = tuple(record.text(*name) for name in names)
        else:
            options = record.texts(self.choices) if self.choices else ()
        if self.choices and not 2 <= len(options) <= len(LETTERS):
            raise record.error("give 2 to 26 choices, as a JSON list or in columns A, B, C...")
        return options

    def declared_split(self, record: Record) -> Split | None:
        if not self.split:
            return None
        name = record.text(self.split)
        if name.lower() not in SPLIT_NAMES:
            raise record.error(
                f"the split {name!r} is not train, dev or test; "
                "set benchmark.columns.split to null if the column means something else"
            )
        return SPLIT_NAMES[name.lower()]


_LETTERED = "A, B, C..."
_LETTER_COLUMNS = [(letter, f"option {letter}", f"choice {letter}") for letter in LETTERS]


def _lettered(keys: Collection[str]) -> bool:
    return all(any(column_key(name) in keys for name in names) for names in _LETTER_COLUMNS[:2])


def choice_letters(rows: Sequence[tuple[Record, Sequence[str], Sequence[str]]]) -> list[list[str]]:
    """Turn each row's answers, given with its options, into letters.

    An answer may be a letter, an option's text or its position, and 2 could be either of the last
    two, so the whole file has to read one way.
    """
    readings: list[Callable[[Sequence[str]], list[str]]] = [
        lambda options: [letter.lower() for letter in LETTERS[: len(options) or None]],
        lambda options: [plain(option) for option in options],
        lambda options: [str(n) for n in range(len(options))],
        lambda options: [str(n + 1) for n in range(len(options))],
    ]
    complete: list[list[list[str]]] = []
    furthest = 0
    for reading in readings:
        letters = []
        for _, accepted, options in rows:
            labels = reading(options)
            if any(plain(answer) not in labels for answer in accepted):
                break
            letters.append([LETTERS[labels.index(plain(answer))] for answer in accepted])
        else:
            complete.append(letters)
        furthest = max(furthest, len(letters))
    if not complete:
        record, accepted, _ = rows[furthest]
        raise record.error(f"the answer {accepted[0]!r:.60} is not one of the choices")
    if any(letters != complete[0] for letters in complete):
        raise rows[0][0].error(
            "the answers could be the choices' text, or their positions from 0 or from 1; "
            "write them as letters"
        )
    return complete[0]
