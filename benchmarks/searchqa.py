"""SearchQA: Jeopardy! clues with web-search snippets (Dunn et al., 2017, arXiv 1704.05179)."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from germline.benchmarks import answers
from germline.benchmarks.records import Record, read_file, read_hub
from germline.evolve.benchmark import Benchmark, BenchmarkConfig
from germline.evolve.errors import SetupError
from germline.evolve.results import Task, Trajectory
from germline.evolve.splits import Split

_SKILLOPT_FOLDERS: dict[Split, str] = {"train": "train", "dev": "val", "test": "test"}


class SearchQAConfig(BenchmarkConfig):
    path: Path | None = None
    """A local file, or a folder of SkillOpt's materialised splits, read instead of the hub."""
    id_split: Path | None = None
    """A folder that lists each split's ids, as SkillOpt's data/searchqa_id_split does."""
    dataset: str = "lucadiliello/searchqa"
    source_splits: tuple[str, ...] | None = None
    """The hub's splits to read: validation, and with `id_split` train too."""


class SearchQA(Benchmark):
    """Jeopardy! clues with web-search snippets, scored by EM and F1."""

    name = "searchqa"
    primary_metric = "em"
    description = (
        "Each task gives web-search snippets and a Jeopardy! clue, and is scored by exact match "
        f"with a short phrase. {answers.FINAL_ANSWER}"
    )
    Config = SearchQAConfig
    config: SearchQAConfig

    def _iter_tasks(self) -> Iterator[Task]:
        path = self.config.path
        listing = self.config.id_split or (path if path and path.is_dir() else None)
        self._listed = _listed_ids(listing) if listing else {}
        missing = set(self._listed)
        for record in self._records():
            task_id = _id(record)
            if not listing or task_id in self._listed:
                missing.discard(task_id)
                yield Task(
                    task_id=task_id,
                    question=f"{record.text('context')}\n\nQuestion: {record.text('question')}",
                    ground_truth=record.texts("answers"),
                )
        if missing:
            raise SetupError(
                f"the data lacks {len(missing):,} of the ids in {listing}, such as {min(missing)}"
            )

    def _records(self) -> Iterable[Record]:
        config = self.config
        if config.path and config.path.is_dir():
            return [record for _, record in _split_records(config.path)]
        if config.path:
            return read_file(config.path)
        splits = ("train", "validation") if config.id_split else ("validation",)
        return read_hub(config.dataset, None, config.source_splits or splits)

    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        assert trajectory.task
        answer, accepted = answers.final_answer(trajectory.output), trajectory.task.ground_truth
        em = answers.exact_match(answer, accepted)
        # An answer such as "The The" has no words left to overlap, yet can be right.
        return {"em": em, "f1": max(em, answers.token_f1(answer, accepted))}

    def _split_of(self, task: Task) -> Split | None:
        return self._listed.get(task.task_id)

    def _feedback(self, task: Task) -> str:
        return answers.expected_answers(task.ground_truth)

    def _grader_parts(self) -> Iterable[object]:
        return [answers]


def _id(record: Record) -> str:
    return record.text("key", "id")


def _split_records(folder: Path) -> Iterator[tuple[Split, Record]]:
    for split, name in _SKILLOPT_FOLDERS.items():
        for record in read_file(folder / name / "items.json"):
            yield split, record


def _listed_ids(folder: Path) -> dict[str, Split]:
    listed: dict[str, Split] = {}
    for split, record in _split_records(folder):
        if listed.setdefault(_id(record), split) != split:
            raise record.error(f"the id {_id(record)} is also in {listed[_id(record)]}")
    return listed
