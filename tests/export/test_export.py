"""`germline export`, from real runs into real repositories."""

import csv
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters import scripting
from germline.adapters.cli.export import main as export
from germline.adapters.export.table import as_cell
from germline.evolve.errors import SetupError
from germline.store import File, Store, StoreError
from support.runs import germline, make_task
from support.stock_git import assert_sound, files_in, git, run_git, write_files

PROJECT = {
    "components.yaml": b"code: [src/**]\n",
    "README.md": b"No rule selects this.\n",
    "src/sums.py": b"from old import total\n",
    "src/old.py": b"def total(n):\n    return sum(range(n))\n",
    "src/legacy.txt": b"caf\xe9\r\n",
    "test_sums.py": b"""\
import sys, unittest
sys.path.insert(0, "src")
from sums import total

class Sums(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(5), 10)
        self.assertTrue(open("README.md").read())
""",
}
EVALUATOR = """\
import argparse, json, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("--program_path", type=pathlib.Path)
parser.add_argument("--results_dir", type=pathlib.Path)
args = parser.parse_args()
score = 1 + (args.program_path / "src/fast.py").exists()
(args.results_dir / "metrics.json").write_text(json.dumps({"combined_score": score}))
(args.results_dir / "correct.json").write_text('{"correct": true}')
(args.results_dir / "picture.png").write_bytes(bytes(range(256)) * 100)
"""
CHANGES = {
    "src/sums.py": b"from fast import total\n",
    "src/fast.py": b"def total(n):\n    return n * (n - 1) // 2\n",
    "src/old.py": None,
    "src/legacy.txt": b"th\xe9\r\n",
    'src/a "b".bin': b"\0\1",
}
EXPECTED = {path: content for path, content in (PROJECT | CHANGES).items() if content is not None}
HOOKS = ("reference-transaction", "pre-commit", "post-commit", "post-checkout", "post-index-change")


def commit_all(folder, message="Work"):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def state(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A project, and a run that started from it and keeps no gen_N folder."""
    top = tmp_path_factory.mktemp("export")
    commit_all(write_files(top / "project", PROJECT))
    task = write_files(top / "task", {"evaluate.py": EVALUATOR.encode()})
    settings = {"start": top / "project", "results_dir": top / "run", "keep_generations": 0}
    with scripting.AskTell(task, **settings) as search:
        start = search.ask()
        search.tell(start, CHANGES, '=HYPERLINK("x");+1')
        search.tell(start, {"src/note.txt": "é"}, "Café")
    return top


@pytest.fixture
def project(world, tmp_path):
    return shutil.copytree(world / "project", tmp_path / "project")


def test_an_exported_branch_passes_the_projects_own_tests(world, tmp_path):
    project, run = world / "project", world / "run"
    base = git(project, "rev-parse", "HEAD")
    commit_all(write_files(project, {"src/old.py": b"later = True\n"}))
    git(project, "config", "user.name", "Owner")
    git(project, "config", "user.email", "owner@example.com")
    git(write_files(project, {"staged": b"1", "README.md": b"Unsaved"}), "add", "staged")
    for hook in (project / ".git/hooks" / name for name in HOOKS):
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\ntouch {project}/hook-ran\n")
        hook.chmod(0o755)
    before, run_before = state(project), state(run)

    assert "Made the branch faster" in germline("export", run, "--branch", "faster").stderr

    after = state(project)
    assert {path: after[path] for path in before} == before and state(run) == run_before
    new = {str(path.relative_to(project)) for path in after.keys() - before.keys()}
    assert {path for path in new if not path.startswith(".git/objects/")} == {
        ".git/refs/heads/faster",
        ".git/logs/refs/heads/faster",
    }
    described = git(project, "log", "-1", "--format=%P %an %B", "faster")
    assert described == f"{base} Owner Take the score from 1 to 2"
    assert_sound(project)
    git(tmp_path, "clone", "-q", "-b", "faster", project, "clone")
    assert files_in(tmp_path / "clone") == EXPECTED and not (tmp_path / "clone/.germline").exists()
    tests = subprocess.run(
        [sys.executable, "-m", "unittest"], cwd=tmp_path / "clone", capture_output=True, text=True
    )
    assert tests.returncode == 0 and "Ran 1 test" in tests.stderr


def test_a_patch_gives_the_same_files(world, tmp_path):
    folder = write_files(tmp_path / "plain", PROJECT)
    command = [sys.executable, "-m", "germline.adapters.cli", "export", world / "run"]
    patch = subprocess.run([*command, "--patch", "-"], capture_output=True, check=True).stdout
    git(folder, "apply", feed=patch)
    assert files_in(folder) == EXPECTED


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("main", "already has a branch main"),
        ("main/idea", "cannot hold both"),
        *((name, "not a valid branch name") for name in ("a b", "-x", "HEAD", "", "../x", "@{-1}")),
    ],
)
def test_a_branch_is_never_overwritten_and_a_refusal_writes_nothing(
    world, project, name, complaint
):
    before = state(project.parent)
    with pytest.raises(StoreError, match=complaint):
        export(world / "run", branch=name, repo=project, files=project.parent / "out", force=True)
    assert state(project.parent) == before


def test_a_branch_goes_to_a_bare_clone_or_through_a_linked_worktree(world, project, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", project, "bare.git")
    git(project, "worktree", "add", "-q", tmp_path / "linked")
    for repo, home in ((tmp_path / "bare.git",) * 2, (tmp_path / "linked", project)):
        export(world / "run", branch="idea/one", repo=repo, message="Mine")
        assert git(home, "show", "-s", "--format=%s", "idea/one") == "Mine"
        assert git(home, "show", "idea/one:src/sums.py") == "from fast import total"


def test_a_repository_without_the_start_is_refused(world, tmp_path):
    other = write_files(tmp_path / "other", PROJECT)
    with pytest.raises(SetupError, match="not in a git repository"):
        export(world / "run", branch="x", repo=other)
    commit_all(other, "Another history")
    with pytest.raises(SetupError, match="does not hold the run's start"):
        export(world / "run", branch="x", repo=other)
    with pytest.raises(SetupError, match="not in a git repository of yours"):
        export(world / "run", branch="x", repo=world / "run")
    with pytest.raises(SetupError, match="same as the start"):
        export(world / "run", "0", patch=tmp_path / "none.patch")


def test_files_overwrite_nothing_unasked(world, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    export(world / "run")
    assert files_in("run-gen_1") == {p: c for p, c in EXPECTED.items() if p.startswith("src/")}
    assert [each.name for each in (tmp_path / "run-gen_1").iterdir()] == ["src"]
    mine = write_files(tmp_path / "mine", PROJECT)
    for option in ({"files": mine}, {"patch": mine / "README.md"}, {"csv": mine / "README.md"}):
        with pytest.raises(SetupError, match="--force"):
            export(world / "run", **option)
    assert files_in(mine) == PROJECT
    export(world / "run", files=mine, force=True)
    assert files_in(mine) == EXPECTED | {"src/old.py": PROJECT["src/old.py"]}
    assert "still there: src/old.py" in capsys.readouterr().err

    precious = write_files(tmp_path / "precious", {"src/fast.py/notes": b"mine"})
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/src").symlink_to(mine / "src")
    for folder in (precious, tmp_path / "linked", world / "run/.git/x", mine / "README.md/x"):
        with pytest.raises(SetupError, match=r"folder|store"):
            export(world / "run", files=folder, force=True)


def test_one_form_never_overwrites_another(world, tmp_path):
    with pytest.raises(SetupError, match="a destination each"):
        export(world / "run", files=tmp_path / "out", patch=tmp_path / "out")
    with pytest.raises(FileExistsError):
        export(world / "run", files=tmp_path, csv=tmp_path / "src/fast.py", force=True)
    assert (tmp_path / "src/fast.py").read_bytes() == CHANGES["src/fast.py"]


def test_pruned_folders_come_back_with_their_results(world, tmp_path):
    assert not [*(world / "run").glob("gen_*")]
    git(tmp_path, "clone", "-q", "--mirror", world / "run", "mirror")
    export(tmp_path / "mirror", folders=tmp_path / "all")
    assert sorted(each.name for each in (tmp_path / "all").iterdir()) == ["gen_0", "gen_1", "gen_2"]
    files = files_in(tmp_path / "all/gen_1")
    assert files["results/metrics.json"] == b'{"combined_score": 2}'
    assert files["results/picture.png"] == bytes(range(256)) * 100
    assert {path for path in files if path.startswith("src")} == CHANGES.keys() - {"src/old.py"}
    with pytest.raises(SetupError, match="gen_2 exists"):
        export(world / "run", "2", folders=tmp_path / "all")
    export(world / "run", "2", folders=tmp_path / "one")
    assert [each.name for each in (tmp_path / "one").iterdir()] == ["gen_2"]


def test_the_table_keeps_text_as_text(world, tmp_path):
    export(world / "run", csv=tmp_path / "all.csv")
    with open(tmp_path / "all.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(row["score"], row["parents"], row["subject"]) for row in csv.DictReader(file)]
    assert rows[1:] == [("2.0", "gen_0", "'=HYPERLINK(\"x\");'+1"), ("1.0", "gen_0", "Café")]
    assert as_cell(-1.5) == -1.5


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('=+-@;\t\r\n "a\uff1d'))
def test_no_part_of_a_cell_starts_a_formula(text):
    parts = [part for line in as_cell(text).splitlines() for part in line.split(";")]
    assert not any(part.lstrip(' \t"').startswith((*"=+-@", "\uff1d")) for part in parts)


def test_a_single_file_gets_its_name_and_its_commit_back(tmp_path):
    repository = tmp_path / "repository"
    task = make_task(repository / "tasks/weights")
    original = (task / "initial.py").rename(task / "solver.py").read_bytes()
    with scripting.AskTell(task, start=task / "solver.py", results_dir=tmp_path / "a") as search:
        search.tell(search.ask(), {"main.py": original.replace(b"0.0", b"1.0", 1)})
    git(repository, "init", "-q", "-b", "main")
    with pytest.raises(SetupError, match="commit them as they were"):
        export(tmp_path / "a", branch="better")
    base = commit_all(repository)
    commit_all(write_files(task, {"solver.py": b"# rewritten\n"}))

    settings = {"start": task / "solver.py", "results_dir": tmp_path / "b"}
    best = original.replace(b"0.0", b"1.0", 2)
    with scripting.AskTell(task, continues=str(tmp_path / "a"), **settings) as search:
        search.tell(search.ask(), {"main.py": best})
    git(tmp_path, "clone", "-q", repository, "moved")
    shutil.rmtree(repository)
    moved = tmp_path / "moved"
    export(tmp_path / "b", branch="better", repo=moved, patch=tmp_path / "p", files=tmp_path / "f")
    assert git(moved, "rev-parse", "better^") == base
    assert git(moved, "diff", "--name-only", base, "better") == "tasks/weights/solver.py"
    assert run_git(moved, "show", "better:tasks/weights/solver.py").stdout == best
    assert files_in(tmp_path / "f") == {"solver.py": best}
    git(moved, "checkout", "-q", base)
    git(moved, "apply", tmp_path / "p")
    assert git(moved, "diff", "better") == ""


def test_a_bare_store_exports_modes_and_links(tmp_path):
    with Store.init(tmp_path / "run") as store:
        start = store.create({"go": b"1\n", "link": File(b"go", is_link=True)}, {"all": ["**"]})
        store.best = start.edit({"go": File(b"1\n", executable=True)})
    export(tmp_path / "run", files=tmp_path / "out", patch=tmp_path / "p", csv=tmp_path / "c")
    assert (tmp_path / "out/link").is_symlink() and (tmp_path / "out/go").stat().st_mode & 0o100
    assert b"new mode 100755" in (tmp_path / "p").read_bytes()


BULKY = """\
(args.results_dir / "big.bin").write_bytes(b"x" * (11 << 20))
for n in range(1100 * (weights["w0"] == 1)):
    (args.results_dir / f"frame-{n}").write_text(str(n))
"""


def test_results_that_git_lacks_come_from_the_disk_or_are_named(tmp_path, capsys):
    run = tmp_path / "run"
    with scripting.AskTell(make_task(tmp_path / "task", after=BULKY), results_dir=run) as search:
        start = search.ask()
        search.tell(start, {"main.py": start.files["main.py"].replace("0.0", "1.0", 1)})
    export(run, folders=tmp_path / "all")
    assert "neither" not in capsys.readouterr().err
    for name in ("gen_0/results", "gen_1/results"):
        assert files_in(tmp_path / "all" / name) == files_in(run / name)
    assert (tmp_path / "all/gen_0/results/big.bin").stat().st_size == 11 << 20
    assert len([*(tmp_path / "all/gen_1/results").glob("frame-*")]) == 1100

    git(tmp_path, "clone", "-q", "--mirror", run, "mirror")
    for rev in "01":
        export(tmp_path / "mirror", rev, folders=tmp_path / "some")
        complaint = capsys.readouterr().err
        assert "neither git nor the disk" in complaint and f"gen_{rev}/results/" in complaint


@pytest.mark.parametrize("force", [False, True])
def test_folders_aimed_at_the_run_put_back_only_the_missing_ones(world, tmp_path, force):
    run = shutil.copytree(world / "run", tmp_path / "run")
    write_files(run, {"gen_2/results/metrics.json": b"The only copy"})
    before = state(run)
    (tmp_path / "alias").symlink_to(run)
    export(run, folders=tmp_path / "alias", force=force)
    after = state(run)
    assert {path: after[path] for path in before} == before
    assert {path.relative_to(run).parts[0] for path in after.keys() - before} == {"gen_0", "gen_1"}
    assert (run / "gen_1/results/metrics.json").read_text() == '{"combined_score": 2}'
