"""Whole files in fences, and the markers that limit them."""

import pytest

from germline.evolve.edits import (
    REPLY_FORMATS,
    EditError,
    apply_reply,
    check_regions,
    fence,
    regions,
)

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
HEAD, FOOT = "import math\n# Fixed.\n", "print(a)\n"
ONE = f"{HEAD}{START}a = 1\n{END}{FOOT}"
TWO = f"{ONE}{START}b = 1\n{END}"


def rewritten(content, reply, path="main.py"):
    edit = apply_reply(reply, {path: content.encode()}, may_create=lambda path: True)
    assert list(edit.changes) == [path]
    return edit.changes[path].decode()


def fenced(text):
    return f"```python\n{text}```\n"


NEW = "value = 2\nprint(value)\n"


@pytest.mark.parametrize(
    "reply",
    [
        fenced(NEW),
        fence("main.py", NEW),
        f"~~~\n{NEW}~~~",
        f"<CODE>\n{fenced(NEW)}</CODE>",
        f"<CODE>```python\n{NEW}```</CODE>",
        f"<CODE>\n{NEW}</CODE>",
        f"In `main.py`, this is slow:\n{fenced('value = 1')[:-4]}\n```\nInstead:\n{fenced(NEW)}",
        f"{fenced(NEW)}Run it:\n```bash\npython main.py --with --many --long --options\n```",
        f"{fenced(NEW)}It prints:\n```\n2\n```",
        fenced(NEW.replace("2", "3")) + "Or better:\n" + fenced(NEW),
        "1. Use this:\n   ```python\n   value = 2\n   print(value)\n   ```",
    ],
)
def test_the_file_is_told_from_what_surrounds_it(reply):
    assert rewritten("value = 1\n", reply) == NEW


def test_line_ends_and_bom_survive():
    assert rewritten("\ufeffa\r\nb\nc\r\nd", fenced("A\nb\nC\nd\n")) == "\ufeffA\r\nb\nC\r\nd"


@pytest.mark.parametrize("ticks", ["```", "````"])
@pytest.mark.parametrize("inner", ["```sh\nls\n```", "```\nls\n```", "```\na\n```\n\n```\nb\n```"])
@pytest.mark.parametrize("after", ["", "\nDone.", "\n\nUse it so:\n```sh\nrun\n```"])
def test_nested_fences(ticks, inner, after):
    text = f"# Skill\n{inner}\nEnd.\n"
    assert (
        rewritten("old\n", f"skill.md\n{ticks}markdown\n{text}{ticks}{after}", "skill.md") == text
    )


def test_prose_files_in_a_row():
    files = {"a.md": b"a\n", "b.md": b"b\n"}
    edit = apply_reply("a.md\n```\nA\n```\nb.md\n```\nB\n```", files, may_create=bool)
    assert edit.changes == {"a.md": b"A\n", "b.md": b"B\n"}


def test_a_heading_covers_the_fences_below_it():
    files = {"a.py": b"value = 1\n", "b.py": b"b = 1\n"}
    reply = "## a.py\nb.py calls this:\n" + fenced("value = 1\n") + "Better:\n" + fenced(NEW)
    assert apply_reply(reply, files, may_create=bool).changes == {"a.py": NEW.encode()}


def test_an_example_in_unfenced_prose_is_not_the_file():
    with pytest.raises(EditError, match="holds no edit"):
        rewritten("old\n", "# Skill\n```sh\nls\n```\n", "skill.md")


def test_adding_files():
    reply = "pkg/__init__.py\n```\n```\nCreate `pkg/util.py`:\n" + fenced("u = 1\n")
    edit = apply_reply(
        reply + "And update the caller:\n" + fenced(NEW),
        {"main.py": b"value = 1\n"},
        may_create=bool,
    )
    assert edit.changes == {
        "pkg/__init__.py": b"",
        "pkg/util.py": b"u = 1\n",
        "main.py": NEW.encode(),
    }


@pytest.mark.parametrize(
    "text",
    [
        "a = 2\n",
        f"{START}a = 2\n{END}",
        f"{HEAD}{START}a = 2\n{END}",
        f"import math\n\n{START}a = 2\n{END}print( a )  # Show it.\n",
        f"import math\n{START}a = 2\n{END}# ... rest unchanged\n",
    ],
)
def test_fixed_text_may_be_repeated_or_left_out(text):
    assert rewritten(ONE, fenced(text)) == ONE.replace("a = 1", "a = 2")


def test_regions_are_positional():
    reply = fenced(f"{START}a = 2\nc = 3\n{END}{START}{END}")
    assert rewritten(TWO, reply) == TWO.replace("a = 1", "a = 2\nc = 3").replace("b = 1\n", "")


@pytest.mark.parametrize(
    ("content", "reply", "reason"),
    [
        (ONE, fenced(ONE), "changes nothing"),
        (ONE, fenced(ONE)[:-10], "cut off"),
        (ONE, fenced(ONE.replace("= 1", "= 2").replace("math", "os")), "outside.*import os"),
        (ONE, fenced(f"{HEAD}a = 2\n{FOOT}"), "drops its"),
        (ONE, fenced(ONE.replace("-END", "-FIN")), "damages the markers"),
        (ONE, fenced("    a = 2\n"), "not indented like"),
        (ONE, fenced(TWO), "has 1 pair.*has 2"),
        (TWO, fenced("a = 2\n"), "has 2 pair.*has 0"),
        ("a = 1\n", fenced(ONE), "adds or removes"),
        ("a = 1\n", fenced(""), "is empty"),
        ("a = 1\n", "main.py\n```diff\n-a = 1\n+a = 2\n```", "unified diff"),
        ("a = 1\n", "```bash\nls\n```", "holds no edit"),
        ("a = 1\nb = 2\nc = 3\n", "This is the slow part:\n" + fenced("b = 2\n"), "only quotes"),
        ("def f():\n    return 1\n", fenced("    return 2\n"), "fragment"),
    ],
)
def test_refusals(content, reply, reason):
    with pytest.raises(EditError, match=reason):
        rewritten(content, reply)


@pytest.mark.parametrize(
    "line",
    [
        "# ...",
        "# ... rest unchanged",
        "... rest unchanged",
        "    // ... existing code ...",
        "# (rest of the code remains the same)",
        "/* Rest of the file unchanged */",
        "# Other functions remain unchanged",
        "# ... (helper functions omitted for brevity)",
        "[... remaining sections ...]",
        "    ...  # same as before",
        "<!-- rest unchanged -->",
    ],
)
def test_elisions_are_refused_unless_the_file_had_them(line):
    with pytest.raises(EditError, match="leaves something out"):
        rewritten("a = 1\n", fenced(f"a = 2\n{line}\n"))
    assert rewritten(f"a = 1\n{line}\n", fenced(f"a = 2\n{line}\n")) == f"a = 2\n{line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "...",
        "# The rest of the circles go on a ring",
        "# radii stay the same",
        "x = a[..., 0]",
        "...rest,",
    ],
)
def test_ordinary_lines_are_not_elisions(line):
    assert rewritten("a = 1\n", fenced(f"a = 2\n{line}\n")) == f"a = 2\n{line}\n"


@pytest.mark.parametrize(
    "style", ["# {}", "//{}", "  ! {}", "<!-- {} -->", "(* {} *)", "/* {} */", "# {}: solver"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_marker_styles(style, newline):
    lines = [style.format("EVOLVE-BLOCK-START"), "a", "b", style.format("EVOLVE-BLOCK-END")]
    assert regions("\ufeff" + newline.join(lines)) == [range(1, 3)]


def test_talk_of_markers_is_not_a_marker():
    assert regions('x = "# EVOLVE-BLOCK-START"\n# EVOLVE-BLOCK-START and EVOLVE-BLOCK-END\n') == []


@pytest.mark.parametrize(
    ("text", "line"),
    [(f"a\n{START}", 2), (f"a\nb\n{END}", 3), (START + START + END, 2), (f"a {START}b {END}", 1)],
)
def test_unbalanced_markers_name_the_line(text, line):
    with pytest.raises(EditError, match=f"^line {line}:"):
        regions(text)


def test_check_regions():
    before = TWO.encode() + b"# \xe9\n"
    check_regions("main.py", before, before.replace(b"a = 1\n", b"").replace(b"b = 1", b"b\nc"))
    check_regions("main.py", b"free", None)
    check_regions("logo.png", b"\0\xff", b"\0\xfe")
    moved = before.replace(f"{END}{FOOT}".encode(), f"{FOOT}{END}".encode())
    for after in (None, b"", moved, before + b"\n", before.replace(b"\xe9", b"\xe8")):
        with pytest.raises(EditError, match=r"main\.py"):
            check_regions("main.py", before, after)


def test_fence_outgrows_its_content():
    assert fence("a/b.md", "````\nx") == "a/b.md\n`````markdown\n````\nx\n`````"


@pytest.mark.parametrize("text", REPLY_FORMATS.values(), ids=REPLY_FORMATS)
def test_instructions_are_not_an_edit(text):
    assert "```" not in text
    with pytest.raises(EditError, match="holds no edit"):
        rewritten("a = 1\n", text)
