import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store import (
    DraftRefused,
    File,
    MergeConflict,
    Snapshot,
    Store,
    StoreError,
    discard_runtime_files,
)
from support.stock_git import assert_sound, contents, git, write_files

SECRET = 'made-up-"key"-0123456789'


def test_an_edit_is_a_tagged_commit_that_git_reads(store, root):
    changes = {"src/tool.py": b"new", "src/old.py": None}
    child = root.edit(changes, message="Tidy\n\nWhy.", trailers={"Operator": "diff"})
    assert (child.generation, child.parents, child.message, child.body) == (
        1,
        (root,),
        "Tidy",
        "Why.",
    )
    assert child.trailers == {"Generation": "1", "Operator": "diff"}
    assert root.changed_paths(child) == ("src/old.py", "src/tool.py")
    assert git(store.path, "log", "-1", "--format=%H %T %P", "gen_1").split() == [
        child.commit_id,
        child.id,
        root.commit_id,
    ]
    for rev in (1, "1", "gen_1", child.commit_id, child.commit_id[:12]):
        assert store.get(rev) == child
    assert store.get("gen_1~1") == store.get("best") == store.best == root
    assert store.candidates() == store.lineage(child) == [root, child]
    for rev in (2, -1, "gen_2", "nonsense", "f" * 40, "--all", "../config", "", "a\0"):
        with pytest.raises(StoreError, match="has no"):
            store.get(rev)


def test_identity_covers_rules_and_agent_type_but_not_scope_or_history(store, root):
    files = contents(root)
    assert (
        store.create(files, root.rules).id == root.edit({}).id == root.with_scope({}).id == root.id
    )
    assert store.create(files, {"all": ["**"]}).id != root.id
    typed = store.create(files, root.rules, agent_type="solver")
    assert typed.id != root.id
    assert typed.edit({"src/a": b""}).agent_type == "solver"


def test_drafts_have_no_number_until_published(store, root):
    draft = root.draft({"src/a": b"1"}).draft({"src/b": b"2"})
    assert (draft.generation, draft.commit_id, store.latest_generation) == (None, None, 0)
    other = root.edit({})
    child = draft.publish(message="Both", other_parents=[other, root])
    assert (child.id, child.parents) == (draft.id, (root, other))
    with pytest.raises(StoreError, match="Only a draft"):
        child.publish(message="Again")
    with pytest.raises(StoreError, match="published first"):
        store.best = draft


def test_a_pruned_draft_is_refused_rather_than_published_broken(store, root):
    draft = root.draft({"src/a": b"1"})
    store.flush()
    git(store.path, "gc", "--prune=now")
    with pytest.raises(StoreError, match="pruned"):
        draft.publish(message="Late")


def test_scope_hides_and_is_inherited(root):
    view = root.with_scope({"prompt": "rw", "code": "r"})
    assert view.scope == {"prompt": "rw", "code": "r", "skill": "none"}
    assert list(view.files) == ["prompts/system.md", "src/old.py", "src/tool.py"]
    for path in ("skills/search/SKILL.md", ".germline/components.yaml", "src", "src/", "", "/src"):
        assert path not in view.files
    paths = ("prompts/new.md", "src/new", "skills/x", "other", "src/../x")
    assert [view.access(path) for path in paths] == ["rw", "r", "none", "none", "none"]
    child = view.edit({"prompts/system.md": b"Be brief.\n"})
    assert child.scope == view.scope
    assert child.with_full_scope().files["skills/search/SKILL.md"].content == b"Search.\n"
    assert root.with_scope({"*": "r", "code": "rw"}).scope["skill"] == "r"
    with pytest.raises(StoreError, match="'cod'"):
        root.with_scope({"cod": "rw"})
    with pytest.raises(StoreError, match="rw, r or none"):
        root.with_scope({"code": "w"})


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("prompts/system.md", b"x", "read-only"),
        ("prompts/system.md", None, "read-only"),
        ("skills/search/SKILL.md", b"Search.\n", "hidden"),
        ("notes.txt", b"x", "fits no component"),
        (".germline/components.yaml", b"x", "holds the rules"),
        ("src/../../x", b"x", "inside the tree"),
        ("/src/x", b"x", "inside the tree"),
        ("src//x", b"x", "plain path"),
        ("src/.GIT/config", b"x", "git reserves"),
        ("src/git~1", b"x", "git reserves"),
        ("src/.env", b"x", "dotenv"),
        ("src/.gitmodules", b'[submodule "../a"]\nurl = a\n', "Git does not allow"),
        ("src/.gitmodules/x", b"", "Git does not allow"),
        ("src/tool.py/x", b"x", "both a file and a folder"),
        ("src/missing", None, "no such file"),
        ("src/a", "text", "must be bytes"),
        ("src/a", File(b"tool.py", is_link=True), "link"),
        pytest.param("src/" + "a/" * 100 + "b", b"x", "nested", id="deep"),
        pytest.param("src/" + "a" * 256, b"x", "too long", id="long"),
        ("src/key.py", f"key = {SECRET}".encode(), "credentials"),
    ],
)
def test_a_bad_change_is_refused_by_name_and_writes_nothing(store, root, path, content, cause):
    store.secrets.add(SECRET)
    before = set(store.git_dir.glob("objects/??/*"))
    with pytest.raises(DraftRefused, match=cause) as refusal:
        root.with_scope({"code": "rw", "prompt": "r"}).edit({"src/fine": b"fine", path: content})
    assert path.removesuffix("/x") in str(refusal.value)
    assert SECRET not in str(refusal.value)
    assert set(store.git_dir.glob("objects/??/*")) == before
    assert store.latest_generation == 0


def test_a_failure_is_no_refusal(store, root, tmp_path):
    with pytest.raises(StoreError, match="nowhere") as missing:
        root.commit(tmp_path / "nowhere")
    store.close()
    with pytest.raises(StoreError, match="closed") as closed:
        root.edit({"src/a": b""})
    assert missing.type is closed.type is StoreError


def test_slips_of_type_and_spelling_are_named(root):
    with pytest.raises(DraftRefused, match="must be bytes, not str"):
        File("text")
    with pytest.raises(StoreError, match="must map component names"):
        root.with_scope(["code"])
    with pytest.raises(DraftRefused, match="not a valid file name"):
        root.edit({"src/" + "é".encode().decode("ascii", "surrogateescape"): b""})


def test_untrusted_text_never_forges_a_trailer(store, root):
    pieces = ["\n", "\n\n", "\r", "Generation: 7", "Model: x", "---", " ", "\0", "\ud800", "\x1b[m"]
    pieces += ["# ------------------------ >8 ------------------------", "Conflicts:", "word"]
    texts = st.lists(st.sampled_from(pieces), max_size=8).map("".join)

    @settings(derandomize=True, deadline=None, database=None, max_examples=40)
    @given(texts, texts)
    def check(message, value):
        child = root.edit({}, message=message, trailers={"Operator": value})
        assert list(child.trailers) == ["Generation", "Operator"]
        assert store.get(child.commit_id).generation == store.latest_generation
        text = git(store.path, "log", "-1", "--format=%B", child.commit_id)
        parsed = git(store.path, "interpret-trailers", "--parse", feed=text.encode() + b"\n")
        assert [line.split(":")[0] for line in parsed.split("\n")] == ["Generation", "Operator"]

    check()
    assert_sound(store.path)
    with pytest.raises(StoreError, match="cannot name a trailer"):
        root.edit({}, trailers={"generation": "9"})


def test_merge_conflicts_carry_markers_and_can_be_resolved(root):
    ours = root.edit({"src/tool.py": b"1\ntwo\nthree\nfour\nfive\n", "src/old.py": None})
    clean = root.edit({"src/tool.py": b"one\ntwo\nthree\nfour\n5\n"})
    both = ours.merge(clean)
    assert both.files["src/tool.py"].content == b"1\ntwo\nthree\nfour\n5\n"
    assert (both.parents, ours.merge_base(clean), both.merge_base(clean)) == (
        (ours, clean),
        root,
        clean,
    )

    theirs = root.edit({"src/tool.py": b"I\ntwo\nthree\nfour\nfive\n", "src/old.py": b"older\n"})
    with pytest.raises(MergeConflict) as conflict:
        ours.merge(theirs)
    assert conflict.value.conflicts == {
        "src/tool.py": b"<<<<<<< ours\n1\n=======\nI\n>>>>>>> theirs\ntwo\nthree\nfour\nfive\n",
        "src/old.py": None,
    }
    settled = ours.draft_merge(theirs, {"src/tool.py": b"settled", "src/old.py": None})
    assert ours.changed_paths(settled) == ("src/tool.py",)
    assert settled.parents == (ours, theirs)


def test_merges_of_binaries_folders_strangers_and_other_rules(store, root):
    ours = root.edit({"src/a": b"\0one", "src/b": b"\xff1", "src/c": b"file"})
    theirs = root.edit({"src/a": b"\0two", "src/b": b"\xff2", "src/c/d": b"folder"})
    with pytest.raises(MergeConflict) as conflict:
        ours.merge(theirs)
    assert conflict.value.conflicts == {"src/a": None, "src/b": None, "src/c": None}
    stranger = store.create({"src/new": b"new"}, root.rules)
    assert root.merge_base(stranger) is None
    assert root.changed_paths(root.merge(stranger)) == ("src/new",)
    with pytest.raises(DraftRefused, match="different rules"):
        root.merge(store.create({"a": b""}, {"all": ["*"]}))


def test_a_merge_takes_in_what_either_side_may_edit(root):
    child = root.with_scope({"prompt": "rw", "code": "r"}).edit({"prompts/system.md": b"New."})
    other = root.edit({"src/old.py": None, "skills/new": b""})
    both = child.merge(other)
    assert (both.id, both.scope) == (other.merge(child).id, child.scope)
    assert child.changed_paths(both) == ("skills/new", "src/old.py")
    with pytest.raises(DraftRefused, match="skills/new is outside the scope"):
        child.merge(other.with_scope(child.scope))
    with pytest.raises(DraftRefused, match="src/a is outside the scope"):
        child.merge(other, {"src/a": b""})


def test_a_conflict_does_not_show_a_hidden_file(root):
    ours, theirs = root.edit({"skills/a": b"1\n"}), root.edit({"skills/a": b"2\n"})
    with pytest.raises(MergeConflict) as conflict:
        ours.with_scope({"code": "rw"}).merge(theirs)
    assert conflict.value.conflicts == {"skills/a": None}


@pytest.fixture
def folder(tmp_path):
    files = {
        "components.yaml": b"code: ['src/**']\nmeta: ['.git*']\n",
        ".gitignore": b"*\n",
        ".gitattributes": b"* text=auto eol=lf\n",
        "src/run.sh": b"echo\r\n",
        os.fsdecode(b'src/odd \xff\n"name'): b"",
        "src/.env": b"KEY=1",
        "src/__pycache__/a.pyc": b"",
    }
    folder = write_files(tmp_path / "harness", files)
    (folder / "src/run.sh").chmod(0o755)
    (folder / "src/link").symlink_to("../src/run.sh")
    return folder


def test_capture_is_exact_and_skips_what_no_rule_selects(store, folder):
    curated = Snapshot.from_directory(folder, store)
    write_files(folder, {"README.md": b""})
    root = store.capture(folder)
    assert root.id == curated.id
    assert len(root.files) == 5
    assert root.files["src/run.sh"] == File(b"echo\r\n", executable=True)
    assert root.files["src/link"] == File(b"../src/run.sh", is_link=True)
    assert root.edit({"src/run.sh": b"new"}).files["src/run.sh"].executable
    with root.check_out() as directory:
        assert git(directory, "status", "--porcelain") == ""
        assert store.capture(directory).id == root.id
    with pytest.raises(StoreError, match=r"README\.md fits no component"):
        Snapshot.from_directory(folder, store)
    assert_sound(store.path)


def test_comments_in_the_rules_do_not_change_identity(store, tmp_path):
    first = store.capture(write_files(tmp_path / "a", {"x": b"", "components.yaml": b"all: '**'"}))
    again = write_files(tmp_path / "b", {"x": b"", "components.yaml": b"# Hello\nall: ['**']"})
    assert store.capture(again).id == first.id


def test_the_captured_folder_can_be_edited_and_committed(store, folder):
    root = store.capture(folder)
    child = root.commit(write_files(folder, {"src/new": b""}))
    assert root.changed_paths(child) == ("src/new",)
    for text in (b"code: ['**']", b"code: ["):
        with pytest.raises(DraftRefused, match=r"components\.yaml (has other rules|is not valid)"):
            root.commit(write_files(folder, {"components.yaml": text}))


def test_capture_refusals(store, folder):
    def refuses(cause, rules=None):
        with pytest.raises(StoreError, match=cause):
            store.capture(folder, rules)
        (folder / "src/bad").unlink(missing_ok=True)

    refuses("more than one component: a and b", {"a": ["src/**"], "b": ["**/*.sh"]})
    refuses(r"write src/\*\*", {"a": ["src"]})
    refuses("No file in", {"a": ["*.rs"]})
    (folder / "src/bad").symlink_to(".")
    refuses("src/bad is a link, and nothing is read", {"a": [".gitignore", "src/bad/*.sh"]})
    os.mkfifo(folder / "src/bad")
    refuses("src/bad is a special file")
    for target in ("../..", str(folder / "src/run.sh"), "link/../../..", "../.git/config"):
        (folder / "src/bad").symlink_to(target)
        refuses("src/bad is a link that may leave the tree")
    with open(folder / "src/bad", "wb") as file:
        file.truncate(101 << 20)
    refuses("src/bad has .* over the limit of 100 MiB")
    (folder / "components.yaml").unlink()
    refuses("has no components.yaml")
    assert store.latest_generation is None
    assert store.best is None


def test_a_run_inside_the_captured_folder_is_left_out(tmp_path):
    write_files(tmp_path, {"main.py": b""})
    Store.init(tmp_path / "results/earlier").close()
    write_files(tmp_path, {"results/earlier/gen_1/main.py": b""})
    with Store.init(tmp_path / "results/now") as store:
        assert list(store.capture(tmp_path, {"all": ["**"]}).files) == ["main.py"]


def test_discard_runtime_files(folder, tmp_path):
    outside = write_files(tmp_path / "outside", {".env": b""})
    (folder / ".venv").symlink_to(outside)
    assert discard_runtime_files(folder) == (".venv", "src/.env", "src/__pycache__")
    assert discard_runtime_files(folder) == ()
    assert (outside / ".env").exists()
