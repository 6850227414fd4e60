import pytest

from germline.evolve.edits import EditError, last_block, parse_json


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<P>a</P> then <p>\n b\nc\n</p>", "b\nc"),
        ("<P>a</P><P>cut", "a"),
        ("Use <P> tags: <P>a</P></P>", "a"),
        ("<P></P>", ""),
        ("<P>cut", None),
        ("<PP>a</PP>", None),
        ("<think><P>draft</P></think> No answer.", None),
        ("<think><P>draft</P> and", None),
    ],
)
def test_last_block(reply, expected):
    assert last_block(reply, "P") == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("null", None),
        ("\ufeff 3 ", 3),
        ('Draft {"a": 1}, final {"a": {"b": "}"}}.', {"a": {"b": "}"}}),
        ('{"a": 1} as in [2], for {x}', {"a": 1}),
        ("Keep these: [1, 2].", [1, 2]),
        ('```json\n[1]\n```\n```JSON\r\n[2]\r\n```\nNot {"a": 1}.', [2]),
        ('```json\n{"a": "x\n```sh\nls\n```"}\n```', {"a": "x\n```sh\nls\n```"}),
        ('```\n{"a": 1}\n```', {"a": 1}),
        ('{"a": 1}\n{"a": [{"b": 2}, {"b"', {"a": 1}),
        ('<think>{"a": 1}</think>[]', []),
        ("Nothing to add: []", []),
        ('In [0, 1) it holds.\n{"a": 1}', {"a": 1}),
    ],
)
def test_parse_json(reply, expected):
    assert parse_json(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "No {json} here.",
        '{"a": [{"b": 2}, {"b"',
        '{"a": {"b": 2},}',
        "{'a': [1]}",
        '{a: {"b": 1}}',
        '{"a": NaN}',
        '{"a": 1e999}',
        pytest.param("[" * 100_000, id="deep"),
        pytest.param("[" * 200 + "]" * 200, id="nested"),
    ],
)
def test_broken_json_yields_no_part_of_itself(reply):
    with pytest.raises(EditError, match="JSON"):
        parse_json(reply)
