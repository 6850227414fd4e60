import re
import tomllib
from collections import Counter
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name

from germline.benchmarks.puzzles import Puzzles
from germline.evolve.results import Trajectory


def solve(question):
    """Answer from the question's text alone, by the documented conventions."""
    numbers = [int(each) for each in re.findall(r"\d+", question)]
    if asked := re.search(r"Who owns the (\w+)", question):
        return re.search(rf"(\w+) (\w+) owns the {asked[1]}\.", question).expand(r"\2, \1")
    if opened := re.search(r"opened on (.*?)\.", question):
        return datetime.strptime(opened[1], "%B %d, %Y").strftime("%d.%m.%Y")
    if "closes" in question:
        return f"{numbers[0] + 12}h{numbers[1]:02}"
    if "costs" in question:
        return f"USD {sum(numbers):.2f}"
    if "packed" in question:
        return " + ".join(sorted(re.findall(r" a (\w+)", question)))
    return "true" if numbers[0] > numbers[1] else "false"


def test_every_puzzle_is_distinct_and_solved_by_the_conventions():
    puzzles = Puzzles({"limit": 10_000}).load()
    tasks = puzzles.train + puzzles.dev + puzzles.test
    assert len({task.question for task in tasks}) == 1200
    assert set(Counter(task.metadata["kind"] for task in tasks).values()) == {200}
    for task in tasks:
        assert puzzles.judge(Trajectory(task=task, output=solve(task.question))).score == 1
        assert task.ground_truth not in task.question


def test_a_right_answer_in_another_style_fails_and_the_feedback_shows_the_style():
    puzzles = Puzzles().load()
    task = next(task for task in puzzles.train if task.ground_truth == "true")
    judged = puzzles.judge(Trajectory(task=task, output="Yes"))
    assert (judged.score, judged.feedback) == (0, "Expected answer: true")
    assert Puzzles({"seed": 1}).load().fingerprint == puzzles.fingerprint


def test_each_benchmark_is_registered_under_its_own_name():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    registered = project["entry-points"]["germline.benchmarks"]
    for name in ("file", "hotpotqa", "puzzles", "searchqa"):
        assert resolve_name(registered[name]).name == name
