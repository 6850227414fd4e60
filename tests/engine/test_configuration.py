"""From files, flags and --set to one configuration."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters import documents
from germline.adapters.tasks import Overrides, configure, saved_settings, task_settings
from germline.evolve.errors import SetupError
from support.runs import germline, make_task

TEXT = "# Hi\n\ndescription: Grüße\nbudget:\n  dollars: 1e-1\nevaluator:\n  timeout: 5\nsandbox:\n"


def configured(tmp_path, content, values=None, **flags):
    (tmp_path / "germline.yaml").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return configure(task_settings(tmp_path), Overrides(values or {}, **flags))


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"---\n{TEXT}\n\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    config = configured(tmp_path, content)
    assert (config.description, config.budget.dollars) == ("Grüße", 0.1)
    assert config == configured(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("budgte: {}", "did you mean 'budget'"),
        ("Budget: {}", "did you mean 'budget'"),
        ("sandbox: {netwrok: true}", "sandbox: unknown key 'netwrok'; did you mean 'network'"),
        ("workers: 0", "workers: Input should be greater than or equal to 1"),
        ("budget: {dollars: .nan}", "budget.dollars"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' appears twice"),
        ("budget:\n\tdollars: 1", "line 2"),
        ("seed:\xa01\nworkers: 2", "no-break spaces"),
        ("description: Goal: speed", "quote any text"),
        ("seed:1", "a space after each colon"),
        ("description: é".encode("latin-1"), "not UTF-8"),
        ("a: &a [*a]", "nested more than"),
        ("a: " + "[" * 3000, "germline.yaml"),
        ("#" * 1_000_001, "over the limit"),
        ("model: {name: m, api_key: sk-secret}", "api_key_env"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(SetupError) as error:
        configured(tmp_path, content)
    assert cause in str(error.value) and "sk-secret" not in str(error.value)


def test_set_changes_one_key_and_replaces_whole_values(tmp_path):
    file = "algorithm: {islands: 3, operators: {diff: 1, tune: 1}}\nmodel: a"
    one = configured(tmp_path, file, {"algorithm.operators.tune": 5, "models.0.temperature": 0.5})
    assert one.algorithm == {"name": "islands", "islands": 3, "operators": {"diff": 1, "tune": 5}}
    assert one.models[0].temperature == 0.5
    whole = configured(tmp_path, file, {"algorithm.operators": {"merge": 1}})
    assert whole.algorithm["operators"] == {"merge": 1}
    assert configured(tmp_path, file, {"algorithm": "other"}).algorithm == {"name": "other"}


def test_paths_start_from_where_they_were_written(tmp_path):
    config = configured(tmp_path, "sandbox: {read: [data]}", {"sandbox": {"write": ["cache"]}})
    assert (config.sandbox.read, config.sandbox.write) == (
        [tmp_path / "data"],
        [Path.cwd() / "cache"],
    )


def test_base_url_holds_for_every_model(tmp_path):
    file = "models: [{name: a, base_url: 'http://localhost:1/v1', temperature: 0.3}]"
    config = configured(tmp_path, file, models=["a", "b"], base_url="http://localhost:2/v1")
    models = [config.with_model_defaults(model) for model in config.models]
    assert [(model.base_url, model.temperature) for model in models] == [
        ("http://localhost:2/v1", 0.3),
        ("http://localhost:2/v1", None),
    ]


def test_a_start_beside_the_task_moves_with_it(tmp_path):
    make_task(tmp_path / "old/task", settings={"start": "../start.py"})
    (tmp_path / "old/task/initial.py").rename(tmp_path / "old/start.py")
    arguments = ["--generations", 1, "--set", "algorithm.operators.merge=0"]
    germline("run", tmp_path / "old/task", "--results-dir", tmp_path / "run", *arguments)
    (tmp_path / "old").rename(tmp_path / "new")
    saved = saved_settings(tmp_path / "run", tmp_path / "new/task")
    assert saved["start"] == str(tmp_path / "new/start.py")


def test_a_run_always_has_a_limit(tmp_path):
    assert configured(tmp_path, "budget: {dollars: 1}").budget.generations == 1000
    assert configured(tmp_path, "").budget.generations == 1000
    assert configured(tmp_path, "model: a\nbudget: {target_score: 1}").budget.generations == 100
    assert configured(tmp_path, "model: a\nbudget: {dollars: 1}").budget.generations is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["circle-pakcing"], "did you mean 'circle-packing'"),
        (["circle-packing", "--algorithm", "ilands"], "did you mean 'islands'"),
        (["circle-packing", "--set", "algorithm.island=3"], "did you mean 'islands'"),
        (["circle-packing", "--set", "algorithm.operators={dif: 1}"], "'diff'"),
        (["circle-packing", "--set", "seed"], "KEY=VALUE"),
        (["."], "is not a task"),
    ],
)
def test_a_mistake_on_the_command_line_leaves_no_folder(tmp_path, arguments, cause):
    assert cause in germline("run", *arguments, ok=False, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_unbalanced_markers_are_named_and_can_be_fixed(tmp_path):
    task = make_task(tmp_path / "task")
    (task / "initial.py").write_text("# EVOLVE-BLOCK-START\nx = 1\n")
    arguments = ["run", task, "--results-dir", tmp_path / "run", "--generations", 1]
    assert "initial.py, line 1" in germline(*arguments, ok=False).stderr
    make_task(task)
    germline(*arguments)


scalars = (
    st.none() | st.booleans() | st.integers() | st.text(st.characters(codec="utf-8"), max_size=9)
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text("abc"), inner)
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(values)
def test_what_was_dumped_reads_back(value):
    assert documents.parse(yaml.safe_dump(value, default_style='"'), source="test") == value


@seeded
@given(st.text("ab:-[]{}&*!|>'\"#%,?1e. \n\t", max_size=30))
def test_any_text_gives_a_value_or_a_setup_error(text):
    try:
        documents.parse(text, source="the test")
    except SetupError as error:
        assert "the test" in str(error)
