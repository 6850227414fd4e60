import os
import shutil
import stat
import subprocess
import sys
import time

import pytest

from germline.store import DraftRefused, File, Store, StoreError, worktree
from support.stock_git import ENVIRONMENT, assert_sound, contents, files_in, git, write_files


def listing(folder):
    return {str(path.relative_to(folder)): path.lstat().st_mode for path in folder.rglob("*")}


def edit_unseen(path):
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(b"X")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_git_sees_a_real_worktree_with_just_the_edit(store, root):
    view = root.with_scope({"prompt": "rw", "code": "r"})
    with view.check_out() as directory:
        assert directory.parent == store.path / "working"
        assert str(directory) in git(store.path, "worktree", "list")
        assert files_in(directory) == contents(view)
        write_files(directory, {"prompts/system.md": b"Be brief.\n", "prompts/new.md": b""})
        write_files(directory, {"src/__pycache__/tool.pyc": b"", ".env": b""})
        assert git(directory, "status", "--porcelain") == " M prompts/system.md\n?? prompts/new.md"
        assert git(directory, "diff", "--name-only") == "prompts/system.md"
        child = view.commit(directory)
    assert root.changed_paths(child) == ("prompts/new.md", "prompts/system.md")
    assert git(store.path, "branch", "--format=%(refname)") == "refs/heads/best"


CONTRARY_SETTINGS = """
[core]
    autocrlf = true
    filemode = false
    ignoreCase = true
    notesRef = refs/notes/other
[diff]
    autoRefreshIndex = false
"""


def test_the_users_git_settings_hide_no_edit_and_invent_none(store, root, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(CONTRARY_SETTINGS)
    monkeypatch.setitem(ENVIRONMENT, "GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    child = root.edit({"src/dos": b"a\r\n", "src/.gitattributes": b"* text export-ignore\n"})
    with child.check_out() as directory:
        assert git(directory, "diff", "--name-only") == ""
        write_files(directory, {"src/OLD.py": b""})
        (directory / "src/old.py").chmod(0o755)
        assert git(directory, "status", "--porcelain") == " M src/old.py\n?? src/OLD.py"
    store.record(child, {"score": 1})
    store.flush()
    assert "score: 1" in git(store.path, "log", "gen_1")
    assert "src/dos" in git(store.path, "archive", "gen_1")


MESSES = {
    "junk": "mkdir -p a/b src/empty; echo x > a/b/c; echo x > src/extra; mkfifo src/pipe",
    "deleted": "rm -r src .germline .git",
    "locked": "mkdir -p a/b; touch a/b/c; chmod 000 a/b a src/old.py src skills/search .",
    "executable": "chmod +x src/tool.py",
    "folder for file": "rm src/tool.py; mkdir -p src/tool.py/a",
    "file for folder": "rm -r skills; echo x > skills",
    "pipe for file": "rm src/tool.py; mkfifo src/tool.py",
    "links": 'rm -r src prompts/system.md; ln -s "$1" src; ln -s "$1/tool.py" prompts/system.md',
    "hard link": 'rm src/tool.py; ln "$1/tool.py" src/tool.py',
    "linked out": 'ln src/tool.py "$1.twin"; ln "$(git rev-parse --git-path index)" "$1.i"',
    "deep junk": "echo x > skills/search/extra",
    "swapped": "mv src x; mv prompts src; mv x prompts",
    "git file": "rm .git; git init -q",
    "git state": "echo x > src/old.py; git add -A; git checkout -q -b side",
    "linked head": "git -c core.preferSymlinkRefs=true checkout -q -b side",
    "moved": 'git worktree move "$PWD" "$1-moved"',
    "itself": 'rm -rf "$PWD"; ln -s "$1" "$PWD"',
}


def lend_until_trusted(snapshot):
    """Until the worktree goes by its folders' times, and lists none of them."""
    deadline = time.monotonic() + 30
    while True:
        assert time.monotonic() < deadline
        with snapshot.check_out() as directory:
            known = snapshot.store._checkouts._lent[str(directory)].known
        if known.folders.keys() == known.names.keys() - {""}:
            return


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("mess", MESSES)
def test_the_next_user_gets_exactly_the_snapshot(root, tmp_path, mess, trusted):
    outside = write_files(tmp_path / "outside", {"tool.py": b"mine"})
    child = root.edit({"src/tool.py": b"new"})
    if trusted:
        lend_until_trusted(root)
    with root.check_out() as first:
        clean = listing(first)
        subprocess.run(["sh", "-ec", MESSES[mess], "sh", outside], cwd=first, check=True)
    with child.check_out() as second:
        assert second == first
        assert listing(second) == clean
        assert files_in(second) == contents(child)
        assert git(second, "status", "--porcelain", "--branch") == "## HEAD (no branch)"
        assert git(second, "rev-parse", "HEAD") == child.commit_id
        assert f"{second} " in git(second, "worktree", "list")
    assert files_in(outside) == {"tool.py": b"mine"}
    if mess == "linked out":
        assert (tmp_path / "outside.twin").read_bytes() == root.files["src/tool.py"].content


def test_new_and_deleted_names_in_trusted_folders_are_committed(root):
    lend_until_trusted(root)
    with root.check_out() as directory:
        write_files(directory, {"skills/search/more.md": b""})
        (directory / "src/old.py").unlink()
        edit_unseen(directory / "prompts/system.md")
        changed = root.changed_paths(root.commit(directory))
    assert changed == ("prompts/system.md", "skills/search/more.md", "src/old.py")


def test_one_worktree_follows_every_kind_of_change(store):
    files = [File(b"long text"), File(b"short"), File(b""), File(b"x", executable=True)]
    files += [File(b"x", is_link=True), File(b"y", is_link=True), File(b"y")]
    trees = [{"a/b": file} for file in files] + [{"a/b/c": files[0]}, {"a": files[0]}]
    trees += [{"a/b": files[0], "a/c": files[1]}, {"a/b": files[0]}]
    for tree in trees + trees[::-1]:
        snapshot = store.create(tree, {"all": ["**"]})
        with snapshot.check_out() as directory:
            assert git(directory, "status", "--porcelain") == ""
            assert git(directory, "write-tree") == snapshot.id
        lend_until_trusted(snapshot)


def test_folders_are_listed_where_their_times_show_no_new_name(root, monkeypatch):
    def frozen(status):
        return (0, status.st_ino) if stat.S_ISDIR(status.st_mode) else real(status)

    real = worktree.stamp
    monkeypatch.setattr(worktree, "_shows_new_names", lambda folder: False)
    for module in ("worktree", "folders"):
        monkeypatch.setattr(f"germline.store.{module}.stamp", frozen)
    for _ in range(4):
        with root.check_out() as directory:
            assert files_in(directory) == contents(root)
            write_files(directory, {"src/new.py": b""})
            assert "src/new.py" in root.draft_directory(directory).files


def test_a_large_index_follows_the_snapshot_and_forgets_what_was_staged(store):
    root = store.create({f"{number}.py": b"" for number in range(100)}, {"all": ["*"]})
    for snapshot in root, root, root.edit({"7.py": b"new"}), root:
        with snapshot.check_out() as directory:
            assert git(directory, "ls-files", "-v", "3.py") == "H 3.py"
            git(directory, "update-index", "--assume-unchanged", "3.py")
            assert git(directory, "diff", "--cached", "--name-only") == ""
            write_files(directory, {"5.py": b"staged"})
            git(directory, "add", "5.py")


def test_junk_deeper_than_any_path_is_removed(root):
    dig = "import os\nfor _ in range(1100): os.mkdir('deep'); os.chdir('deep')"
    with root.check_out() as directory:
        subprocess.run([sys.executable, "-c", dig], cwd=directory, check=True)
        with pytest.raises(DraftRefused, match="nested"):
            root.commit(directory)
    with root.check_out() as directory:
        assert not (directory / "deep").exists()


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="no extended attributes")
def test_extended_attributes_do_not_reach_the_next_user(root):
    names = (".", "src", "src/old.py", "src/tool.py")
    lend_until_trusted(root)
    with root.check_out() as directory:
        for name in names:
            os.setxattr(directory / name, "user.message", b"hello")
    with root.edit({"src/old.py": b"new\n"}).check_out() as directory:
        assert not any("user.message" in os.listxattr(directory / name) for name in names)


@pytest.mark.parametrize("clock_ticks", [True, False])
def test_an_instant_edit_of_the_same_size_is_never_missed(root, monkeypatch, clock_ticks):
    if not clock_ticks:  # As on a file system whose times are too coarse to show the edit.
        for module in ("worktree", "folders"):
            monkeypatch.setattr(f"germline.store.{module}.stamp", lambda s: (1 << 70, s.st_ino))
        assert worktree.stamp(os.stat("."))[0] == 1 << 70
    for _ in range(30):
        with root.check_out() as directory:
            assert (directory / "src/old.py").read_bytes() == b"old\n"
            edit_unseen(directory / "src/old.py")
            assert root.draft_directory(directory).files["src/old.py"].content == b"Xld\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo x > src/tool.py", "src/tool.py is outside the scope"),
        ("chmod +x src/tool.py", "src/tool.py is outside the scope"),
        ("rm -r src", "src/.*py is outside the scope"),
        ("mkdir skills; touch skills/a", "skills/a is outside the scope"),
        ("touch notes", "notes fits no component"),
        ("echo >> .germline/components.yaml", "components.yaml cannot be changed"),
        ("mkfifo prompts/a.md", "prompts/a.md is a special file"),
        ("ln -s system.md prompts/a.md", "prompts/a.md is a link"),
    ],
)
def test_a_refused_commit_leaves_the_folder_as_it_was(store, root, command, cause):
    view = root.with_scope({"prompt": "rw", "code": "r"})
    with view.check_out() as directory:
        subprocess.run(["sh", "-ec", command], cwd=directory, check=True)
        before = listing(directory)
        with pytest.raises(DraftRefused, match=cause):
            view.commit(directory)
        assert listing(directory) == before
    assert store.latest_generation == 0


def test_the_baseline_is_the_snapshot_that_commits(root, tmp_path):
    other = root.edit({"src/new.py": b""})
    with root.check_out() as first, other.check_out() as second:
        assert root.commit(second).id == other.id
        assert other.commit(first).id == root.id
    plain = write_files(tmp_path / "plain", contents(root))
    assert other.commit(plain).id == root.id


def test_files_that_a_checkout_hid_do_not_pass_for_deleted(root):
    with root.with_scope({"prompt": "rw", "code": "r"}).check_out() as directory:
        with pytest.raises(StoreError, match="hides skill"):
            root.commit(directory)
        assert root.with_scope({"prompt": "rw", "code": "rw"}).commit(directory).id == root.id


def test_drafts_and_other_places(store, root, tmp_path):
    draft = root.draft({"src/new.py": b"new"})
    with draft.check_out(working_dir=tmp_path / "elsewhere") as directory:
        assert directory.parent == tmp_path / "elsewhere"
        assert files_in(directory) == contents(draft)
        assert git(directory, "status", "--porcelain") == ""
        assert_sound(store.path)
    assert not directory.exists()


def test_scratch_dir_takes_the_worktrees_and_the_index(tmp_path):
    with Store.init(tmp_path / "run", scratch_dir=tmp_path / "scratch") as store:
        with store.create({"a": b""}, {"all": ["*"]}).check_out() as directory:
            assert directory.is_relative_to(tmp_path / "scratch")
        assert list((tmp_path / "scratch").rglob("index.sqlite"))
    assert not list(store.path.rglob("index.sqlite"))


def test_opening_a_copy_leaves_the_originals_checkouts_alone(store, root, tmp_path):
    with root.check_out() as directory:
        store.flush()
        shutil.copytree(store.path, tmp_path / "copy")
        Store.open(tmp_path / "copy").close()
        assert files_in(directory) == contents(root)
    assert not list((tmp_path / "copy/working").iterdir())
