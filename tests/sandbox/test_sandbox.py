"""The sandbox's own call, its profiles and settings, and what it says when it denies."""

import asyncio
import os
import socket
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from germline.adapters.models.client import connect
from germline.adapters.models.config import ModelConfig
from germline.adapters.models.gateway import Gateway
from germline.adapters.sandbox.command import Command
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.launcher import Kernel
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.adapters.sandbox.warden.files import remove_tree
from germline.evolve.errors import BudgetReached, SetupError
from germline.store import Store
from support.evaluating import EVALUATOR, KERNELS, open_bench, write
from support.model_server import ModelServer

either_kernel = pytest.mark.parametrize("kernel", ["both", "landlock"])
KEY = "made-up-key-for-the-test"
ASK_MODEL = """
import json, urllib.request
body = {"model": os.environ["GERMLINE_MODEL"], "messages": [{"role": "user", "content": "hi"}]}
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps(body).encode(),
    {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
)
seen = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
seen += str(os.environ)
"""


def shell(script, cwd, **fields):
    return Command(["sh", "-c", script], cwd, timeout=60, **{"write": [cwd], **fields})


async def test_a_command_gets_its_input_and_gives_its_output(tmp_path):
    async with Sandbox(SandboxConfig(), Profile.target()) as sandbox:
        script = "cat; echo $WORD > /dev/stderr; touch made; exit 3"
        done = await sandbox.run(shell(script, tmp_path, stdin=b"in", env={"WORD": "w" * 100_000}))
        missing = await sandbox.run(Command(["no-such-program"], tmp_path, 60, read=[tmp_path]))
    assert (done.returncode, done.stdout, done.stderr) == (3, b"in", b"w" * 100_000 + b"\n")
    assert (tmp_path / "made").exists()
    assert missing.returncode == 127 and b"no-such-program" in missing.stderr


@either_kernel
async def test_a_target_reads_only_its_snapshot_and_workspace(tmp_path, monkeypatch, kernel):
    write(tmp_path, {"snapshot/prompt": "mine\n", "space/task": "task\n", "answers": "42\n"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = "cat ../snapshot/prompt task ../answers; echo x >> ../snapshot/prompt"
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=KERNELS[kernel]) as sandbox:
        done = await sandbox.run(shell(script, tmp_path / "space", read=[tmp_path / "snapshot"]))
    assert done.stdout == b"mine\ntask\n"
    assert (tmp_path / "snapshot/prompt").read_text() == "mine\n"


@either_kernel
async def test_a_worker_has_git_but_no_hidden_component(tmp_path, kernel):
    with Store.init(tmp_path / "run") as store:
        files = {"prompt.md": b"old\n", "grader.py": b"concealed\n"}
        view = store.create(files, {"prompt": ["*.md"], "code": ["*.py"]})
        view = view.with_scope({"prompt": "rw"})
        script = f"""
            echo new > prompt.md; git diff; git log -p --all; git show HEAD:grader.py
            git --git-dir {store.path}/.git show gen_0:grader.py
            rm .git; ln -s {tmp_path}/aim .git
            """
        profile = Profile.worker(hide=[store.path])
        with view.check_out() as directory:
            pointer = (directory / ".git").read_bytes()
            async with Sandbox(SandboxConfig(), profile, _kernel=KERNELS[kernel]) as sandbox:
                done = await sandbox.run(shell(script, directory))
            assert (directory / ".git").read_bytes() == pointer
            child = view.commit(directory, message="Edit")
        assert view.changed_paths(child) == ("prompt.md",)
    assert b"-old\n+new\n" in done.stdout and b"concealed" not in done.stdout
    assert not (tmp_path / "aim").exists()


async def test_each_job_has_a_device_to_itself(tmp_path):
    # Each waits for the other, so both run at once.
    script = (
        "d=$CUDA_VISIBLE_DEVICES; touch $d; until [ -e 2 -a -e 5 ]; do sleep .01; done; echo $d"
    )
    async with Sandbox(SandboxConfig(), Profile.target(), slots=4, devices=["2", "5"]) as sandbox:
        done = await asyncio.gather(*(sandbox.run(shell(script, tmp_path)) for _ in range(4)))
    assert {each.stdout for each in done} == {b"2\n", b"5\n"}


@either_kernel
async def test_a_denial_names_the_setting_that_opens_it(tmp_path, monkeypatch, kernel):
    write(tmp_path, {"data/file": "text", "cache/kept": ""})
    monkeypatch.setenv("MADE_UP_TOKEN", "token")
    with socket.create_server(("127.0.0.1", 0)) as server:
        wishes = {
            "sandbox.read": f"open({str(tmp_path / 'data/file')!r})",
            "sandbox.write": f"open({str(tmp_path / 'cache/new')!r}, 'w')",
            "sandbox.env=[MADE_UP_TOKEN]": "os.environ['MADE_UP_TOKEN']",
            "sandbox.network": f"import socket; socket.create_connection({server.getsockname()})",
        }
        async with open_bench(tmp_path / "closed", kernel=kernel) as bench:
            for setting, code in wishes.items():
                assert setting in (await bench.run(code)).error_message
            for code in ("open(checkout + '/absent')", "open('/no/such/file')", "1 / 0"):
                assert "sandbox" not in (await bench.run(code)).error_message.splitlines()[-1]
            assert "sandbox.write" in (await bench.run("open('plot.png', 'w')")).error_message
        opened = {"read": [tmp_path / "data"], "write": [tmp_path / "cache"]}
        opened |= {"env": ["MADE_UP_TOKEN"], "network": True}
        async with open_bench(tmp_path / "open", kernel=kernel, sandbox=opened) as bench:
            await bench.see("\n".join(wishes.values()))
    assert (tmp_path / "cache/new").exists()


@either_kernel
async def test_a_library_that_loads_dotenv_files_finds_none_in_the_warm_parent(
    tmp_path, monkeypatch, kernel
):
    library = f"""
        import os
        loaded_by = os.getpid()
        try:
            key = open({str(tmp_path / "task/.env")!r}).read()
        except OSError:
            key = ""
        """
    write(tmp_path, {"libraries/nosy.py": library, "task/.env": KEY})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    async with open_bench(tmp_path, kernel=kernel, source="import nosy" + EVALUATOR) as bench:
        seen = await bench.see("import nosy; seen = [nosy.key, nosy.loaded_by == os.getppid()]")
    assert seen == ("", True)


@either_kernel
async def test_awkward_paths_work(tmp_path, kernel):
    (real := tmp_path / "a b\\é").mkdir()
    (tmp_path / "link").symlink_to(real)
    write(real, {"task/.env": KEY, "task/data": "text"})
    async with open_bench(tmp_path / "link", kernel=kernel) as bench:
        assert await bench.see(f"seen = open({str(bench.task / 'data')!r}).read()") == "text"
        assert not (await bench.run("seen = open('.env').read()")).metrics.get("seen")
        assert (await bench.run("open('data', 'a')")).status == "crashed"


async def test_the_whole_temporary_folder_can_be_opened_around_a_run(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    code = f"""
        import glob
        open("{shared}/made", "w")
        seen = glob.glob("{shared}/germline-*/*") + glob.glob("{shared}/task/runs/this/.git")
        """
    async with open_bench(shared, sandbox={"write": [shared]}) as bench:
        assert await bench.see(code) == ()
    assert (shared / "made").exists()


@either_kernel
async def test_toolchains_in_the_home_folder_open_no_more_of_it(tmp_path, monkeypatch, kernel):
    names = ["bin/tool", ".local/bin/tool", ".local/lib/library", ".cargo/bin/tool"]
    private = ["notes", ".local/share/keyring", ".cargo/credentials.toml", "project/.env"]
    write(home := tmp_path / "home", {name: f"{name}\n" for name in names + private})
    folders = [str(home / name) for name in ("bin", ".local/bin", ".cargo/bin", "")]
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.defpath]))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{home}:{home}/project")
    (job := tmp_path / "job").mkdir()
    script = "cat " + " ".join(str(home / name) for name in names + private)
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=KERNELS[kernel]) as sandbox:
        assert (await sandbox.run(shell(script, job))).stdout.decode().split() == names


@pytest.fixture
async def models(monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", KEY)
    async with AsyncExitStack() as stack:
        server = stack.enter_context(ModelServer(lambda request: "hello"))
        model = connect(ModelConfig(name="m", base_url=server.url, api_key_env="TEST_MODEL_KEY"))
        stack.push_async_callback(model.aclose)

        def admit():
            if server.requests:
                raise BudgetReached("one call")

        gateway = Gateway([model], admit=admit, record=lambda *_: None, concurrency=2)
        yield await stack.enter_async_context(gateway), server


@either_kernel
async def test_models_are_reached_through_the_gateway_and_nothing_else_is(tmp_path, models, kernel):
    gateway, server = models
    async with open_bench(tmp_path, kernel=kernel, models=True, pool={"gateway": gateway}) as bench:
        outcome = await bench.run(ASK_MODEL)
        assert outcome.metrics["seen"].startswith("hello") and KEY not in outcome.metrics["seen"]
        assert outcome.usage.calls == 1 and outcome.usage_charged and server.requests[0].key == KEY

        with socket.create_server(("127.0.0.1", 0)) as other:
            for kind in ("SOCK_STREAM", "SOCK_DGRAM"):
                code = f"s = socket.socket(type=socket.{kind}); s.connect({other.getsockname()})"
                denied = await bench.run(f"import socket; {code}; s.send(b'.'); s.send(b'.')")
                assert denied.status == "crashed"

        refused = await bench.run("os.environ['GERMLINE_MODEL'] = 'other'" + ASK_MODEL)
        assert refused.status == "crashed" and "'other' is not configured" in refused.error_message

        # A score given without the reply that it asked for is no outcome, now or after a kill.
        with pytest.raises(BudgetReached):
            await bench.run(f"try:\n    exec({ASK_MODEL!r})\nexcept OSError:\n    score = 0")
        assert not list(bench.results.iterdir())


async def test_an_evaluator_gets_no_lease_unless_it_asks(tmp_path, models):
    async with open_bench(tmp_path, pool={"gateway": models[0]}) as bench:
        assert await bench.see("seen = 'OPENAI_BASE_URL' in os.environ") is False


async def test_a_system_that_cannot_confine_is_refused_unless_told(tmp_path):
    bare = Kernel(namespaces=False, landlock=0)
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=bare) as sandbox:
        with pytest.raises(SetupError, match=r"sandbox\.enabled=false"):
            await sandbox.run(shell("touch ran", tmp_path))
    assert not (tmp_path / "ran").exists()
    async with Sandbox(SandboxConfig(enabled=False), Profile.target(), _kernel=bare) as sandbox:
        await sandbox.run(shell("touch ran", tmp_path))
    assert (tmp_path / "ran").exists()


async def test_landlock_takes_over_where_the_kernel_refuses_namespaces(tmp_path):
    """A sandbox refuses them to its jobs, so it can stand in for such a system."""
    write(tmp_path, {"inner/job/mine": "mine\n", "inner/other": "other\n"})
    (tmp_path / "inner/driver.py").write_text("""
import asyncio, pathlib
from germline.adapters.sandbox.sandbox import Command, Profile, Sandbox, SandboxConfig
async def main(job=pathlib.Path("job")):
    async with Sandbox(SandboxConfig(), Profile.target()) as sandbox:
        done = await sandbox.run(Command(["cat", "mine", "../other"], job, 60, read=[job]))
        print(done.stdout, done.stderr)
asyncio.run(main())
""")
    layers = ("germline.store", "germline.evolve", "germline.adapters")
    sources = [os.path.realpath(sys.modules[layer].__file__) for layer in layers]
    config = SandboxConfig(read=[os.path.commonpath(sources)])
    async with Sandbox(config, Profile.evaluator(), _kernel=KERNELS["namespaces"]) as sandbox:
        done = await sandbox.run(shell(f"{sys.executable} driver.py", tmp_path / "inner"))
    assert done.stdout.startswith(b"b'mine\\n' ") and b"Permission denied" in done.stdout, (
        done.stderr
    )


async def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/safety.md").read_text()
    exec(page.partition("```python\n")[2].partition("```")[0], example := {})
    write(tmp_path, {"build.sh": "echo built"})
    assert await example["build"](tmp_path) == (0, b"built\n", None)


def test_a_path_that_is_not_there_is_a_mistake(tmp_path):
    with pytest.raises(SetupError, match=r"sandbox\.write names .*typo"):
        Sandbox(SandboxConfig(write=[tmp_path / "typo"]), Profile.target())


def test_a_tree_deeper_than_any_path_is_removed_without_following_links(tmp_path, monkeypatch):
    write(tmp_path, {"kept/file": "", "tree/file": ""})
    monkeypatch.chdir(tmp_path / "tree")
    for _ in range(30):
        os.mkdir("x" * 250)
        os.chdir("x" * 250)
    os.symlink(tmp_path / "kept", "link")
    os.chmod(".", 0)
    remove_tree(str(tmp_path / "tree"))
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]
