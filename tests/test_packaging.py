"""The project as a user installs it, outside the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.runs import git

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")


def uv(*arguments):
    subprocess.run(["uv", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(tmp_path, source):
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    if source == "wheel":
        uv("build", "--wheel", copy)
        (package,) = copy.glob("dist/*.whl")
        names = zipfile.ZipFile(package).namelist()
        assert {name.split("/")[0].split("-")[0] for name in names} == {"germline"}
        sources = [
            path.relative_to(copy)
            for folder in ("store", "evolve", "adapters", "benchmarks")
            for path in (copy / folder).rglob("*")
            if path.is_file()
        ]
        assert {f"germline/{path}" for path in sources} <= set(names)
    else:
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
            git(copy, *command)
        package = f"git+file://{copy}"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, package)
    shutil.rmtree(copy)
    command = [venv / "bin/germline", "run", "circle-packing", "--generations", "30"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (result,) = tmp_path.glob("results/*/result.json")
    summary = json.loads(result.read_text())
    assert summary["best_score"] > summary["start_score"]
