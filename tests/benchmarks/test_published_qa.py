import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.benchmarks.answers import final_answer
from germline.benchmarks.file import FileBenchmark
from germline.benchmarks.hotpotqa import HotpotQA
from germline.benchmarks.searchqa import SearchQA
from germline.evolve.errors import SetupError
from germline.evolve.results import Task, Trajectory

SAMPLE = Path(__file__).parents[3] / "shared" / "data" / "hotpotqa_distractor_100.json"

ORIGINAL = [
    {
        "_id": f"h{n}",
        "question": f"Who built mill {n}?",
        "answer": "Ann Oake",
        "type": "bridge",
        "level": "hard",
        "context": [["Mill", ["It is old.", " Ann Oake built it."]], ["Weir", ["It is wet."]]],
        # The real data also has sentence numbers that point past a paragraph's end.
        "supporting_facts": [["Mill", 1], ["Weir", 902]],
    }
    for n in range(5)
]
HUB = [
    {key: value for key, value in row.items() if key != "_id"}
    | {
        "id": row["_id"],
        "context": {"title": ["Mill", "Weir"], "sentences": [each[1] for each in row["context"]]},
        "supporting_facts": {"title": ["Mill", "Weir"], "sent_id": [1, 902]},
    }
    for row in ORIGINAL
]
CLUES = [
    {"key": f"k{n}", "question": f"Clue {n}", "context": "[DOC] [TLE] T [PAR] S", "answers": ["x"]}
    for n in range(8)
]
ID_SPLIT = {"train": [0, 7], "val": [1], "test": [2, 6]}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.suffix == ".jsonl"
    path.write_text("\n".join(map(json.dumps, rows)) if lines else json.dumps(rows))
    return path


def write_id_split(folder, item=lambda n: {"id": f"k{n}"}):
    for name, numbers in ID_SPLIT.items():
        write(folder / name / "items.json", [item(n) for n in numbers])
    return folder


def splits(benchmark):
    return benchmark.load().train, benchmark.dev, benchmark.test


def assert_follows_id_split(benchmark):
    ids = [sorted(task.task_id for task in split) for split in splits(benchmark)]
    assert ids == [["k0", "k7"], ["k1"], ["k2", "k6"]]


def grade(benchmark, reply, expected):
    grades = benchmark.grade(
        Trajectory(task=Task(task_id="t", ground_truth=expected), output=reply)
    )
    return grades["em"], pytest.approx(grades["f1"])


@pytest.mark.parametrize(
    ("reply", "expected", "em", "f1"),
    [
        ("the  Eiffel Tower!", "Eiffel tower", 1, 1),
        ("Eiffel", "Eiffel Tower", 0, 2 / 3),
        ("new new york", "New York", 0, 0.8),
        ("Jean-Paul", "Jean Paul", 0, 0),
        ("Zurich", "Zürich", 0, 0),
        ("theatre", "atre", 0, 0),
        ("Yes.", "yes", 1, 1),
        ("yes it is", "yes", 0, 0),
        ("no", "No Doubt", 0, 0),
        ("The The", "The The", 1, 0),
        ("", "Paris", 0, 0),
    ],
)
def test_hotpotqa_metrics(reply, expected, em, f1):
    assert grade(HotpotQA(), reply, expected) == (em, f1)


@pytest.mark.parametrize(
    ("reply", "expected", "em", "f1"),
    [
        ("Twain", ["Clemens", "twain"], 1, 1),
        ("Twain", ["Sam Clemens", "Mark Twain"], 0, 2 / 3),
        ("no", ["No Doubt"], 0, 2 / 3),
        ("The The", ["The The"], 1, 1),
    ],
)
def test_searchqa_metrics(reply, expected, em, f1):
    assert grade(SearchQA(), reply, expected) == (em, f1)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<answer>a</answer> or rather <ANSWER>\nb\n</ANSWER> I think", "b"),
        ("Thinking.\r\n b \r\n\r\n", "b"),
        ("<answer></answer>\nb", ""),
        ("</answer> <answer>a\nb", "b"),
        ("<answer>" * 50_000 + "\nb", "b"),
        ("", ""),
    ],
    ids=range(6),
)
def test_the_final_answer(reply, answer):
    assert final_answer(reply) == answer


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.text(), st.text(st.characters(exclude_characters="<")))
def test_a_tagged_answer_is_found_after_any_reasoning(reasoning, answer):
    assert final_answer(f"{reasoning}</answer><answer>{answer}</answer>") == answer.strip()


def test_both_hotpotqa_layouts_give_the_same_tasks(tmp_path):
    original = HotpotQA({"path": write(tmp_path / "a.json", ORIGINAL)})
    assert splits(original) == splits(HotpotQA({"path": write(tmp_path / "b.jsonl", HUB)}))
    task = original.task("h1")
    assert task.question == (
        "Mill: It is old. Ann Oake built it.\n\nWeir: It is wet.\n\nQuestion: Who built mill 1?"
    )
    assert original.judge(Trajectory(task=task)).feedback == (
        "Expected answer: Ann Oake\nSupporting fact: Mill: Ann Oake built it."
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": None}, "record 1: no value for 'answer'"),
        ({"context": "plain text"}, "'context' is neither"),
        ({"context": {"title": ["a"], "sentences": []}}, "'context' is neither"),
        ({"context": [["a", [1]]]}, "must be text"),
        ({"supporting_facts": [["a", "b"]]}, "'supporting_facts' is neither"),
    ],
)
def test_a_malformed_hotpotqa_record_is_named(tmp_path, change, message):
    with pytest.raises(SetupError, match=message):
        HotpotQA({"path": write(tmp_path / "a.json", [ORIGINAL[0] | change])}).load()


@pytest.mark.skipif(not SAMPLE.exists(), reason="the HotpotQA sample is not beside the checkout")
def test_real_hotpotqa_records():
    benchmark = HotpotQA({"path": SAMPLE})
    assert [len(split) for split in splits(benchmark)] == [40, 30, 30]
    for row in json.loads(SAMPLE.read_bytes()):
        task = benchmark.task(row["_id"])
        assert task.question.endswith(row["question"].strip())
        assert all(title in task.question for title, _ in row["context"])
        assert benchmark.judge(Trajectory(task=task, output=row["answer"])).score == 1


def test_searchqa_follows_an_id_split_and_reads_materialised_folders(tmp_path):
    ids = write_id_split(tmp_path / "ids")
    listed = SearchQA({"path": write(tmp_path / "all.jsonl", CLUES), "id_split": ids})
    assert_follows_id_split(listed)
    assert listed.task("k1").question == "[DOC] [TLE] T [PAR] S\n\nQuestion: Clue 1"

    def materialised(n):
        return {"id" if key == "key" else key: value for key, value in CLUES[n].items()}

    folder = write_id_split(tmp_path / "full", materialised)
    assert splits(SearchQA({"path": folder})) == splits(listed)


def test_an_id_split_must_be_complete_and_disjoint(tmp_path):
    config = {"path": write(tmp_path / "a.json", CLUES[:7]), "id_split": write_id_split(tmp_path)}
    with pytest.raises(SetupError, match=r"lacks 1 of the ids .* such as k7"):
        SearchQA(config).load()
    write(tmp_path / "test" / "items.json", [{"id": "k0"}])
    with pytest.raises(SetupError, match="k0 is also in train"):
        SearchQA(config).load()


def test_the_hub_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(SetupError, match=r"germline\[datasets\].*benchmark.path"):
        HotpotQA().load()


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        yield pytest.importorskip("datasets")


def test_hotpotqa_through_the_datasets_library(datasets, tmp_path):
    (tmp_path / "distractor").mkdir()
    shard = tmp_path / "distractor" / "validation-00000-of-00001.parquet"
    datasets.Dataset.from_list(HUB).to_parquet(shard)
    files = [{"split": "validation", "path": "distractor/validation-*"}]
    card = {"configs": [{"config_name": "distractor", "data_files": files}]}
    (tmp_path / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    expected = splits(HotpotQA({"path": write(tmp_path / "a.json", ORIGINAL)}))
    assert splits(HotpotQA({"dataset": str(tmp_path)})) == expected
    assert splits(HotpotQA({"path": shard})) == expected
    with pytest.raises(SetupError, match="cannot load the test split"):
        HotpotQA({"dataset": str(tmp_path), "source_splits": ["test"]}).load()


def test_searchqa_through_the_datasets_library(datasets, tmp_path):
    data = tmp_path / "hub" / "data"
    data.mkdir(parents=True)
    for name, rows in {"train": CLUES[:5], "validation": CLUES[5:]}.items():
        datasets.Dataset.from_list(rows).to_parquet(data / f"{name}-00000-of-00001.parquet")
    config = {"dataset": str(data.parent)}
    assert {task.task_id for (task,) in splits(SearchQA(config))} == {"k5", "k6", "k7"}
    assert_follows_id_split(SearchQA(config | {"id_split": write_id_split(tmp_path / "ids")}))


def test_a_damaged_parquet_file_is_named(datasets, tmp_path):
    (tmp_path / "a.parquet").write_text("question,answer\n")
    with pytest.raises(SetupError, match="not valid Parquet"):
        FileBenchmark({"path": tmp_path / "a.parquet"}).load()
