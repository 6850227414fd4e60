import re
import sys
from pathlib import Path

import pytest
import yaml

from germline.adapters import plugins
from support.rules_world import World, block, rules_in

PAGE = (Path(__file__).parents[2] / "docs/algorithms.md").read_text()


async def test_the_example_improves_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "climber.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    climber = plugins.load("algorithm", "climber:Climber", tmp_path)
    world = World(tmp_path, climber, lambda prompt: block(" ".join(rules_in(prompt))))
    assert (await world.evolve(max_steps=1)).summary.best_score == 5 / 6
    assert (await world.evolve(max_steps=2)).summary.best_score == 1
    assert len(world.prompts) == 2


@pytest.mark.parametrize("name", ["ace", "ahe", "evoprompt", "gepa", "opro", "skillopt"])
def test_every_parameter_is_listed_with_its_default(name):
    section = PAGE.partition(f"\n## {name}\n")[2].partition("\n\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (?:`(.*?)`)?", section, re.MULTILINE)
    defaults = plugins.load("algorithm", name).Parameters().model_dump()
    defaults.pop("max_evidence_chars", None)
    assert {key: yaml.safe_load(value) for key, value in rows} == defaults
