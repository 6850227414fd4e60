"""HotpotQA in the distractor setting (Yang et al., 2018, arXiv 1809.09600)."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from germline.benchmarks import answers
from germline.benchmarks.records import Record, read_file, read_hub
from germline.evolve.benchmark import Benchmark, BenchmarkConfig
from germline.evolve.results import Task, Trajectory

_VERDICTS = (["yes"], ["no"], ["noanswer"])


class HotpotQAConfig(BenchmarkConfig):
    path: Path | None = None
    """A local file in the original layout or the hub's, read instead of the hub."""
    dataset: str = "hotpotqa/hotpot_qa"
    source_splits: tuple[str, ...] = ("validation",)
    """The hub's splits that train, dev and test are drawn from."""


class HotpotQA(Benchmark):
    """Questions that take two Wikipedia paragraphs to answer, scored by EM and F1."""

    name = "hotpotqa"
    primary_metric = "em"
    description = (
        "Each task gives Wikipedia paragraphs and a question that takes two of them to answer, "
        f"and is scored by exact match with a short phrase, or yes or no. {answers.FINAL_ANSWER}"
    )
    Config = HotpotQAConfig
    config: HotpotQAConfig

    def _iter_tasks(self) -> Iterator[Task]:
        config = self.config
        if config.path:
            return map(_task, read_file(config.path))
        return map(_task, read_hub(config.dataset, "distractor", config.source_splits))

    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        assert trajectory.task
        answer, expected = answers.final_answer(trajectory.output), trajectory.task.ground_truth
        em = answers.exact_match(answer, [expected])
        all_or_nothing = answers.words(answer) in _VERDICTS or answers.words(expected) in _VERDICTS
        return {"em": em, "f1": em if all_or_nothing else answers.token_f1(answer, [expected])}

    def _feedback(self, task: Task) -> str:
        facts = [f"Supporting fact: {fact}" for fact in task.metadata["supporting_facts"]]
        return "\n".join([super()._feedback(task), *facts])

    def _grader_parts(self) -> Iterable[object]:
        return [answers]


def _task(record: Record) -> Task:
    paragraphs = _pairs(record, "context", record.require("context"), "sentences", list)
    facts = _pairs(record, "supporting_facts", record.get("supporting_facts") or [], "sent_id", int)
    if not all(isinstance(each, str) for _, sentences in paragraphs for each in sentences):
        raise record.error("the sentences of 'context' must be text")
    # Each sentence after the first brings its own leading space.
    context = "\n\n".join(f"{title}: {''.join(sentences)}" for title, sentences in paragraphs)
    by_title = dict(paragraphs)
    return Task(
        task_id=record.text("id"),
        question=f"{context}\n\nQuestion: {record.text('question')}",
        ground_truth=record.text("answer"),
        metadata={
            "type": record.get("type"),
            "level": record.get("level"),
            "supporting_facts": [
                f"{title}: {sentence.strip()}"
                for title, index in facts
                for sentence in by_title.get(title, [])[index : index + 1]
            ],
        },
    )


def _pairs(record: Record, name: str, value: Any, second: str, kind: type) -> list[tuple[str, Any]]:
    """The original file has a list of pairs where the hub has a pair of lists."""
    try:
        rows = zip(value["title"], value[second], strict=True) if isinstance(value, dict) else value
        pairs = [(title, item) for title, item in rows]
        if all(isinstance(title, str) and isinstance(item, kind) for title, item in pairs):
            return pairs
    except KeyError, TypeError, ValueError:
        pass
    raise record.error(f"{name!r} is neither [[title, {second}], ...] nor {{title, {second}}}")
