"""The built-in task with no model, and what its folder tells."""

import json
import re

import pytest
import yaml

from support.runs import candidates, germline, git, result

GENERATIONS = 400
pytestmark = pytest.mark.xdist_group("first-run")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    output = germline(
        "run", "circle-packing", "--generations", GENERATIONS, "--workers", 1, cwd=folder
    )
    (run,) = (folder / "results").glob("circle-packing-*")
    return run, output


@pytest.fixture
def run(finished):
    return finished[0]


def test_search_alone_gains_three_tenths(run):
    summary = result(run)
    assert summary["best_score"] >= 1.3 * summary["start_score"]
    assert (summary["state"], summary["generations"]) == ("finished", GENERATIONS)
    assert summary["best_score"] == max(each.score or 0 for each in candidates(run))


def test_it_says_what_it_does_and_what_to_try(finished):
    run, output = finished
    assert "only tune and merge" in output.stderr
    assert re.search(rf"gen \d+/{GENERATIONS} \| best [\d.]+", output.stderr)
    commands = re.findall(r"git -C \S+ (.*)", output.stdout)
    assert "blame best -- main.py" in commands
    assert all(git(run, *command.split()) for command in commands)


def test_git_tells_the_story(run):
    assert f"score: {result(run)['best_score']}" in git(run, "log", "-1")
    assert "Merge gen_" in git(run, "log", "--branches", "--merges", "--oneline")
    assert "EVOLVE-BLOCK-START" in git(run, "show", "gen_7:main.py")
    assert len(git(run, "tag").split()) == GENERATIONS + 1
    assert "population/island-1/0" in git(run, "branch")
    git(run, "fsck", "--strict")


def test_the_folder_is_current(run):
    assert (run / "best/main.py").read_text() == git(run, "show", "best:main.py")
    metrics = json.loads((run / "best/results/metrics.json").read_text())
    assert metrics["combined_score"] == result(run)["best_score"]
    assert (run / "best/results/packing.svg").is_file()
    kept = sorted(int(folder.name[4:]) for folder in run.glob("gen_*"))
    assert kept == list(range(GENERATIONS - 199, GENERATIONS + 1))
    assert (run / f"gen_{GENERATIONS}/results/correct.json").is_file()
    config = yaml.safe_load((run / "experiment_config.yaml").read_text())
    assert (config["budget"]["generations"], config["algorithm"]["islands"]) == (GENERATIONS, 2)
    assert f"gen_{GENERATIONS} " in (run / "evolution_run.log").read_text()


def test_candidates_agree_with_git(run):
    rows = [json.loads(line) for line in germline("candidates", run, "--json").stdout.splitlines()]
    assert [row["generation"] for row in rows] == list(range(GENERATIONS + 1))
    assert len({row["snapshot"] for row in rows}) == len(rows)
    history = [line.split() for line in git(run, "log", "--tags", "--format=%H %T %P").splitlines()]
    expected = [
        [r["commit"], r["snapshot"], *(rows[p]["commit"] for p in r["parents"])] for r in rows
    ]
    assert sorted(history) == sorted(expected)
    assert {row["operator"] for row in rows} == {"start", "tune", "merge"}
    assert all((row["score"] is None) == (row["status"] != "ok") for row in rows)
    assert len(germline("candidates", run).stdout.splitlines()) == len(rows) + 1


def test_status_and_show(run):
    assert json.loads(germline("status", run, "--json").stdout) == result(run)
    assert f"(gen_{result(run)['best_generation']})" in germline("status", run).stdout
    shown = germline("show", run, "gen_1").stdout
    assert "Operator" in shown and "+++ b/main.py" in shown and "metrics.json" in shown
    assert "gen_9999" in germline("show", run, "gen_9999", ok=False).stderr
