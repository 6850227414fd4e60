"""Candidates of many files, git repositories as the start, the inbox and --from."""

import json

import pytest

from support.model_server import ModelServer, in_turn
from support.runs import (
    candidates,
    diff,
    germline,
    git,
    make_task,
    result,
    start,
    wait_for,
    with_model,
)

SEQUENTIAL = ["--concurrency", 1, "--workers", 1, "--set", "algorithm.operators={diff: 1}"]
FILES = {
    "components.yaml": "code: [main.py, helper.py, old.py, lib/*]\n"
    "docs: [SPEC.md]\nkey: [key.txt]\n",
    "germline.yaml": "scope: {code: rw, docs: r}\n",
    "main.py": "import helper\n\nVALUE = helper.VALUE\n",
    "helper.py": "VALUE = 1\n",
    "old.py": "UNUSED = True\n",
    "SPEC.md": "Make VALUE large.\n",
    "key.txt": "hidden-answer\n",
    "evaluate.py": """\
import argparse, importlib.util, json, pathlib, runpy

parser = argparse.ArgumentParser()
parser.add_argument("--program_path", type=pathlib.Path)
parser.add_argument("--results_dir", type=pathlib.Path)
args = parser.parse_args()
assert (args.program_path.parent / "key.txt").is_file()
value = runpy.run_path(str(args.program_path))["VALUE"]
metrics = {"combined_score": value + (0 if importlib.util.find_spec("old") else 100)}
(args.results_dir / "metrics.json").write_text(json.dumps(metrics))
(args.results_dir / "correct.json").write_text('{"correct": true}')
""",
}
EDIT = (
    diff("VALUE = 1", "from lib.big import VALUE", "helper.py")
    + "lib/big.py\n```python\nVALUE = 50\n```\nDELETE old.py\n"
)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    for name, text in FILES.items():
        (tmp_path / "project" / name).write_text(text)
    return tmp_path / "project"


def test_one_edit_changes_adds_and_deletes_within_scope(project, tmp_path):
    run = tmp_path / "run"
    trespasses = [diff("Make VALUE large.", "No.", "SPEC.md"), "key.txt\n```\nmine\n```\n"]
    with ModelServer(in_turn(*trespasses, EDIT)) as server:
        germline(
            "run",
            project,
            "--results-dir",
            run,
            "--generations",
            1,
            *with_model(server),
            *SEQUENTIAL,
        )
    assert [row.score for row in candidates(run)] == [1, 150]
    assert git(run, "diff", "--name-status", "gen_0", "best").split() == [
        "M",
        "helper.py",
        "A",
        "lib/big.py",
        "D",
        "old.py",
    ]
    assert server.count == 3
    assert all("Make VALUE large." in each.prompt for each in server.requests)
    assert not any("hidden-answer" in each.prompt for each in server.requests)
    assert not (run / "best/old.py").exists() and (run / "best/lib/big.py").is_file()
    assert {path.name for path in (run / "gen_1").iterdir()} == {"helper.py", "lib", "results"}

    # The deleted file still lies beside the evaluator, and is still no part of it.
    germline("run", "--from", run, "--results-dir", tmp_path / "next", "--generations", 0)
    continued = result(tmp_path / "next")
    assert (continued["start_score"], continued["evaluations"]) == (150, 0)


def test_the_evaluator_is_never_editable(project, tmp_path):
    (project / "components.yaml").write_text("code: ['*.py']\ndocs: [SPEC.md]\n")
    output = germline("run", project, "--results-dir", tmp_path / "run", ok=False)
    assert "takes in the evaluator, evaluate.py" in output.stderr


@pytest.mark.parametrize("start_as", ["fork", "fresh"])
def test_a_package_on_the_import_path_is_the_candidates(tmp_path, start_as):
    """As with an editable install. The package's other module is selected by no rule."""
    package, task = tmp_path / "repository/src/tool", make_task(tmp_path / "task")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from tool.hot import VALUE\n")
    (package / "hot.py").write_text("from tool.cold import ONE\n\nVALUE = ONE\n")
    (package / "cold.py").write_text("ONE = 1\n")
    evaluator = FILES["evaluate.py"].splitlines()
    evaluator[6:9] = ["import tool", 'metrics = {"combined_score": tool.VALUE}']
    (task / "evaluate.py").write_text("\n".join(evaluator))
    settings = {
        "start": "../repository",
        "components": {"code": ["src/tool/__init__.py", "src/tool/hot.py", "src/tool/new.py"]},
        "evaluator": {"start": start_as},
    }
    (task / "germline.yaml").write_text(json.dumps(settings))
    edit = diff("VALUE = ONE", "from tool.new import VALUE", "src/tool/hot.py")
    with ModelServer(in_turn(f"{edit}src/tool/new.py\n```python\nVALUE = 2\n```\n")) as server:
        arguments = ["--results-dir", tmp_path / "run", "--generations", 1, *with_model(server)]
        germline("run", task, *arguments, *SEQUENTIAL, env={"PYTHONPATH": str(package.parent)})
    assert [row.score for row in candidates(tmp_path / "run")] == [1, 2]


def test_any_command_scores_any_language(tmp_path):
    task = tmp_path / "task"
    (task / "initial").mkdir(parents=True)
    (task / "initial/value.sh").write_text("echo 2.5\n")
    (task / "score.sh").write_text(
        'echo "{\\"combined_score\\": $(sh value.sh)}" > "$1/metrics.json"\n'
        'echo \'{"correct": true}\' > "$1/correct.json"\n'
    )
    (task / "germline.yaml").write_text(
        "evaluator:\n  command: sh {task_dir}/score.sh {results_dir}\n"
    )
    germline("run", task, "--results-dir", tmp_path / "run", "--generations", 15)
    assert result(tmp_path / "run")["best_score"] > result(tmp_path / "run")["start_score"] == 2.5


def test_a_repository_is_the_start_and_stays_untouched(project):
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First commit")
    (project / "helper.py").write_text("VALUE = 9\n")

    def state():
        return git(project, "for-each-ref"), git(project, "status", "--porcelain")

    before = state()
    with ModelServer(in_turn(EDIT)) as server:
        arguments = ["--generations", 1, *with_model(server), *SEQUENTIAL]
        assert "uncommitted" in germline("run", ".", *arguments, cwd=project).stderr
    (run,) = project.glob("results/project-*")
    assert state() == before
    assert [row.score for row in candidates(run)] == [1, 150]
    assert git(run, "log", "--format=%s").splitlines()[-1] == "First commit"


def submit(run, clone, branch, old, new):
    if not clone.exists():
        git(run.parent, "clone", "-q", run, clone)
    git(clone, "checkout", "-q", "--detach", "gen_0")
    (clone / "main.py").write_text((clone / "main.py").read_text().replace(old, new))
    git(clone, "commit", "-qam", f"Try {branch}")
    git(clone, "push", "-q", "origin", f"HEAD:refs/heads/inbox/{branch}")


def test_the_inbox_of_a_stopped_run(tmp_path):
    run, clone = tmp_path / "run", tmp_path / "clone"
    germline("run", make_task(tmp_path / "task"), "--results-dir", run, "--generations", 3)
    submit(run, clone, "ones", "0.0", "1.0")
    submit(run, clone, "cheat", "FIXED = 7", "FIXED = 8")
    assert "outside the editable" in germline("resume", run).stderr
    assert (result(run)["best_score"], result(run)["best_generation"]) == (0, 4)
    assert "Tester" in git(run, "blame", "best", "--", "main.py")
    status = germline("resume", run).stdout
    assert "ones: became gen_4" in status and "cheat: refused" in status
    assert result(run)["generations"] == 4


def test_the_inbox_of_a_live_run(tmp_path):
    run, task = tmp_path / "run", make_task(tmp_path / "task")
    limits = ["--generations", 10**6, "--workers", 1, "--set", "budget.target_score=0"]
    with start("run", task, "--results-dir", run, *limits) as driver:
        try:
            wait_for(lambda: (run / "result.json").exists() and result(run)["generations"] > 2)
            submit(run, tmp_path / "clone", "ones", "0.0", "1.0")
            assert driver.wait(120) == 0
        finally:
            driver.kill()
    assert candidates(run)[result(run)["best_generation"]].operator == "inbox"


def test_continuing_from_another_run_keeps_lineage_and_outcomes(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    germline("run", make_task(tmp_path / "task"), "--results-dir", first, "--generations", 12)
    origin = candidates(first)[7]
    germline("run", "--from", f"{first}:gen_7", "--results-dir", second, "--generations", 3)
    root = candidates(second)[0]
    assert (root.snapshot, root.score) == (origin.snapshot, origin.score)
    assert result(second)["evaluations"] <= 3
    assert origin.commit in git(second, "rev-list", "gen_0")
    assert git(second, "tag").split() == ["gen_0", "gen_1", "gen_2", "gen_3"]
    assert json.loads(germline("status", first, "--json").stdout)["generations"] == 12
