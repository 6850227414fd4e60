import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.benchmarks import graders
from germline.evolve.results import Task

CHOICES = ["Oslo", "Rome", "A big city"]


def score(grader, reply, expected):
    task = Task(task_id="t", ground_truth=[expected], metadata={"choices": CHOICES})
    return getattr(graders, grader)(reply, task)


@pytest.mark.parametrize(
    ("grader", "expected", "right", "wrong"),
    [
        ("exact", "New York", ['Hm.\n**"new  york."**', "<answer>New York</answer>\nok"], ["York"]),
        ("exact", "-5", ["-5", "\u22125."], ["5"]),
        ("exact", "3.14", ["3.14"], ["314"]),
        ("exact", "C++", ["`c++`"], ["C"]),
        ("exact", "A", ["a"], ["", "the"]),
        ("exact", "Zürich", ["Zu\u0308rich"], ["Zurich"]),
        ("exact", "one\ntwo", ["Here:\none\n\ntwo\n"], ["two"]),
        ("f1", "the red fox", ["Red\nfox!"], ["dog", ""]),
        ("contains", "cat", ["A Cat, I think.\nBye"], ["category", "cat <answer>dog</answer>"]),
        ("contains", "5", ["It is 5.", "(5)"], ["15", "5.5", "0.5", "-5", "5,000"]),
        ("contains", "北京", ["答案是北京。", "是北京2号"], ["南京"]),
        ("number", "1234.5", ["1 + 2, so $1,234.50.", "1.2345e3"], ["1234", "-1234.5", "none"]),
        ("number", "-5", ["x = -5", "\u22125", "-$5"], ["10-5", "5"]),
        ("number", "0.5", ["1/2", ".5", "<answer>0.5</answer> in 3 steps"], ["1/0", "So...5"]),
        ("number", "1/3", ["2/6"], ["0.33"]),
        ("number", "10000000000000001", ["10000000000000001"], ["10000000000000000", "9" * 10**6]),
        ("choice", "B", ["b", "(B)", "**B.** Rome", "The answer is B.", "rome"], ["A", "Because"]),
        ("choice", "B", ["Answer: B because", "Option A fails, so the answer is B"], ["A or B"]),
        ("choice", "A", ["A) Oslo", "Hm.\nA"], ["A big city", "A guess", "Answer: A or B", ""]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_right_and_wrong_replies(grader, expected, right, wrong):
    assert [score(grader, reply, expected) for reply in right] == [1] * len(right)
    assert [score(grader, reply, expected) for reply in wrong] == [0] * len(wrong)


def test_f1_gives_partial_credit():
    assert score("f1", "red dog", "red fox") == 0.5


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.text() | st.text("019,./e-$ (A)*"), st.text(min_size=1).filter(str.strip))
def test_any_reply_gets_a_score(reply, expected):
    for grader in ("exact", "f1", "contains", "number", "choice"):
        assert 0 <= score(grader, reply, expected) <= 1
    assert score("exact", expected, expected) == score("contains", expected, expected) == 1
