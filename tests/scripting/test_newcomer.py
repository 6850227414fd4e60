"""The command line, as someone meets it for the first time."""

import subprocess

from germline.adapters.cli import terminal
from germline.store import Store
from support.runs import germline, make_task


def test_a_refused_pairing_leaves_no_results_folder(tmp_path):
    task = make_task(tmp_path / "task")
    refusal = germline("run", task, "--algorithm", "gepa", cwd=tmp_path, ok=False)
    assert "needs a model" in refusal.stderr
    assert not [*tmp_path.glob("results/task-*")]


def test_a_run_that_failed_once_driven_keeps_its_folder(tmp_path):
    task = make_task(tmp_path / "task")
    (task / "evaluate.py").write_text("import absent\n")
    assert "absent" in germline("run", task, "--generations", 1, cwd=tmp_path, ok=False).stderr
    assert [*tmp_path.glob("results/task-*/evolution_run.log")]


def test_a_folder_of_runs_is_answered_with_the_run(tmp_path):
    Store.init(tmp_path / "results/one").close()
    assert "The latest is results/one" in germline("view", "results", cwd=tmp_path, ok=False).stderr


def test_suggested_commands_start_as_this_one_was_started(monkeypatch):
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    assert terminal.program() == "uv run germline"
    monkeypatch.delenv("UV_RUN_RECURSION_DEPTH")
    assert terminal.program() == "germline"


def test_bash_completes_an_option(tmp_path):
    germline("--install-completion", "--shell", "bash", env={"HOME": str(tmp_path)})
    press_tab = (
        "COMP_WORDS=(germline ablate --tol); COMP_CWORD=2; COMP_LINE=${COMP_WORDS[*]}; "
        "COMP_POINT=${#COMP_LINE}; $(complete -p germline | grep -oP -- '-F \\K\\S+'); "
        "echo $COMPREPLY"
    )
    script = f". {tmp_path}/.bashrc; {press_tab}"
    shell = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert shell.stdout.split() == ["--tolerance"]
