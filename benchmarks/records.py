"""Reading data sets: JSONL, JSON, CSV and Parquet files, and the Hugging Face hub."""

import csv
import importlib
import io
import logging
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from germline.evolve.errors import SetupError

log = logging.getLogger("germline")

MAX_BYTES = 2**30
MAX_TITLE_ROWS = 50
SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"(?:(sub|grand)[ -]?)?(?:total|sum)s?:?", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*(?:E[-+]\d+)?")

HeaderTest = Callable[[Collection[str]], bool]


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """One spelling for `Ground Truth`, `ground_truth` and `groundTruth`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


@dataclass(frozen=True)
class Record:
    """One row. A column is found however its name is capitalised or spaced."""

    where: str
    fields: Mapping[str, Any]

    def error(self, problem: str) -> SetupError:
        return SetupError(f"{self.where}: {problem}")

    def get(self, *names: str) -> Any:
        """The first of these columns that is filled in, or None."""
        for name in names:
            found = [key for key in self.fields if column_key(key) == column_key(name)]
            if len(found) > 1:
                raise self.error(f"{found[0]!r} and {found[1]!r} name the same column")
            if found and not _is_blank(self.fields[found[0]]):
                return self.fields[found[0]]
        return None

    def require(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            raise self.error(f"no value for {' or '.join(map(repr, names))}")
        return value

    def text(self, *names: str) -> str:
        return self._as_text(self.require(*names), names[0])

    def texts(self, name: str) -> tuple[str, ...]:
        """One text or a list of them. Under a plural name, a CSV cell may hold a JSON list."""
        value = self.require(name)
        if column_key(name).endswith("s") and re.fullmatch(r"\[.*\]", str(value), re.DOTALL):
            try:
                value = from_json(value) if isinstance(value, str) else value
            except ValueError:
                raise self.error(f'write {name!r} as a JSON list, such as ["a", "b"]') from None
        values = value if isinstance(value, list) and value else [value]
        return tuple(self._as_text(each, name) for each in values)

    def _as_text(self, value: object, name: str) -> str:
        if _is_blank(value) or isinstance(value, dict | list | bytes):
            raise self.error(f"{name!r} must be text or a number, not {value!r:.60}")
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return format(Decimal(repr(value)), "f").removesuffix(".0")
        return str(value).strip()


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    # pandas writes a missing value as NaN.
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def read_file(path: Path, is_header: HeaderTest = lambda keys: "question" in keys) -> list[Record]:
    """Read the rows that are not empty. `is_header` tells a CSV's header from titles above it."""
    kind = path.suffix.lower()
    try:
        if not path.is_file():
            raise SetupError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a data set")
        if kind == ".parquet":
            rows = _parquet_rows(path)
        elif kind in (".json", ".jsonl", ".ndjson"):
            rows = _json_rows(path, path.read_text("utf-8-sig"))
        elif kind in (".csv", ".tsv"):
            rows = _csv_rows(path, path.read_text("utf-8-sig"), is_header)
        else:
            raise SetupError(f"{path} must end in .jsonl, .json, .csv, .tsv or .parquet")
        records = [_record(f"{path}, {place}", row) for place, row in rows]
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if records := [each for each in records if not all(map(_is_blank, each.fields.values()))]:
        return records
    raise SetupError(f"{path} holds no rows")


def read_hub(dataset: str, subset: str | None, splits: Sequence[str]) -> Iterator[Record]:
    datasets = _optional("datasets", f"{dataset} comes from the Hugging Face hub")
    for split in splits:
        try:
            rows = datasets.load_dataset(dataset, subset, split=split)
        except Exception as error:  # The library's failures have no common base.
            raise SetupError(
                f"cannot load the {split} split of {dataset} ({error}); "
                "to use a local copy, set benchmark.path"
            ) from error
        for number, row in enumerate(rows, 1):
            yield Record(f"{dataset}, {split} row {number}", row)


def _optional(module: str, reason: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f"{reason}, which needs the extra germline[datasets]; "
            "install it, or set benchmark.path to a JSON or JSONL file"
        ) from error


def _record(where: str, row: object) -> Record:
    if not isinstance(row, dict):
        raise SetupError(f"{where}: expected an object with named fields, not {row!r:.60}")
    return Record(where, row)


def _numbered(rows: list[Any]) -> Iterator[tuple[str, object]]:
    return ((f"record {number}", row) for number, row in enumerate(rows, 1))


def _parquet_rows(path: Path) -> Iterator[tuple[str, object]]:
    parquet = _optional("pyarrow.parquet", f"{path} is in Parquet")
    try:
        return _numbered(parquet.read_table(path).to_pylist())
    except ValueError as error:
        raise SetupError(f"{path} is not valid Parquet: {error}") from error


def _json_rows(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """Either extension may hold either layout: `datasets` writes lines to a .json file."""
    try:
        document = from_json(text)
    except ValueError as error:
        if path.suffix.lower() == ".json" and "trailing characters" not in str(error):
            raise SetupError(f"{path} is not valid JSON: {error}") from None
        return _json_lines(path, text)
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if _is_table(value)]
        if len(lists) > 1:
            raise SetupError(f"{path} must hold one list of records, or one record on each line")
        document = document[lists[0]] if lists else document
    return _numbered(document if isinstance(document, list) else [document])


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _json_lines(path: Path, text: str) -> Iterator[tuple[str, object]]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        # Files joined with `cat` keep their byte-order marks.
        if line := line.removeprefix("\ufeff").rstrip():
            try:
                yield f"line {number}", from_json(line)
            except ValueError as error:
                problem = str(error).replace("line 1 column", "column")
                raise SetupError(f"{path}, line {number} is not valid JSON: {problem}") from None


def _csv_rows(path: Path, text: str, is_header: HeaderTest) -> Iterator[tuple[str, object]]:
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text).readlines()
    skipped, separator = _find_header(lines, is_header)
    reader = _csv_reader(lines[skipped:], separator)
    header: list[str] = []
    rows = []
    line = skipped + 1
    try:
        for row in reader:
            place, line = f"line {line}", skipped + reader.line_num + 1
            cells = [cell.strip() for cell in row]
            if not header:
                header = _checked_header(cells, f"{path}, {place}")
            elif any(cells[len(header) :]):
                raise SetupError(
                    f"{path}, {place} has more cells than the header's {len(header)}; "
                    f"put quotes around a value that holds {separator!r}"
                )
            elif any(cells) and cells[: len(header)] != header:
                rows.append((place, cells))
    except csv.Error as error:
        raise SetupError(f"{path}, line {line} has a misplaced quote ({error})") from None
    for place, cells in rows:
        if _is_totals(cells, last=cells is rows[-1][1]):
            log.warning("%s, %s: left out a row of totals", path, place)
        else:
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _is_totals(cells: list[str], *, last: bool) -> bool:
    """Whether a row is a spreadsheet's totals. Above the last row, a bare "total" may be a task."""
    label, *others = filter(None, cells)
    named = _TOTAL.fullmatch(label)
    return bool(named and (last or named[1])) and all(map(_FIGURE.fullmatch, others))


def _csv_reader(lines: list[str], separator: str, *, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(lines: list[str], is_header: HeaderTest) -> tuple[int, str]:
    """The header's line and the separator. If none fits, the widest row is the best guess."""

    def fit(choice: tuple[int, str]) -> tuple[bool, int]:
        cells = next(_csv_reader([lines[choice[0]]], choice[1], strict=False))
        keys = {column_key(cell) for cell in cells} - {""}
        return is_header(keys), len(keys)

    numbers = islice((n for n, line in enumerate(lines) if line.strip()), MAX_TITLE_ROWS + 1)
    fits = {choice: fit(choice) for n in numbers for choice in [(n, each) for each in SEPARATORS]}
    first = next((n for (n, _), (found, _) in fits.items() if found), None)
    choices = [choice for choice in fits if first in (None, choice[0])]
    return max(choices, key=fits.__getitem__, default=(0, ","))


def _checked_header(names: list[str], where: str) -> list[str]:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise SetupError(f"{where}: the column {name!r} appears twice")
        seen.add(name)
    while names and not names[-1]:
        names.pop()
    return names
