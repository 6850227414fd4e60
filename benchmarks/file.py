"""The user's own tasks, from a JSONL, JSON, CSV or Parquet file."""

import hashlib
import json
import logging
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from germline.benchmarks import answers, graders
from germline.benchmarks.columns import Columns, choice_letters
from germline.benchmarks.records import Record, read_file
from germline.evolve.benchmark import Benchmark, BenchmarkConfig
from germline.evolve.results import Task, Trajectory
from germline.evolve.schema import suggest
from germline.evolve.splits import Split

log = logging.getLogger("germline")

_SCORING = {
    "exact": f"The answer must match the expected text, case aside. {answers.FINAL_ANSWER}",
    "f1": "The score is the overlap of the reply's words with the expected answer's.",
    "contains": "The reply must contain the expected answer.",
    "number": "The last number in the reply must be the expected one.",
    "choice": f"The answer must be the letter of the right choice. {answers.FINAL_ANSWER}",
}


class FileConfig(BenchmarkConfig):
    path: Path
    columns: Columns = Columns()
    grader: Literal["exact", "f1", "contains", "number", "choice"] | Path | None = None
    """A built-in, or `file.py:function`. By default `choice` if there are choices, else `exact`."""
    tolerance: float = Field(0.0, ge=0)
    """How far from the expected value `number` lets an answer be."""
    description: str = ""
    """What the tasks are, for the worker."""

    @field_validator("grader")
    @classmethod
    def _built_in_or_function(cls, grader: object) -> object:
        if isinstance(grader, Path) and ".py:" not in grader.name:
            hint = suggest(grader.name, [*_SCORING])
            raise ValueError(f"{grader.name!r} is no built-in grader or file.py:function; {hint}")
        return grader

    @model_validator(mode="after")
    def _tolerance_has_a_use(self) -> Self:
        if self.tolerance and self.grader != "number":
            raise ValueError("`tolerance` applies only to `grader: number`")
        return self


class FileBenchmark(Benchmark):
    """Your own JSONL, JSON or CSV file, with a built-in or a custom grader."""

    name = "file"
    primary_metric = "score"
    Config = FileConfig
    config: FileConfig

    def _iter_tasks(self) -> Iterator[Task]:
        config = self.config
        required = ["question"] if isinstance(config.grader, Path) else ["question", "answer"]
        records = read_file(config.path, partial(config.columns.could_head, roles=required))
        present = dict.fromkeys(name for record in records for name in record.fields)
        columns = config.columns.locate(present, required, str(config.path))
        used = ", ".join(f"{role} from {name!r}" for role, name in columns if name)
        log.info("%s: %s", config.path.name, used)
        self._choose_grader(config.grader or ("choice" if columns.choices else "exact"))
        truths = self._ground_truths(records, columns)
        tasks = [self._task(*row, columns) for row in zip(records, truths, strict=True)]
        return self._distinct(tasks, records, columns)

    def _choose_grader(self, grader: str | Path) -> None:
        self._built_in = grader if isinstance(grader, str) else None
        self._grader: graders.Grader
        if isinstance(grader, Path):
            self._grader = graders.load_custom(grader)
        elif grader == "number":
            self._grader = partial(graders.number, tolerance=Decimal(str(self.config.tolerance)))
        else:
            self._grader = getattr(graders, grader)
        scoring = _SCORING.get(self._built_in or "", "The user's own function scores each reply.")
        self.description = f"{self.config.description} {scoring}".strip()

    def _ground_truths(self, records: list[Record], columns: Columns) -> Sequence[object]:
        if not (name := columns.answer) or not self._built_in:
            return [record.get(name) if name else None for record in records]
        if self._built_in == "choice":
            return choice_letters([(r, r.texts(name), columns.options(r)) for r in records])
        if self._built_in == "number":
            return [[_number(r, text) for text in r.texts(name)] for r in records]
        return [record.texts(name) for record in records]

    def _task(self, record: Record, truth: object, columns: Columns) -> Task:
        assert columns.question
        parts = [record.text(columns.question)]
        if columns.context and record.get(columns.context) is not None:
            parts[:0] = record.texts(columns.context)
        if options := columns.options(record):
            parts.append("\n".join(map("{}. {}".format, LETTERS, options, strict=False)))
        question = "\n\n".join(parts)
        metadata = ({"choices": options} if options else {}) if self._built_in else record.fields
        task_id = record.text(columns.id) if columns.id else _content_id(question, truth)
        return Task(task_id=task_id, question=question, ground_truth=truth, metadata=metadata)

    def _distinct(self, tasks: list[Task], rows: list[Record], columns: Columns) -> Iterator[Task]:
        """Drop repeated rows, which would otherwise land in both train and test."""
        self._declared: dict[str, Split | None] = {}
        by_id: dict[str, tuple[str, Record]] = {}
        by_content: dict[str, tuple[Split | None, Record]] = {}
        for task, row in zip(tasks, rows, strict=True):
            content, split = (
                _content_id(task.question, task.ground_truth),
                columns.declared_split(row),
            )
            same_id = by_id.setdefault(task.task_id, (content, row))
            first_split, first = by_content.setdefault(content, (split, row))
            if same_id[0] != content:
                raise row.error(f"the id {task.task_id!r} is also that of {same_id[1].where}")
            if first_split != split:
                raise row.error(f"this {split} task is also in {first_split}, at {first.where}")
            if first is row:
                self._declared[task.task_id] = split
                yield task
        if repeats := len(tasks) - len(self._declared):
            log.warning("%s: left out %d rows that repeat another", self.config.path, repeats)

    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        assert trajectory.task
        grades = self.load()._grader(trajectory.output, trajectory.task)
        return grades if isinstance(grades, Mapping) else {"score": grades}

    def _split_of(self, task: Task) -> Split | None:
        return self._declared[task.task_id]

    def _feedback(self, task: Task) -> str:
        if self._built_in:
            return answers.expected_answers(task.ground_truth)
        return super()._feedback(task)

    def _settings(self) -> Iterable[object]:
        """The tasks speak for the file, so sorting it or describing it anew costs no rollouts."""
        return [self._built_in, self.config.tolerance]

    def _grader_parts(self) -> Iterable[object]:
        if isinstance(self.config.grader, Path):
            return [self.config.grader.name, self._grader]
        return [answers, graders]


def _content_id(question: str, truth: object) -> str:
    """Unlike a row number, this stays the same when the file is sorted, extended or saved again."""
    text = json.dumps([question, truth], ensure_ascii=False, default=str).replace("\xa0", " ")
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode()).hexdigest()[:16]


def _number(record: Record, text: str) -> str:
    # GSM8K and its kin give the working first, and the result after this mark.
    result = text.rpartition("####")[2].strip()
    if (value := graders.as_number(result)) is None:
        raise record.error(f"the answer {result!r:.60} is not a number such as -1234.5 or 1/3")
    if "/" in result:
        return result
    whole, _, decimals = f"{value:f}".partition(".")
    return f"{whole}.{decimals.rstrip('0')}".removesuffix(".")
