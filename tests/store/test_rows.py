"""One tree's raw bytes, against a dictionary."""

from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store.rows import Entry, Rows

# The ids are made of the bytes that separate a row's fields.
entries = st.builds(Entry, st.just(0o100644), st.sampled_from(["00" * 20, "20" * 20, "31" * 20]))
names = st.builds(b"%d%s".__mod__, st.tuples(st.integers(0, 300), st.sampled_from([b"", b" x"])))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(0, 300), st.dictionaries(names, st.none() | entries, max_size=6))
def test_edits_and_differences_in_a_wide_folder(width, changes):
    before = {b"%d" % number: Entry(0o100755, f"{number:040x}") for number in range(width)}
    after = {name: entry for name, entry in sorted((before | changes).items()) if entry}
    old = Rows.parse(Rows.parse(b"").edited(before).content)
    new = old.edited(changes)
    assert new.content == b"".join(
        b"%o %s\0%s" % (mode, name, bytes.fromhex(oid)) for name, (mode, oid) in after.items()
    )
    assert all(new.get(name) == after.get(name) for name in before | changes)
    assert list(old.differences(new)) == [
        (name, before.get(name), entry)
        for name, entry in sorted(changes.items())
        if entry != before.get(name)
    ]
