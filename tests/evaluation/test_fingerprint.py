import shutil

import pytest

from germline.adapters.evaluation import fingerprint as module
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.pool import LocalPool
from germline.adapters.sandbox.config import SandboxConfig
from germline.store import Store
from support.evaluating import write


@pytest.fixture
def task(tmp_path):
    files = {"evaluate.py": "import helper", "helper.py": "a = 1", "initial.py": "x = 1"}
    write(tmp_path / "task", files | {"data/cases.csv": "1,2", "germline.yaml": "seed: 1"})
    return tmp_path / "task"


def fingerprint(task, start="initial.py", **config):
    config = {"script": task / "evaluate.py", "args": {"data": str(task / "data")}, **config}
    return LocalPool(
        EvaluatorConfig(**config),
        SandboxConfig(),
        task_dir=task,
        workers=1,
        run_dir=task / "run",
        start_paths=[task / start],
    ).fingerprint


@pytest.mark.parametrize("name", ["evaluate.py", "helper.py", "data/cases.csv", "lib/new.c"])
def test_the_evaluators_files_count(task, name):
    before = fingerprint(task)
    write(task, {name: "3,4"})
    assert fingerprint(task) != before


@pytest.mark.parametrize(
    "config", [{"version": 2}, {"args": {"n": 1}}, {"format": "openevolve"}, {"options": {"a": 1}}]
)
def test_settings_that_decide_outcomes_count(task, config):
    assert fingerprint(task, **config) != fingerprint(task)


def test_nothing_else_counts(task, tmp_path):
    before = fingerprint(task)
    Store.init(task / "runs/other").close()
    names = """initial.py germline.yaml config.yaml README.md .env .git/HEAD __pycache__/a.pyc
        run/gen_1/main.py runs/other/gen_1/main.py env/pyvenv.cfg env/lib/a.py nohup.out
        results/metrics.json results/correct.json shinka_run/programs.sqlite shinka_run/a.py"""
    write(task, dict.fromkeys(names.split(), "changed"))
    assert fingerprint(task, timeout=5, start="initial.py", devices=[0]) == before
    assert fingerprint(shutil.copytree(task, tmp_path / "moved")) == before


def test_a_configuration_file_counts_if_the_evaluator_names_it(task):
    write(task, {"helper.py": "open('config.yaml')", "config.yaml": "n: 1"})
    before = fingerprint(task)
    write(task, {"config.yaml": "n: 2"})
    assert fingerprint(task) != before


def test_the_evaluator_counts_even_inside_the_starting_program(task):
    before = fingerprint(task, start=".")
    write(task, {"initial.py": "x = 2"})
    assert fingerprint(task, start=".") == before
    write(task, {"helper.py": "a = 2"})
    assert fingerprint(task, start=".") != before


def test_big_data_counts_by_size_and_is_not_read(task):
    with (task / "data/big.bin").open("wb") as file:
        file.truncate(module.DATA_BYTES * 1000)  # Sparse. Reading it would take minutes.
        before = fingerprint(task)
        file.truncate(module.DATA_BYTES * 1001)
        assert fingerprint(task) != before
        file.truncate(0)


def test_links_are_followed_once(task, tmp_path):
    write(tmp_path, {"shared/tool.py": "1"})
    (task / "shared").symlink_to(tmp_path / "shared")
    (task / "data/loop").symlink_to(task)
    (task / "dangling").symlink_to("nowhere")
    (task / "self").symlink_to("self")
    before = fingerprint(task)
    write(tmp_path, {"shared/tool.py": "2"})
    assert fingerprint(task) != before
