import pytest

from germline.store import Store


@pytest.fixture
def store(tmp_path):
    with Store.init(tmp_path / "run") as store:
        yield store


@pytest.fixture
def root(store):
    files = {
        "prompts/system.md": b"Be kind.\n",
        "skills/search/SKILL.md": b"Search.\n",
        "src/tool.py": b"one\ntwo\nthree\nfour\nfive\n",
        "src/old.py": b"old\n",
    }
    rules = {"prompt": ["prompts/*.md"], "skill": ["skills/**"], "code": ["src/**"]}
    return store.create(files, rules)
