"""The commands in docs/git.md and docs/results.md, against a real run and a local remote."""

import re
import shlex
import subprocess
from pathlib import Path

from support.runs import COMMAND, candidates, environment, result
from support.stock_git import ENVIRONMENT, assert_sound, git

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_cookbook_runs(tmp_path):
    def shell(script):
        script = f'germline() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}'
        identity = {name: value for name, value in ENVIRONMENT.items() if name.startswith("GIT_")}
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment(**identity),
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    run, copy = tmp_path / "run", tmp_path / "copy"
    _, log, diff, bisect, inbox, _, resumed, read = map(shell, blocks("git.md"))
    assert "population/island-0/0" in log and re.search(r"gen_30  score: ", log)
    assert "+++ b/main.py" in diff and re.search(r"^gen_\d+$", diff, re.MULTILINE)
    (first,) = re.findall(r"(\w{40}) is the first bad commit", bisect)
    start, parent, child = (
        git(run, "show", f"{rev}:main.py").splitlines()[10:36]
        for rev in ("gen_0", f"{first}^", first)
    )
    assert start == parent != child
    assert "idea: became gen_31" in inbox
    assert candidates(copy)[:32] == candidates(run)
    assert result(copy)["generations"] == 35 and "gen_0  score: " in resumed
    assert result(copy)["evaluations"] == result(run)["evaluations"] + 4
    assert git(tmp_path / "remote.git", "rev-parse", "gen_35") == candidates(copy)[35].commit
    assert "score: " in read
    assert_sound(copy)

    # A built-in task lies in no repository of the user's, so it has no place for a branch.
    shell(re.sub(".*--branch.*\n", "", "".join(blocks("results.md"))))
    assert "+++ b/initial.py" in (tmp_path / "better.patch").read_text()
    assert (tmp_path / "generations/gen_31/results/metrics.json").is_file()
    assert [each.name for each in tmp_path.glob("run-gen_*/*")] == ["main.py"]
