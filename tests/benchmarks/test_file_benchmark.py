import csv
import json
import re
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.benchmarks import records
from germline.benchmarks.file import FileBenchmark
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory

DOCS = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text()
ONLY_TRAIN = {"dev": 0, "test": 0}
ROWS = [{"question": "Café, or tea?", "answer": "tea"}, {"question": "Two\nlines", "answer": "2"}]
LINES = "\n".join(map(json.dumps, ROWS))
TABLE = 'question,answer\n"Café, or tea?",tea\n"Two\nlines",2\n'
quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def load(folder, name, content, **config):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return FileBenchmark({"path": folder / name, "splits": ONLY_TRAIN} | config).load()


def tasks(benchmark):
    return {task.question: task.ground_truth for task in benchmark.train}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff") + "\n{}\n"),
        ("a.json", LINES),
        ("a.jsonl", ROWS),
        ("a.JSON", {"version": 1, "data": ROWS}),
        (
            "a.json",
            [{"Prompt": "Café, or tea?", "Gold": ["tea"]}, {"prompt": "Two\nlines", "gold": 2.0}],
        ),
        ("a.csv", TABLE),
        ("a.csv", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("a.csv", TABLE.replace("\n", "\r")),
        ("a.csv", TABLE + "Total,2\n,\n"),
        ("a.csv", TABLE.replace("tea\n", "tea\nSubtotal,\n") + 'Grand Total:,"$1,200.50"'),
        ("a.csv", f"My questions, 2nd draft, final\n\n{TABLE},\n\nquestion,answer\n"),
        ("a.csv", 'sep=;\nQUESTION ; Ground Truth;;\nCafé, or tea?; tea ;;\n"Two\nlines";2;;'),
        ("a.tsv", '\tquestion\tanswer\n0\tCafé, or tea?\ttea\n1\t"Two\nlines"\t2\n'),
    ],
)
def test_a_file_gives_the_same_tasks_however_it_was_saved(tmp_path, name, content):
    benchmark = load(tmp_path, name, content)
    assert tasks(benchmark) == {"Café, or tea?": ("tea",), "Two\nlines": ("2",)}
    clean = load(tmp_path, "clean.json", ROWS[::-1], description="The same tasks")
    assert (benchmark.train, benchmark.fingerprint) == (clean.train, clean.fingerprint)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "", "must end in .jsonl"),
        ("a.csv", "", "holds no rows"),
        ("a.csv", TABLE.encode("cp1252"), "not UTF-8"),
        ("a.csv", TABLE.encode("utf-16"), "not UTF-8"),
        ("a.csv", TABLE + "Red, or blue?,red", "line 5 has more cells"),
        ("a.csv", TABLE + '"Open,x\nNext,y', "line 5 has a misplaced quote"),
        ("a.csv", TABLE + "Why?,", "line 5: no value for 'answer'"),
        ("a.csv", "question,answer,answer\nq,a,b", "'answer' appears twice"),
        ("a.csv", "question,answer,Answer\nq,a,b", "name the same column"),
        ("a.csv", "Title\nTicket;Team\nq;a", "no question column among 'Ticket', 'Team'"),
        ("a.csv", "question,prompt,answer\nq,p,a", "could each be the question"),
        (
            "a.csv",
            "id,question,answer\n1,q,a\n1,r,b",
            "line 3: the id '1' is also that of .*line 2",
        ),
        ("a.csv", "question,answer,split\nq,a,holdout", "'holdout' is not train, dev or test"),
        ("a.csv", "question,answer,split\nq,a,train\nq,a,test", "test task is also in train"),
        ("a.csv", "question,answers\nq,['a' 'b']", "as a JSON list"),
        ("a.jsonl", LINES + "\n{oops}", "line 3 is not valid JSON"),
        ("a.jsonl", LINES + "\n[1]", "line 3: expected an object"),
        ("a.json", '[{"question": "q",}]', "not valid JSON: trailing comma"),
        ("a.json", '[{"question": "q", "answer": NaN}]', "no value for 'answer'"),
        ("a.json", "[" * 5000, "not valid JSON: recursion limit"),
        ("a.json", {"train": ROWS, "test": ROWS}, "one list of records"),
        ("a.json", [{"question": "q", "answer": {"text": "a"}}], "must be text or a number"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, name, content)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"path": "absent.csv"}, "does not exist"),
        ({"columns": {"answer": "answr"}}, "did you mean 'answer'"),
        ({"grader": "exat"}, "did you mean 'exact'"),
        ({"grader": "number"}, "line 2: the answer 'tea' is not a number"),
        ({"grader": "absent.py:grade"}, "absent.py does not exist"),
        ({"tolerance": 0.1}, "applies only to `grader: number`"),
    ],
)
def test_a_bad_setting_is_refused_with_the_cause(tmp_path, config, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, "a.csv", TABLE, **config)


def test_a_task_about_the_word_total_is_no_row_of_totals(tmp_path):
    table = "question,answer\nsum,3\ntotal,gesamt"
    assert tasks(load(tmp_path, "a.csv", table)) == {"sum": ("3",), "total": ("gesamt",)}


def test_a_long_cell_is_read_and_a_file_over_the_limit_is_not(tmp_path, monkeypatch):
    assert [*tasks(load(tmp_path, "a.csv", f"question,answer\n{'q' * 200_000},a"))] == [
        "q" * 200_000
    ]
    monkeypatch.setattr(records, "MAX_BYTES", 10)
    with pytest.raises(SetupError, match="over the limit"):
        load(tmp_path, "a.csv", TABLE)


cells = st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1)


@quick
@given(st.lists(cells.map("q{}.".format), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_every_format(tmp_path_factory, questions, separator):
    folder = tmp_path_factory.getbasetemp()
    rows = [{"question": question, "answer": str(n)} for n, question in enumerate(questions)]
    with (folder / "any.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (folder / "any.jsonl").write_text(lines, "utf-8")
    for name in ("any.csv", "any.jsonl"):
        assert [record.fields for record in records.read_file(folder / name)] == rows


@quick
@given(
    st.sampled_from(["junk.csv", "junk.json", "junk.jsonl"]),
    st.lists(st.sampled_from([TABLE, LINES, "question", "choices", *'\n\0,;"[]{}: 1']), max_size=8),
)
def test_any_content_gives_tasks_or_a_clear_error(tmp_path_factory, name, pieces):
    try:
        assert load(tmp_path_factory.getbasetemp(), name, "".join(pieces)).train
    except SetupError as error:
        assert name in str(error)


def test_the_agent_sees_the_context_but_no_other_column(tmp_path):
    row = {"instruction": "Add.", "input": "1 2", "output": "3", "text": "Add. 1 2 makes 3"}
    assert tasks(load(tmp_path, "a.json", [row])) == {"1 2\n\nAdd.": ("3",)}
    columns = {"question": "Input", "answer": "instruction"}
    assert tasks(load(tmp_path, "a.json", [row], columns=columns)) == {"1 2": ("Add.",)}
    assert tasks(load(tmp_path, "a.json", [row], columns={"context": None})) == {"Add.": ("3",)}


def test_a_split_column_is_followed(tmp_path):
    table = "id,question,answer,split\n1,p,a,Train\n2,q,a,validation\n3,r,a,TEST"
    benchmark = load(tmp_path, "a.csv", table, splits={})
    assert [t.task_id for t in benchmark.train + benchmark.dev + benchmark.test] == ["1", "2", "3"]


def test_a_repeated_row_counts_once_however_it_is_spelt(tmp_path):
    table = (
        'question,answer\nCafé bill?,1234.5\nCafe\u0301\xa0bill?,"1,234.50"\nCafé bill?,1.2345E+03'
    )
    assert [*tasks(load(tmp_path, "a.csv", table, grader="number")).values()] == [("1234.5",)]


@pytest.mark.parametrize("answers", [["B", "a"], ["Rome", "oslo"], [1, 0], [2, 1]])
def test_choices_are_lettered_whichever_way_the_answers_are_given(tmp_path, answers):
    expected = {"p\n\nA. Oslo\nB. Rome": ("B",), "q\n\nA. Oslo\nB. Rome": ("A",)}
    for header, cells in [("A,B", "Oslo,Rome"), ("options", '"[""Oslo"", ""Rome""]"')]:
        table = f"question,{header},answer\np,{cells},{answers[0]}\nq,{cells},{answers[1]}"
        assert tasks(load(tmp_path, "a.csv", table)) == expected


@pytest.mark.parametrize(
    ("choices", "answer", "message"),
    [
        (["x", "y"], 1, "write them as letters"),
        (["5", "0"], 0, "write them as letters"),
        (["x", "y"], "C", "not one of the choices"),
        ("x or y", "A", "2 to 26 choices"),
    ],
)
def test_an_unclear_choice_is_refused(tmp_path, choices, answer, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, "a.json", [{"question": "q", "choices": choices, "answer": answer}])


@pytest.fixture
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("marking_scheme", None)


def test_the_documented_file_settings_and_grader_work(tmp_path, own_imports):
    def block(start):
        return re.search(f"```{start}(.*?)```", DOCS, re.DOTALL)[1]

    config = yaml.safe_load(block("yaml\n"))["benchmark"] | {"path": tmp_path / "tickets.csv"}
    config["path"].write_text(block("csv\n"))
    (tmp_path / "grade.py").write_text(block("python\n(?=# grade)"))
    exact = FileBenchmark(config).load()
    task = exact.test[0]
    assert exact.judge(Trajectory(task=task, output=task.ground_truth[0])).score == 1

    custom = FileBenchmark(config | {"grader": tmp_path / "grade.py:brief_and_right"}).load()
    task = custom.test[0]
    judged = custom.judge(Trajectory(task=task, output=task.ground_truth * 20))
    assert judged.metrics == {"score": 0, "right": 1}


def test_a_custom_grader_and_its_helper_count_in_the_fingerprint(tmp_path, own_imports):
    def benchmark(folder, helper="WEIGHT = 0.5", function="by_length"):
        (folder := tmp_path / folder).mkdir()
        (folder / "marking_scheme.py").write_text(helper)
        (folder / "g.py").write_text(
            "from marking_scheme import WEIGHT\n"
            "def by_length(reply, task): return WEIGHT * (len(reply) <= task.metadata['most'])\n"
            "def always(reply, task): return 1\n"
        )
        rows = [{"question": "Be brief", "most": 3}]
        return load(folder, "a.json", rows, grader=f"{folder}/g.py:{function}")

    first = benchmark("first")
    assert first.judge(Trajectory(task=first.train[0], output="ok")).score == 0.5
    assert benchmark("moved").fingerprint == first.fingerprint
    assert benchmark("edited", helper="WEIGHT = 1").fingerprint != first.fingerprint
    assert benchmark("other", function="always").fingerprint != first.fingerprint
    with pytest.raises(SetupError, match="has no function 'absent'"):
        benchmark("wrong", function="absent")


def test_the_grader_counts_in_the_fingerprint(tmp_path):
    configs = [{}, {"grader": "f1"}, {"grader": "number"}, {"grader": "number", "tolerance": 1}]
    table = "question,answer\nq,1"
    assert len({load(tmp_path, "a.csv", table, **config).fingerprint for config in configs}) == 4


def test_number_takes_a_tolerance_and_a_worked_answer(tmp_path):
    rows = [{"question": "q", "answer": "2 * 540 = 1080\n#### 1,080"}]
    benchmark = load(tmp_path, "a.json", rows, grader="number", tolerance=0.1)
    attempts = [Trajectory(task=benchmark.train[0], output=each) for each in ("1080.1", "1080.2")]
    assert [benchmark.judge(each).score for each in attempts] == [1, 0]


@pytest.mark.parametrize("config", [{}, {"grader": "f1", "columns": {"id": None}}])
def test_settings_that_were_written_out_load_the_same_benchmark(tmp_path, config):
    first = load(tmp_path, "a.csv", "id,question,answer\n1,q,a", **config)
    again = FileBenchmark(first.config.model_dump(mode="json")).load()
    assert (again.train, again.fingerprint) == (first.train, first.fingerprint)
