from textwrap import dedent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.peers.settings import peer_settings
from germline.evolve.errors import SetupError

EVALUATOR = "def evaluate(path): ...\n"
OPENEVOLVE = {"evaluator.py": EVALUATOR, "initial_program.py": ""}
SHINKA = {"evaluate.py": "", "initial.py": ""}
CONFIG = """
    max_iterations: 30
    checkpoint_interval: 5
    random_seed: 7
    diff_based_evolution: false
    llm:
      api_base: https://elsewhere.invalid/v1
      api_key: not-a-real-key
      models: [{name: their-model}]
      temperature: 0.3
      top_p: null
    prompt: {system_message: Sort faster., num_top_programs: 1, include_artifacts: false}
    database:
      {population_size: 50, num_islands: 3, migration_interval: 10,
       feature_dimensions: [size], feature_bins: 4}
    evaluator: {timeout: 60, cascade_thresholds: [1.3], parallel_evaluations: 2}
"""
LAUNCHER = '''
    import textwrap
    raise SystemExit("this script must never run")
    TARGET: float = 2.5
    shared = dict(parent_selection_strategy="power_law", parent_selection_lambda=10)

    def main():
        db = DatabaseConfig(num_islands=3, num_top_k_inspirations=2, **shared)
        job = launch.LocalJobConfig(time="01:02:03", extra_cmd_args={"offset": -1})
        evo = EvolutionConfig(
            task_sys_msg=MESSAGE,
            patch_types=["full", "diff"],
            patch_type_probs=[0.25, 0.75],
            llm_models=["their-model"],
            llm_kwargs=dict(temperatures=[0, 1], max_tokens=99),
            num_generations=int(input()),
            init_program_path="initial.py",
        )
        ShinkaEvolveRunner(evo_config=evo, max_evaluation_jobs=4).run()

    MESSAGE = textwrap.dedent(f"""
        Beat {TARGET}.
    """).strip()
    MESSAGE += " Be quick."
'''


def read(folder, files, config_file=None):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return peer_settings(folder, config_file)


def test_openevolve_config_carries_over_without_its_endpoint(tmp_path):
    stages = EVALUATOR + "def evaluate_stage1(path): ...\ndef evaluate_stage2(path): ...\n"
    peer = read(tmp_path, OPENEVOLVE | {"config.yaml": CONFIG, "evaluator.py": stages})
    assert peer.source == tmp_path / "config.yaml"
    assert peer.settings == {
        "description": "Sort faster.",
        "start": str(tmp_path / "initial_program.py"),
        "seed": 7,
        "workers": 2,
        "concurrency": 2,
        "budget": {"generations": 30},
        "evaluator": {
            "script": str(tmp_path / "evaluator.py"),
            "format": "openevolve",
            "options": {"cascade_thresholds": [1.3], "feature_dimensions": ["size"]},
            "timeout": 120,
        },
        "model_defaults": {"temperature": 0.3},
        "algorithm": {
            "islands": 3,
            "island_size": 17,
            "migration_interval": 30,
            "features": ["size"],
            "feature_bins": 4,
            "feedback": False,
            "inspirations": 3,
            "operators": {"rewrite": 1, "merge": 0.25},
        },
    }
    assert peer.unused == ["checkpoint_interval", "llm.api_base", "llm.api_key", "llm.models"]


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    clean = read(tmp_path, OPENEVOLVE | {"config.yaml": CONFIG})
    saved = {"config.yaml": dedent(CONFIG), "evaluator.py": EVALUATOR}
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in saved.items()}
    assert read(tmp_path, saved) == clean


@pytest.mark.parametrize(
    ("names", "start", "source"),
    [
        ("initial_program.rs initial_program.rs.bak", "initial_program.rs", None),
        ("init_program.py config.yml", "init_program.py", "config.yml"),
        ("initial_prompt_dataset.yaml initial_prompt.txt", "initial_prompt.txt", None),
        ("initial.py config_2.yaml config_1_b.yaml config_1.yaml", "initial.py", "config_1.yaml"),
        ("config_a.yaml config.yaml", None, "config.yaml"),
    ],
)
def test_openevolve_file_names(tmp_path, names, start, source):
    peer = read(tmp_path, {"evaluator.py": EVALUATOR} | dict.fromkeys(names.split(), ""))
    assert peer.settings.get("start") == (start and str(tmp_path / start))
    assert peer.source == (source and tmp_path / source)


def test_another_config_can_be_chosen(tmp_path):
    files = OPENEVOLVE | {"config.yaml": "random_seed: 1", "late.yaml": "random_seed: 2"}
    assert read(tmp_path, files, tmp_path / "late.yaml").settings["seed"] == 2


@pytest.mark.parametrize(
    "files",
    [
        {},
        SHINKA,
        SHINKA | {"evaluator.py": EVALUATOR, "config.yaml": "db: {host: x}", "data.yaml": "[: "},
        {"evaluate.py": EVALUATOR, "initial.py": ""},
        {"evaluate.py": EVALUATOR, "config.yaml": "size: 3"},
        {"evaluator.py": EVALUATOR + "flag('--results_dir')", "initial_program.py": ""},
        {"evaluator.py": EVALUATOR, "components.yaml": "code: [src/**]"},
    ],
)
def test_other_folders_have_no_peer_settings(tmp_path, files):
    assert read(tmp_path, files) is None


def test_a_launch_script_is_read_and_never_run(tmp_path):
    peer = read(tmp_path, SHINKA | {"run_evo.py": LAUNCHER})
    assert peer.source == tmp_path / "run_evo.py"
    assert peer.settings == {
        "description": "Beat 2.5. Be quick.",
        "start": str(tmp_path / "initial.py"),
        "workers": 4,
        "evaluator": {"timeout": 3723, "args": {"offset": "-1"}},
        "model_defaults": {"max_tokens": 99},
        "algorithm": {
            "islands": 3,
            "selection": "power_law",
            "inspirations": 3,
            "operators": {"rewrite": 0.25, "diff": 0.75, "merge": 0.25},
        },
    }
    assert sorted(peer.unused) == [
        "db_config.parent_selection_lambda",
        "evo_config.llm_kwargs.temperatures",
        "evo_config.llm_models",
        "evo_config.num_generations",
    ]


def test_a_launch_script_completes_the_yaml_that_it_names(tmp_path):
    launcher = """
        config = load(arguments.get("path", "small.yaml"))
        config["evo_config"]["task_sys_msg"] = "Pack circles." + details()
        ShinkaEvolveRunner(max_proposal_jobs=config.get("max_proposal_jobs"))
    """
    small = "max_proposal_jobs: 5\nevo_config: {num_generations: 9, max_api_costs: 2}"
    files = {"run_evo.py": launcher, "large.yaml": "evo_config: {}", "small.yaml": small}
    peer = read(tmp_path, SHINKA | files)
    assert peer.settings == {
        "description": "Pack circles. ...",
        "concurrency": 5,
        "budget": {"generations": 9, "dollars": 2},
    }
    assert (peer.source.name, peer.unused) == ("small.yaml", ["evo_config.task_sys_msg"])


def test_shinka_yaml_with_short_section_names(tmp_path):
    text = "evo: {task_sys_msg: Go., init_program_path: gone.py}\njob: {time: 1:00:00}"
    peer = read(tmp_path, SHINKA | {"shinka.yaml": text})
    assert peer.settings == {"description": "Go.", "evaluator": {"timeout": 3600}}
    assert peer.unused == ["evo_config.init_program_path"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (OPENEVOLVE | {"config.yaml": "max_iterations: many"}, "config.yaml: max_iterations: "),
        (OPENEVOLVE | {"config.yaml": "llm: fast"}, "llm.temperature: expected a mapping"),
        ({"run_evo.py": "LocalJobConfig(time='soon')"}, "job_config.time: expected hours"),
        ({"run_evo.py": "EvolutionConfig(patch_types=['mix'])"}, "patch_types"),
        ({"run_evo.py": "def ("}, "cannot read the settings in .*run_evo.py"),
    ],
)
def test_a_bad_value_is_named_by_the_peers_key(tmp_path, files, message):
    with pytest.raises(SetupError, match=message):
        read(tmp_path, files)


NAMES = """
    evo_config db_config job_config time patch_types patch_type_probs llm_kwargs temperatures
    extra_cmd_args init_program_path task_sys_msg database population_size num_islands feature_bins
    evaluator timeout
"""
KEYS = st.sampled_from([1, *NAMES.split()])
VALUES = st.recursive(
    st.none() | st.integers(-1, 2) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES, max_size=3) | VALUES, max_size=3))
def test_any_config_is_translated_or_refused(tmp_path_factory, config):
    text = yaml.safe_dump(config, sort_keys=False)
    launcher = f"EvolutionConfig(**{config.get('evo_config')!r}); LocalJobConfig(**{config!r})"
    for files in (OPENEVOLVE | {"config.yaml": text}, {"a.yaml": text, "run_evo.py": launcher}):
        try:
            peer = read(tmp_path_factory.mktemp("task"), files)
        except SetupError:
            continue
        assert all(isinstance(key, str) for key in peer.unused)
        assert yaml.safe_dump(peer.settings)
