import fnmatch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store import Rules, StoreError
from germline.store.rules import dump_manifest, parse_manifest

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        ("*.py", ["a.py", ".hidden.py"], ["src/a.py", "a.pyx", "a.py\n"]),
        ("src/**", ["src/a", "src/a/b/c"], ["src", "lib/src/a", "src2/a"]),
        ("./src/", ["src/a/b"], ["src"]),
        ("**/*.md", ["a.md", "x/y/a.md"], ["a.md/b"]),
        ("**.md", ["a.md", "x/y/a.md"], ["a.txt"]),
        ("a/**/b", ["a/b", "a/x/y/b"], ["a/xb"]),
        ("[id]/?.js", ["[id]/a.js"], ["i/a.js", "[id]/ab.js"]),
        ("**", ["a", "a/b"], [".germline/x", ".env", "a/__pycache__/b", "a.pyc"]),
    ],
)
def test_patterns(pattern, fits, misses):
    rules = Rules({"c": [pattern]})
    assert [path for path in fits + misses if rules.component_of(path)] == fits


def fits(parts, names):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return len(parts) == 1 or any(fits(parts[1:], names[i:]) for i in range(len(names)))
    return fnmatch.fnmatchcase(names[0], parts[0]) and fits(parts[1:], names[1:])


@seeded
@given(
    st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "*a*b", "?b"]), min_size=1, max_size=4),
    st.lists(st.lists(st.sampled_from(["a", "b", "ab", "bab"]), min_size=1, max_size=4)),
)
def test_matching_agrees_with_a_plain_recursive_matcher(parts, paths):
    rules = Rules({"c": ["/".join(parts)]})
    for names in paths:
        assert bool(rules.component_of("/".join(names))) == fits(parts, names)
        if fits(parts, names):
            assert all(rules.reaches_into("/".join(names[:i])) for i in range(1, len(names)))


def test_many_wildcards_do_not_make_matching_hang():
    rules = Rules({"c": ["**/a/" * 20 + "*a" * 20 + "b"]})
    assert rules.component_of("a/" * 90 + "a" * 200) is None


@pytest.mark.parametrize(
    "text",
    [
        b"code: [b/**, a.py]\nprompt: [p.md]\n",
        b"# Comment\r\nprompt: p.md\r\n\r\ncode:\r\n  - a.py\r\n  - b/\r\n  - a.py\r\n",
        b"\xef\xbb\xbf---\ncode: ['./a.py', /b/**]\nprompt: [p.md]",
        "code: [a.py, b/**]\nprompt: [p.md]\n".encode("utf-16"),
    ],
)
def test_spelling_does_not_change_the_rules(text):
    assert Rules.parse(text, "x") == Rules({"prompt": ["p.md"], "code": ["a.py", "b/**"]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "must map"),
        (b"- a", "must map"),
        (b"code: [a", "not valid YAML"),
        (b"code: [*.py]", "Quote a pattern"),
        (b"code: \xff", "not valid YAML"),
        (b"code:", "needs a list"),
        (b"code: [[a]]", "not text"),
        (b"code: [src**]", "must start a name"),
        (b"code: [../a]", "inside the tree"),
        (b"code: ['src\\a']", "between folders"),
        (b"a: [x]\nb: [y]\na: [z]", "'a' more than once"),
        (b"'*': [x]", "no component name"),
        pytest.param(b"- " * 5000, "not valid YAML", id="deep"),
        pytest.param(b"#" * (2 << 20), "larger than", id="huge"),
    ],
)
def test_bad_rules_are_refused_with_the_cause(text, cause):
    with pytest.raises(StoreError, match=f"(?s)components.yaml.*{cause}"):
        Rules.parse(text, "components.yaml")


@seeded
@given(st.text(alphabet="ab:[]{}-*&!,'\" \n#?|", max_size=30))
def test_any_text_gives_rules_or_a_store_error(text):
    try:
        assert Rules.parse(text.encode(), "x").components
    except StoreError as error:
        assert str(error).startswith("x")


@seeded
@given(st.text(st.characters(exclude_characters="\0\\/*"), max_size=12), st.text(max_size=8))
def test_the_canonical_form_reads_back(ending, agent_type):
    rules = Rules({"on": [f"a{ending}"], "1": ["b"]})
    assert parse_manifest(dump_manifest(rules, agent_type)) == (rules, agent_type or None)


def test_the_canonical_form_is_fixed():
    assert dump_manifest(Rules({"b": ["y", "x"], "a": ["*.py"]}), None) == (
        b'format: 1\nagent_type: null\ncomponents:\n  "a": ["*.py"]\n  "b": ["x", "y"]\n'
    )


def test_an_unknown_format_is_refused():
    with pytest.raises(StoreError, match="format version 2"):
        parse_manifest(b"format: 2\n")
