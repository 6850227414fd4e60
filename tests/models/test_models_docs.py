import re
import sys
from pathlib import Path

import yaml

from germline.adapters.models.config import ModelConfig

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text()
JOB = """
import os, urllib.request as http
body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
http.urlopen(http.Request(url, body, {"x-api-key": os.environ["OPENAI_API_KEY"]}))
"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_settings_are_valid_and_all_listed():
    (example,) = examples("yaml")
    assert len([ModelConfig.model_validate(each) for each in yaml.safe_load(example)]) == 4
    assert [name for name in ModelConfig.model_fields if f"`{name}`" not in PAGE] == []


async def test_the_examples_run(serve):
    defined = {}
    exec("\n".join(examples("python")), defined)
    model, server = serve("Hi")
    assert await defined["greet"](server.url) == "Hi"
    messages, usage = await defined["run_job"](model, [sys.executable, "-c", JOB])
    assert ([each["content"] for each in messages], usage.calls) == (["Hello", "Hi"], 1)
