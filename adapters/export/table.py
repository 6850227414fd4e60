"""All candidates as a CSV file in which no cell can be taken for a formula."""

import csv
import io
import re
from functools import lru_cache
from pathlib import Path

from germline.adapters.export.destinations import STANDARD_OUTPUT, Writing, plan_file, shown
from germline.evolve.candidates import read_candidates
from germline.evolve.summary import Progress
from germline.store import Store

COLUMNS = (
    *("generation", "status", "score", "stale", "operator", "model", "group", "parents"),
    *("subject", "decision", "error", "over", "at", "cost", "spent", "commit", "snapshot"),
)

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"\ufeff]*[-=+@\uff1d\uff0b\uff0d\uff20])""")


def plan_csv(store: Store, path: Path, *, force: bool) -> Writing:
    evaluator, text = Progress.read(store).evaluator, io.StringIO()
    table = csv.writer(text)
    table.writerow(COLUMNS)
    for candidate in read_candidates(store):
        row = vars(candidate) | {
            "parents": " ".join(f"gen_{parent}" for parent in candidate.parents),
            "stale": candidate.evaluator not in (None, evaluator),
        }
        table.writerow([as_cell(row[column]) for column in COLUMNS])
    # Without a byte-order mark, Excel reads a file in the local code page.
    content = text.getvalue().encode("utf-8" if path == STANDARD_OUTPUT else "utf-8-sig")
    write = plan_file(store, path, content, force=force)

    def writing() -> str:
        write()
        return f"Wrote the table of candidates to {shown(path)}"

    return writing


def as_cell(value: object) -> object:
    """Numbers stay numbers. Text that could start a formula gets an apostrophe before it."""
    return _as_text(value) if isinstance(value, str) else value


@lru_cache(1024)
def _as_text(text: str) -> str:
    return _FORMULA.sub(lambda start: f"{start[0]}'", _CONTROL.sub(" ", text))
