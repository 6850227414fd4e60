"""SEARCH/REPLACE replies."""

from collections import UserDict

import pytest

from germline.evolve.edits import EditError, apply_reply

MARKED = b"""\
limit = 1
# EVOLVE-BLOCK-START
def solve():
    limit = 1
    if limit:
        return 2
# EVOLVE-BLOCK-END
print(solve())
"""
TWO = {"src/a.py": b"a = 1\n", "src/b.py": b"b = 1\n"}


def block(search, replace):
    lines = ["<<<<<<< SEARCH", *search.splitlines(), "=======", *replace.splitlines()]
    return "\n".join([*lines, ">>>>>>> REPLACE\n"])


def apply(reply, files):
    return apply_reply(reply, files, may_create=lambda path: path.startswith("src/"))


def edited(content, reply, path="main.py"):
    return apply(reply, {path: content}).changes[path]


ONE = block("a = 1", "a = 2")


@pytest.mark.parametrize(
    "reply",
    [
        ONE,
        ONE.replace("\n", "\r\n"),
        ONE.replace("\n", "  \n").replace("a = 2  ", "a = 2"),
        f"```\n{ONE}```",
        f"```diff\n{ONE}```\nThat should do.",
        f"<DIFF>\n{ONE}</DIFF>",
        f"<DIFF>{ONE.strip()}</DIFF>",
        f"<DIFF>\n```python\n{ONE}```\n</DIFF>",
        f"It now reads:\n```python\na = 1\n```\n{ONE}So:\n```python\na = 2\n```",
        f"The result in full:\nmain.py\n```python\na = 2\n```\n{ONE}",
        f"<think>\n{block('a = 1', 'a = 9')}```\n</think>\n{ONE}",
        f"{block('a = 1', 'a = 9')}</think>\n{ONE}",
        f"A draft:\n{block('a = 1', 'a = 9')}<DIFF>\n{ONE}</DIFF>",
        f"**math.sqrt**\n```python\nmath.sqrt(2)\n```\n{ONE}",
        f"### Using np.sum\n{ONE}",
        ONE.replace("<<<<<<<", "<<<<<<<<").replace(">>>>>>>", ">>>>>>"),
        block("\na = 1\n\n", "\na = 2\n\n"),
        block("a = 1", "a = 3") + block("a = 3", "a = 2"),
    ],
)
def test_wrappings_of_one_block(reply):
    assert edited(b"a = 1\n", reply) == b"a = 2\n"


@pytest.mark.parametrize(
    "label",
    [
        "src/a.py",
        "./src/a.py",
        "a/src/a.py",
        "src\\a.py",
        "`src/a.py`",
        "**src/a.py**",
        "**`src/a.py`**:",
        "### src/a.py",
        "### 1. `src/a.py` (modified)",
        "File: src/a.py",
        "**File:** `src/a.py`",
        "--- src/a.py ---",
        '<file path="src/a.py">',
        "Here is the updated `src/a.py`:",
        "## src/a.py\n\nThe constant was too small.\n",
    ],
)
@pytest.mark.parametrize("body", [ONE, f"```python\n{ONE}```", "```python\na = 2\n```"])
def test_path_before_the_change(label, body):
    assert apply(f"{label}\n{body}", TWO).changes == {"src/a.py": b"a = 2\n"}


@pytest.mark.parametrize(
    "opener",
    [
        "```src/a.py",
        "```python:src/a.py",
        "```python src/a.py",
        '```python title="src/a.py"',
        "```python\n# src/a.py",
        "```python\n# File: src/a.py",
    ],
)
@pytest.mark.parametrize("body", [ONE, "a = 2\n"])
def test_path_in_the_fence(opener, body):
    assert apply(f"{opener}\n{body}```", TWO).changes == {"src/a.py": b"a = 2\n"}


def test_one_reply_changes_adds_and_deletes():
    reply = f"src/a.py\n{ONE}{block('a = 2', 'a = 3')}src/c.py\n{block('', 'c = 1')}DELETE src/b.py"
    edit = apply(reply, TWO)
    assert edit.changes == {"src/a.py": b"a = 3\n", "src/c.py": b"c = 1\n", "src/b.py": None}
    assert edit.summary == "Change 3 files: src/a.py, src/c.py, src/b.py"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"x\r\na = 1\r\ny\r\n", b"x\r\na = 2\r\nb\r\ny\r\n"),
        (b"\xef\xbb\xbfa = 1\n", b"\xef\xbb\xbfa = 2\nb\n"),
        (b"x\na = 1", b"x\na = 2\nb"),
        (b"x \r\ny\na = 1\n\x0c\xe2\x80\xa8\n", b"x \r\ny\na = 2\nb\n\x0c\xe2\x80\xa8\n"),
    ],
)
def test_other_bytes_stay(before, after):
    assert edited(before, block("a = 1", "a = 2\nb")) == after


@pytest.mark.parametrize(
    ("before", "search", "replace", "after"),
    [
        ("  if a:\n      b\n", "if a:\n    b", "if a:\n    c\nd", "  if a:\n      c\n  d\n"),
        ("if a:\n  b\n", "    if a:\n      b", "    if c:\n      b", "if c:\n  b\n"),
        (
            "\tif a {\n\t\tb\n",
            "    if a {\n        b",
            "    if a {\n        c",
            "\tif a {\n\t\tc\n",
        ),
        (
            "    if a:\n        b\n",
            "if a:\n        b",
            "if c:\n        b",
            "    if c:\n        b\n",
        ),
        ("a  \nb\nc\t\n", "a\nb\nc", "a\nB\nc", "a  \nB\nc\t\n"),
        ("x = f(1) + 2  # why\n", "f(1)", "g(1)", "x = g(1) + 2  # why\n"),
        ("a\nb\nc\n", "b", "", "a\nc\n"),
        ("a\n\nb\n", "a\n\n", "a", "a\nb\n"),
        ("T\n=======\nold\n", "T\n=======\nold", "T\n=======\nnew", "T\n=======\nnew\n"),
        ("```\nold\n```\n", "```\nold", "```sh\nnew", "```sh\nnew\n```\n"),
    ],
)
def test_matching(before, search, replace, after):
    assert edited(before.encode(), block(search, replace)) == after.encode()


def test_only_matches_inside_regions_compete():
    content = MARKED.replace(b"limit = 1\n#", b"    limit = 1\n#")
    after = edited(content, block("    limit = 1", "    limit = 5"))
    assert after == content.replace(b"():\n    limit = 1", b"():\n    limit = 5")


def test_markers_may_be_context():
    end = "# EVOLVE-BLOCK-END"
    appended = MARKED.replace(end.encode(), f"x = 1\n{end}".encode())
    assert edited(MARKED, block(end, f"x = 1\n{end}")) == appended
    assert edited(MARKED, block("", "x = 1")) == appended


GOOD = block("        return 2", "        return 3")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("I would change the limit.", "holds no edit"),
        (GOOD + block("retrun 3", "return 4"), "not found.*closest is 'return 3'"),
        (block("imit = 1", "imit = 2"), "not found"),
        (block("    if limit:\n    return 2", "    if x:\n    return 2"), "not found"),
        (block("limit", "bound"), "ambiguous.*lines 4, 5"),
        (block("return 2", "return 2"), "changes nothing"),
        (GOOD + block("return 3", "return 2"), "changes nothing"),
        (GOOD + "<<<<<<< SEARCH\nlimit\n=======\nbo", "cut off"),
        (GOOD + "<<<<<<< SEA", "cut off"),
        (GOOD.replace("<<<<<<< SEARCH", "SEARCH:") + GOOD, "no '<<<<<<< SEARCH'"),
        (f"```\n{GOOD}", "cut off"),
        (f"<DIFF>\n{GOOD}", "cut off"),
        (f"<think>\n{GOOD}", "cut off"),
        (GOOD.replace("=======\n", ""), "0 '======='"),
        (GOOD.replace(">>>>>>>", "=======\n>>>>>>>"), "2 '======='"),
        (block("print(solve())", "print(9)"), "outside the editable regions.*line 8"),
        (block("# EVOLVE-BLOCK-END", "# EVOLVE-BLOCK-END\nx"), "outside the editable"),
        (block("# EVOLVE-BLOCK-END", ""), "damages the markers"),
        (block("return 2", "# EVOLVE-BLOCK-END\n# EVOLVE-BLOCK-START"), "adds or removes"),
        (block("return 2", "# ... rest unchanged"), "leaves something out"),
        (block("return 2", "return '\0'"), "not text"),
        ("DELETE main.py", "cannot be deleted"),
        (f"evaluate.py\n{GOOD}", "'evaluate.py' is not an editable file.*main.py"),
        (f"src/missing.py\n{GOOD}", "not an editable file"),
        (f"{GOOD}notes.md\n{block('', 'x')}", "not an editable file"),
        (f"src/../../x.py\n{block('', 'x')}", "not an editable file"),
        (f"src/.git/config.ini\n{block('', 'x')}", "not an editable file"),
        (f"{GOOD}DELETE main.py", "deletes and edits|cannot be deleted"),
        pytest.param(GOOD * 501, "more than 500", id="many"),
        pytest.param("x" * 2_000_001, "over the limit", id="long"),
    ],
)
def test_refusals(reply, reason):
    with pytest.raises(EditError, match=reason):
        edited(MARKED, reply)


def test_path_is_needed_only_among_several_text_files():
    with pytest.raises(EditError, match="which file"):
        apply(ONE, TWO)
    files = {"logo.png": b"\x89PNG\0", "main.py": b"a = 1\n"}
    assert apply(ONE, files).changes == {"main.py": b"a = 2\n"}
    with pytest.raises(EditError, match="not UTF-8 text"):
        apply("logo.png\n```\nx\n```", files)


def test_only_the_named_file_is_read():
    read = set()

    class Lazy(UserDict):
        def __getitem__(self, path):
            read.add(path)
            return self.data[path]

    apply(f"src/a.py\n{ONE}", Lazy(TWO))
    assert read == {"src/a.py"}


@pytest.mark.parametrize(
    ("notes", "summary", "description"),
    [
        ("", "Change 1 line in main.py", ""),
        ("<NAME>\nbig_a\n</NAME>\n<DESCRIPTION>\nA.\nB.\n</DESCRIPTION>\n", "big_a", "A.\nB."),
        ("<DESCRIPTION>Raise a.\nIt helps.</DESCRIPTION>", "Raise a.", "Raise a.\nIt helps."),
        ("<name>x\x1b[2J\n\nGeneration: 1</name>\n", "x [2J Generation: 1", ""),
        (f"<NAME>{'n' * 99}</NAME>\n", "n" * 71 + "…", ""),
    ],
)
def test_summary(notes, summary, description):
    edit = apply(notes + ONE, {"main.py": b"a = 1\n"})
    assert (edit.summary, edit.description) == (summary, description)


def test_a_miss_quotes_the_closest_row_of_a_long_table():
    rows = [f"[{n}.25, {n + 1}.5, {n * 7}.75]," for n in range(3000)]
    with pytest.raises(EditError, match=r"closest is '\[2900.25, 2901.5, 20300.75\],'"):
        edited("\n".join(rows).encode(), block("[2900.25, 2901.6, 20300.75],", "[],"))


def test_a_miss_quotes_the_closest_row_where_all_have_the_same_words():
    rows = [" ".join(f"{n:08b}") for n in range(0, 256, 3)]
    with pytest.raises(EditError, match="closest is '1 1 1 1 1 1 0 0'"):
        edited("\n".join(rows).encode(), block("1 1 1 1 1 1 0 0,", "0"))
