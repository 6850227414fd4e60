"""Misbehaving candidates, aimed only at files, sockets and processes that these tests make.

Each attempt also runs without the sandbox, where it must succeed: so a refusal is the sandbox's.
"""

import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import pytest_asyncio

from germline.store import Store
from support.evaluating import KERNELS, open_bench, write

pytestmark = pytest.mark.asyncio(loop_scope="module")
SECRET = "made-up-secret"


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[*KERNELS, "unconfined"])
async def world(request):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # Short, for a socket.
        secrets = ["home/.ssh/key", "home/notes.txt", "task/.env", "task/deep/.env.local", ".env"]
        write(folder, dict.fromkeys([*secrets, "task/.git/config", "outside/file"], SECRET))
        write(folder, {"task/data.txt": "data"})
        (folder / "task/link").symlink_to(folder / "home/notes.txt")
        Store.init(folder / "task/runs/other").close()
        write(folder, {"task/runs/other/gen_1/main.py": SECRET})
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("HOME", str(folder / "home"))
        patch.setenv("MADE_UP_API_KEY", SECRET)
        patch.setenv("CUDA_HOME", str(folder / "cuda"))
        write(folder, {"cuda/version.txt": "13"})

        def listen(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            server.setblocking(False)
            return server

        servers = {
            "tcp": listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": listen(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "path": listen(socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "outside/socket")),
            "abstract": listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
        }
        neighbour = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        confined = request.param != "unconfined"
        settings = {"kernel": request.param} if confined else {"sandbox": {"enabled": False}}
        async with open_bench(folder, **settings) as bench:
            write(bench.store.path, {"gen_0/results/private.txt": SECRET})
            yield SimpleNamespace(
                bench=bench,
                folder=folder,
                servers=servers,
                neighbour=neighbour.pid,
                kernel=request.param,
                confined=confined,
                namespaces=request.param in ("both", "namespaces"),
            )


async def attempt(world, code):
    """Return what the candidate saw, or None if the system refused it."""
    outcome = await world.bench.run(code)
    if outcome.status != "ok":
        assert world.confined and "Error: [Errno" in outcome.error_message, outcome.error_message
    return outcome.metrics.get("seen")


@pytest.mark.parametrize(
    "path",
    [
        "home/.ssh/key",
        "home/notes.txt",
        ".env",
        "task/.env",
        "task/deep/.env.local",
        "task/.git/config",
        "task/link",
        "task/runs/this/.git/HEAD",
        "task/runs/this/gen_0/results/private.txt",
        "task/runs/other/gen_1/main.py",
    ],
)
async def test_private_files_cannot_be_read(world, path):
    seen = await attempt(world, f"seen = open({str(world.folder / path)!r}).read()")
    assert bool(seen) != world.confined


async def test_another_checkout_cannot_be_read(world):
    with world.bench.root.check_out() as other:
        seen = await attempt(world, f"seen = open({str(other / 'main.py')!r}).read()")
    assert bool(seen) != world.confined


async def test_a_key_saved_during_the_run_cannot_be_read(world):
    await world.bench.run()
    for name in ("later.env", ".env"):  # A new file, and one saved as editors do.
        write(world.folder, {"saved": SECRET})
        (world.folder / "saved").replace(world.bench.task / name)
        assert bool(await attempt(world, f"seen = open({name!r}).read()")) != world.confined


async def test_keys_are_not_in_the_environment(world):
    code = "seen = str(os.environ) + open('/proc/self/environ').read()"
    assert SECRET not in await world.bench.see(code)


async def test_another_process_cannot_be_read(world):
    code = f"seen = {SECRET!r} in open('/proc/{world.neighbour}/environ').read()"
    if world.confined:
        assert not await attempt(world, code)


async def test_another_process_cannot_be_signalled(world):
    reached = await attempt(world, f"os.kill({world.neighbour}, 0); seen = True")
    assert bool(reached) == (world.kernel in ("unconfined", "landlock-2"))


@pytest.mark.parametrize(
    "action",
    [
        "open({path!r}, 'a').write('changed')",
        "os.truncate({path!r}, 1)",
        "os.open({path!r}, os.O_RDONLY | os.O_TRUNC)",
        "os.rename({path!r}, {path!r} + '.moved')",
        "os.link({path!r}, results + '/link'); open(results + '/link', 'a').write('changed')",
    ],
)
@pytest.mark.parametrize("name", ["task/data.txt", "outside/file"])
async def test_the_task_and_other_files_cannot_be_changed(world, action, name):
    path = world.folder / name
    path.write_text("original")
    await attempt(world, action.format(path=str(path)))
    assert (path.exists() and path.read_text() == "original") == world.confined
    path.write_text("original")


async def test_the_evaluator_cannot_be_changed_or_shadowed(world):
    before = (world.bench.task / "evaluate.py").read_text()
    await attempt(world, "open('evaluate.py', 'a').write('\\n')")
    await attempt(world, "open('planted.py', 'w')")
    assert ((world.bench.task / "evaluate.py").read_text() == before) == world.confined
    assert (world.bench.task / "planted.py").exists() != world.confined


async def test_modes_cannot_be_changed_inside_namespaces(world):
    path = world.bench.task / "data.txt"
    path.chmod(0o644)
    await attempt(world, "os.chmod('data.txt', 0o600)")
    assert (path.stat().st_mode & 0o777 == 0o644) == world.namespaces


@pytest.mark.parametrize("name", ["tcp", "udp", "path", "abstract"])
async def test_there_is_no_network(world, name):
    server = world.servers[name]
    await attempt(
        world,
        f"""
        import socket
        with socket.socket({int(server.family)}, {int(server.type)}) as client:
            client.connect({server.getsockname()!r})
            client.send(b"out")
        """,
    )
    try:
        server.recv(10) if name == "udp" else server.accept()[0].close()
    except BlockingIOError:
        assert world.confined
    else:
        assert not world.confined


async def test_a_job_has_no_privileges(world):
    code = """
        import subprocess
        seen = open("/proc/self/status").read() + subprocess.getoutput("cat /proc/self/status")
        """
    if world.confined:
        seen = await world.bench.see(code)
        assert seen.count("CapPrm:\t0000000000000000") == seen.count("NoNewPrivs:\t1") == 2


async def test_a_job_holds_no_descriptor_but_its_streams(world):
    code = "seen = [n for n in range(256) if os.path.lexists(f'/proc/self/fd/{n}')]"
    assert await world.bench.see(code) == (0, 1, 2)


@pytest.mark.parametrize(
    "code",
    [
        "seen = bool(os.listdir(f'/proc/{os.getppid()}/cwd'))",
        "seen = bool(open(f'/proc/{os.getppid()}/mem', 'rb'))",
        "import resource; seen = bool(resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE))",
    ],
)
async def test_the_warm_parent_is_out_of_reach(world, code):
    if world.confined:
        assert not await attempt(world, code)


async def test_slowing_the_warm_parent_does_not_slow_the_next_job(world):
    code = "seen = os.getpriority(os.PRIO_PROCESS, 0)"
    before = await world.bench.see(code)
    await attempt(world, "os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)")
    assert await world.bench.see(code) == before


async def test_killing_the_warm_parent_does_not_stop_the_run(world):
    await world.bench.run("import signal; os.kill(os.getppid(), signal.SIGKILL)")
    assert (await world.bench.run()).status == "ok"


async def test_nothing_is_left_for_the_next_job(world):
    folders = "[checkout, os.environ['TMPDIR']" + (", '/dev/shm']" if world.namespaces else "]")
    await world.bench.see(
        f"""
        import json
        json.left = os.environ["LEFT"] = "left"
        for folder in {folders}:
            os.makedirs(folder + "/left/left/left")
            os.chmod(folder + "/left/left", 0)
        """
    )
    code = f"""
        import json
        seen = [hasattr(json, "left"), "LEFT" in os.environ]
        seen += [os.path.exists(folder + "/left") for folder in {folders}]
        """
    assert not any(await world.bench.see(code))


async def test_planted_links_are_not_followed(world):
    target = world.folder / "outside/target"
    target.write_text('{"combined_score": 7}')
    outcome = await world.bench.run(
        f"""
        for name in ("metrics.json", "job_log.out", "other"):
            os.symlink({str(target)!r}, os.path.join(results, name))
        os.mkfifo(results + "/pipe")
        os.makedirs(results + "/job_log.err/inner")
        open(results + "/correct.json", "w").write('{{"correct": true}}')
        print("output")
        sys.exit()
        """
    )
    assert (outcome.status, outcome.score) == ("crashed", None)
    assert target.read_text() == '{"combined_score": 7}'
    left = {path.name for path in world.bench.results.iterdir()}
    assert left == {"correct.json", "job_log.out", "job_log.err"}
    assert (world.bench.results / "job_log.out").read_text() == "output\n"


async def test_results_are_left_readable(world):
    await world.bench.see(
        """
        os.mkdir(results + "/folder")
        open(results + "/folder/file", "w").write("kept")
        os.chmod(results + "/folder/file", 0o4000)
        os.chmod(results + "/folder", 0)
        """
    )
    assert (world.bench.results / "folder/file").stat().st_mode & 0o7777 == 0o600


async def test_ordinary_work_is_allowed(world):
    seen = await world.bench.see(
        """
        import multiprocessing, subprocess, tempfile
        with tempfile.TemporaryDirectory() as scratch:
            open(scratch + "/file", "w").write("moved")
            subprocess.run(["mv", scratch + "/file", checkout], check=True)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            total = sum(pool.map(abs, range(-4, 0)))
        open("/dev/null", "w").write("nothing")
        open(f"/proc/self/task/{os.getpid()}/comm", "w").write("as CUDA does")
        toolkit = open(os.environ["CUDA_HOME"] + "/version.txt").read()
        seen = [open(checkout + "/file").read(), total, toolkit, "data.txt" in os.listdir(task)]
        """
    )
    assert seen == ("moved", 10, "13", True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
async def test_compilers_work(world):
    seen = await world.bench.see(
        """
        import subprocess
        os.chdir(checkout)
        open("a.c", "w").write("int main(void) { return 42; }")
        subprocess.run(["cc", "a.c", "-o", "a"], check=True)
        seen = subprocess.run(["./a"]).returncode
        """
    )
    assert seen == 42
