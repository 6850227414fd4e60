"""Snapshots from one store to another, and results folders back."""

import contextlib
import io
import tarfile
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.evaluation import archives
from germline.evolve.errors import MachineryError
from germline.store import File, Store, StoreError
from germline.store.objects import object_id
from germline.store.transfer import GitObject, Missing, Receiver, added_objects, named_objects

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
RULES = {"all": ["**"]}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    with Store.init(folder / "here") as here, Store.init(folder / "there") as there:
        yield here, Receiver(there)


def send(snapshot, receiver):
    sent = objects = list(added_objects(snapshot))
    while True:
        receiver.accept(objects)
        try:
            return receiver.assemble(snapshot.id), sent
        except Missing as missing:
            objects = list(named_objects(snapshot, missing.ids))
            sent = sent + objects


def test_only_what_is_missing_travels(stores):
    here, receiver = stores
    files = {f"lib/{n}/file": b"content %d" % n for n in range(20)}
    root = here.create(files | {"link": File(b"lib/0/file", is_link=True)}, RULES)
    arrived, sent = send(root, receiver)
    assert dict(arrived.files) == dict(root.files) and len(sent) == len(set(sent))
    child = root.edit({"lib/3/file": File(b"new", executable=True)})
    arrived, sent = send(child, receiver)
    assert arrived.files["lib/3/file"].executable
    assert sorted(each.kind for each in sent) == ["blob", "tree", "tree", "tree"]
    assert send(root, receiver)[1] == []


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["a", "b/c", "b/d/e", "f/a", "é"]), st.binary(max_size=3), min_size=1
    ),
    st.booleans(),
)
def test_any_snapshot_arrives_whole_after_any_other(stores, files, swap):
    here, receiver = stores
    snapshot = here.create(files | {"x/y" if swap else "x": b""}, RULES)
    assert dict(send(snapshot, receiver)[0].files) == dict(snapshot.files)


def test_a_receiver_gets_nothing_from_outside_the_snapshot(stores):
    private = stores[0].create({"a": b"private"}, RULES).files["a"].id
    with pytest.raises(StoreError, match="no part of the snapshot"):
        named_objects(stores[0].create({"a": b"public"}, RULES), [private])


def tree(*rows):
    return GitObject(
        "tree",
        b"".join(b"%s\0%s" % (label, bytes.fromhex(object_id(*item))) for label, item in rows),
    )


BLOB, OUTWARDS = GitObject("blob", b"text"), GitObject("blob", b"../../outside")
INNER = tree((b"100644 a", BLOB))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(b"40000 ..", INNER)], "not a path inside"),
        ([(b"40000 .git", INNER)], "git reserves"),
        ([(b"100644 a/b", BLOB)], "malformed"),
        ([(b"160000 a", BLOB)], "malformed"),
        ([(b"120000 a", OUTWARDS)], "may leave the tree"),
        ([(b"100644 a", INNER)], "not a snapshot as a store would"),
        ([(b"100644 b", BLOB), (b"100644 a", BLOB)], "malformed"),
        ([(b"100644 a", BLOB), (b"100644 a", BLOB)], "malformed"),
        ([(b"100644 a", BLOB), (b"40000 a", INNER)], "both a file and a folder"),
        ([(b"100644 .env", BLOB)], "dotenv"),
    ],
)
def test_what_a_store_would_not_write_is_refused(stores, rows, cause):
    here, receiver = stores
    sound = here.create({"a": b"sound"}, RULES)
    send(sound, receiver)
    with sound.check_out() as checkout:
        rules = GitObject("blob", (checkout / ".germline/components.yaml").read_bytes())
    reserved = (b"40000 .germline", tree((b"100644 components.yaml", rules)))
    in_order = rows[0][0].partition(b" ")[2] < b".germline"
    root = tree(*rows, reserved) if in_order else tree(reserved, *rows)
    with pytest.raises(StoreError, match=cause):
        receiver.accept([BLOB, OUTWARDS, INNER, root])
        receiver.assemble(object_id(*root))


@seeded
@given(st.sampled_from(["blob", "tree"]), st.binary(max_size=60))
def test_noise_is_never_a_snapshot(stores, kind, content):
    with pytest.raises(StoreError):
        stores[1].accept([GitObject(kind, content)])
        stores[1].assemble(object_id(kind, content))


def archive(name, kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "../outside"
        tar.addfile(member)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "{tmp}/outside", "a//b", "."])
def test_results_cannot_name_a_path_outside_their_folder(tmp_path, name):
    with pytest.raises(MachineryError, match="not a plain file inside"):
        archives.unpack(archive(name.format(tmp=tmp_path)), tmp_path / "results")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_results_hold_only_plain_files(tmp_path, kind):
    with pytest.raises(MachineryError, match="not a plain file inside"):
        archives.unpack(archive("name", kind), tmp_path / "results")


@seeded
@given(st.integers(0, 600), st.binary(max_size=20), st.booleans())
def test_a_damaged_archive_is_refused_or_stays_inside(tmp_path_factory, position, noise, cut):
    folder, plain = tmp_path_factory.mktemp("damaged"), zlib.decompress(archive("a/b"), 31)
    packed = zlib.compress(plain[:position] + noise + plain[position + len(noise) :], wbits=31)
    with contextlib.suppress(MachineryError):
        archives.unpack(packed[:-9] if cut else packed, folder / "results")
        assert not cut
    assert {path.name for path in folder.iterdir()} <= {"results"}
