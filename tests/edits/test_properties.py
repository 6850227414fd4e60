"""What holds for any reply and any file."""

import ast
import contextlib
import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.edits import (
    EditError,
    apply_reply,
    fence,
    parse_json,
    sketch,
    tune,
)

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)
HEAD, FOOT = b"fixed\r\n# EVOLVE-BLOCK-START\r\n", b"# EVOLVE-BLOCK-END\nend"


def texts(pieces, separator="", size=12):
    return st.lists(st.sampled_from(pieces), max_size=size).map(separator.join)


LINES = ["a", "  b", "", "fixed", "end", "# EVOLVE-BLOCK-START", "# EVOLVE-BLOCK-END"]
SYNTAX = ["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "```", "```python", "<CODE>", "</CODE>"]
SYNTAX += ["<NAME>", "</NAME>", "</think>", "main.py", "DELETE main.py", "</DIFF>", "<DIFF>"]
few = texts(LINES, "\n", 3)
parts = st.one_of(
    st.builds("<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE".format, few, few),
    st.builds("```\n{}\n```".format, texts(LINES, "\n", 6)),
    texts(LINES + SYNTAX, "\n", 6),
)


@quick
@given(st.lists(parts, max_size=3).map("\n".join))
def test_no_reply_touches_fixed_text(reply):
    before = HEAD + b"a\n  b\n" + FOOT
    with contextlib.suppress(EditError):
        after = apply_reply(reply, {"main.py": before}, may_create=bool).changes["main.py"]
        assert after != before and after.startswith(HEAD) and after.endswith(FOOT)
        assert after.count(b"EVOLVE-BLOCK") == 2


@quick
@given(texts(["a", "", " b ", "````", "~~~", "b.py", "# b.py", "DELETE a", *SYNTAX[1:]], "\n"))
def test_a_shown_file_reads_back(text):
    text += "\nlast\n"
    edit = apply_reply(fence("a.md", text), {"a.md": b"old\n"}, may_create=bool)
    assert edit.changes == {"a.md": text.encode()}


values = st.recursive(
    st.none() | st.integers() | texts(['"', "\\", "}", "[", "```", "\n", "é"], size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("a{"), inner),
    max_leaves=5,
)


@quick
@given(values, st.sampled_from(["{}", "So [1]: {} Done.", "```json\n{}\n```"]))
def test_json_reads_back(value, wrapping):
    assert parse_json(wrapping.format(json.dumps({"k": value}, indent=1))) == {"k": value}


def meaning(source):
    try:
        return ast.dump(ast.parse(source))
    except SyntaxError:
        return None


PROGRAM = (
    "if a not in b:\n    x = f'{a} #' + \"b\" * -1.5e-3 ** c.d\n    y = [1,\n 2]\nz = '''\n'''\n"
)


@quick
@given(
    st.integers(0, len(PROGRAM)),
    st.sampled_from([" ", "\n", "\t", "# c", "# c\n", ""]),
    st.booleans(),
)
def test_equal_sketches_have_equal_syntax_trees(at, extra, drop):
    other = PROGRAM[:at] + extra + PROGRAM[at + drop :]
    if sketch("a.py", other.encode()) == sketch("a.py", PROGRAM.encode()):
        assert meaning(other) == meaning(PROGRAM)


@quick
@given(st.integers())
def test_tuned_programs_parse_and_differ(seed):
    child = tune({"a.py": PROGRAM.encode()}, random.Random(seed), 1.0).changes["a.py"]
    assert meaning(child) not in (None, meaning(PROGRAM))
    assert sketch("a.py", child) != sketch("a.py", PROGRAM.encode())
