"""Cutting a winner's difference from the start into changes, and blaming each."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.ablation.changes import find_changes, with_changes
from germline.store import File, Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.init(tmp_path_factory.mktemp("changes")) as store:
        yield store


def history(store, *texts):
    line = [store.create({"f": texts[0]}, {"all": ["**"]})]
    for text in texts[1:]:
        line.append(line[-1].edit({"f": text}))
    return line


def summary(start, winner):
    return [
        (each.generation - start.generation, b"".join(each.removed), b"".join(each.added))
        for each in find_changes(start, winner)
    ]


def test_neighbouring_lines_of_different_candidates_are_separate(store):
    start, *_, winner = history(
        store,
        b"a = 1\nb = 1\nc = 1\nd = 1\n",
        b"a = 2\nb = 1\nc = 1\nd = 1\n",
        b"a = 2\nb = 3\nc = 1\nd = 1\n",
        b"a = 2\nb = 3\nd = 1\n",
        b"a = 2\nb = 3\nd = 4\nprint(d)\n",
        b"import x\na = 2\nb = 3\nd = 4\nprint(d)\n",
    )
    assert summary(start, winner) == [
        (5, b"", b"import x\n"),
        (1, b"a = 1\n", b"a = 2\n"),
        (2, b"b = 1\n", b"b = 3\n"),
        (3, b"c = 1\n", b""),
        (4, b"d = 1\n", b"d = 4\nprint(d)\n"),
    ]
    only = find_changes(start, winner)[2:4]
    assert with_changes(start, winner, only).files["f"].content == b"a = 1\nb = 3\nd = 1\n"


def test_blame_sees_through_merges_and_names_the_last_writer(store):
    start, first, again = history(store, b"a\n-\n-\nb\n", b"a1\n-\n-\nb\n", b"a2\n-\n-\nb\n")
    side = first.edit({"f": b"a1\n-\n-\n", "new": b"x"})
    changes = find_changes(start, again.merge(side))
    assert [(each.path, each.generation) for each in changes if each.added or not each.removed] == [
        ("f", again.generation),
        ("new", side.generation),
    ]
    assert [each.generation for each in changes if each.removed == (b"b\n",)] == [side.generation]


@pytest.mark.parametrize(
    "versions",
    [
        (b"(0.1, 0.2),\n", b"(0.3, 0.2),\n", b"(0.3, 0.4),\n"),
        (b"return 1\n", b"yield 2\n", b"for x in y:\n    print(x)\n"),
    ],
)
def test_a_line_that_was_rewritten_twice_is_one_change(store, versions):
    start, _, winner = history(store, *versions)
    assert summary(start, winner) == [(2, versions[0], versions[-1])]


def test_whole_files_binaries_and_modes(store):
    start = store.create({"bin": b"\0a", "old": b"x\n", "run": b"a\n"}, {"all": ["**"]})
    middle = start.edit({"run": File(b"a\n", executable=True), "old": None})
    winner = middle.edit({"run": b"a\nb\n", "bin": b"\0b", "new": b""})
    changes = find_changes(start, winner)
    assert [(each.path, each.kind, each.generation - start.generation) for each in changes] == [
        ("bin", "replaced", 2),
        ("new", "added", 2),
        ("old", "deleted", 1),
        ("run", "mode", 1),
        ("run", "lines", 2),
    ]
    assert with_changes(start, winner, changes[2:4]).id == middle.id
    assert with_changes(start, winner, changes[4:]).files["run"] == File(b"a\nb\n")


def test_a_line_is_never_glued_to_one_that_had_no_end(store):
    start, _, winner = history(store, b"a = 1", b"a = 2\n", b"a = 2\nb = 1")
    last = find_changes(start, winner)[-1:]
    assert with_changes(start, winner, last).files["f"].content == b"a = 1\nb = 1"


LINES = st.sampled_from([b"a = 1\n", b"a = 2\n", b"b = 1\r\n", b"\n", b"\xff\n", b"c\r", b"}"])


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(st.lists(st.lists(LINES, max_size=8).map(b"".join), min_size=2, max_size=5))
def test_all_changes_together_give_the_winner(store, texts):
    start, *later = history(store, *texts)
    changes = find_changes(start, later[-1])
    assert with_changes(start, later[-1], changes).id == later[-1].id
    assert {each.generation for each in changes} <= {each.generation for each in later}


def test_blame_passes_over_the_candidates_that_changed_other_files(store):
    line = [store.create({"f": b"a\n-\n-\nb\n", "g": b"0\n", "gone": b"x\n"}, {"all": ["**"]})]
    edits = [{"f": b"a\n-\n-\n"}, {"new": b"x"}, {"f": b"A\n-\n-\n"}, {"gone": None}]
    for number, edit in enumerate(edits, 1):
        line.append(line[-1].edit(edit))
        line.append(line[-1].edit({"g": b"%d\n" % number}))
    changes = find_changes(line[0], line[-1])
    blamed = [(each.path, each.generation - line[0].generation) for each in changes]
    assert blamed == [("f", 5), ("f", 1), ("g", 8), ("gone", 7), ("new", 3)]
