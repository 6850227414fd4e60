from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.algorithms.replies import text_in
from germline.evolve.errors import Refused

NESTED = "Answer like this:\n```\n17h30\n```\nAnd be brief."
MUSING = "The attempts were too long, and none gave the answer on its own line.\n" * 3


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("<instruction>Be brief.</instruction>\n```\nAn example\n```", "Be brief."),
        ("<instruction>Hi</instruction>\nIt is between <instruction> and </instruction>.", "Hi"),
        ("```\nBe brief.\n```", "Be brief."),
        ("<think>Hm.\n```\nNo\n```</think>```markdown\r\nBe\r\nbrief.\r\n```", "Be\nbrief."),
        (f"{MUSING}Here is the new instruction:\n\n```text\nBe brief.\n```\nEnjoy!", "Be brief."),
        (f"{MUSING}prompts/system.md\n```markdown\nBe brief.\n```", "Be brief."),
        ("A draft:\n```\nBe\n```\n\n**Final prompt**\n```\nBe brief.\n```", "Be brief."),
        (f"```\n{NESTED}\n```", NESTED),
        (f"The instruction:\n````\n{NESTED}\n````", NESTED),
    ],
)
def test_the_text_is_in_the_last_tags_or_else_the_last_fence(reply, text):
    assert text_in(reply, "instruction") == text


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Be brief.",
        "I will put it between `<instruction>` and `</instruction>`.",
        "```\n```",
        "```\nBe bri",
        "```\nA draft\n```\n<instruction>Be bri",
        "<instruction> </instruction>\n```\nAn example\n```",
        "The new instruction:\n```python\nprint(1)\n```",
        NESTED,
        f"{MUSING}An example of a reply to this prompt:\n```\n17h30\n```",
        "```\nEither this\n```\n\nor\n\n```\nthat one, which is longer still\n```",
    ],
)
def test_a_fence_that_could_be_something_else_is_not_taken(reply):
    with pytest.raises(Refused):
        text_in(reply, "instruction")


PIECES = ["```", "```md", "~~~", "<notes>", "</notes>", "<CODE>", "</CODE>", "notes:", "a", " "]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_reply_gives_text_or_a_refusal(lines):
    with suppress(Refused):
        assert text_in("\n".join(lines), "notes").strip()
