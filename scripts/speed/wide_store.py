"""The store's calls on small inputs and on large ones of every shape, in ms.

    python scripts/speed/wide_store.py [trees | history | run]...

The last part is a whole `germline run`, with a scripted model.
"""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import throughput
import workload
from throughput import ModelServer

from germline.evolve.algorithms.islands.briefing import show_files
from germline.evolve.drafts import Contents
from germline.evolve.edits import tune
from germline.store import Snapshot, Store, discard_runtime_files
from germline.store.transfer import Receiver
from store import git, medians, rng, text

Timings = Iterator[tuple[str, float]]
SHAPES = {
    "10 files": [f"src/{n}.py" for n in range(10)],
    "10,000 in a folder": [f"src/{n}.py" for n in range(10_000)],
    "300, 90 deep": [f"src/{'d/' * 88}{n}.py" for n in range(300)],
    "50 MB binary": [*(f"src/{n}.py" for n in range(9)), "src/weights.bin"],
    "500 components": [f"part{n}/main.py" for n in range(500)],
}


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def again(call: Callable[[], object]) -> float:
    return medians(5, call)[0]


def source() -> bytes:
    return b"x = 0.5\n# %s\n\ny = 2\n" % text(200)


def write(folder: Path, paths: list[str]) -> dict[str, bytes]:
    files = {path: rng.randbytes(50 << 20) if ".bin" in path else source() for path in paths}
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return files


def trees(folder: Path, paths: list[str]) -> Timings:
    plain, path = folder / "plain", paths[0]
    files = write(plain, [*paths, "prompt.md"])
    rules = {top: [f"{top}/**"] for top in {each.partition("/")[0] for each in paths}}
    rules["prompt"] = ["prompt.md"]
    git(plain, "init")
    yield "git add and commit", once(lambda: (git(plain, "add", "."), git(plain, "commit", "-m.")))
    yield "discard_runtime_files", once(lambda: discard_runtime_files(plain))
    with Store.init(folder / "run") as store:
        yield "capture", once(lambda: store.capture(plain, rules))
        yield "flush after it", once(store.flush)
        yield "from_directory, again", once(lambda: Snapshot.from_directory(plain, store, rules))
        yield "create, again", once(lambda: store.create(files, rules))
        root = store.get(0)
        yield "files, first listing", once(lambda: list(root.files))
        yield "with_scope", again(lambda: root.with_scope({"prompt": "rw"}))
        yield "edit", again(lambda: root.edit({path: source()}))
        ours = [root.edit({path: b"z = %d\n" % n + files[path]}) for n in range(7)]
        theirs = root.edit({path: files[path] + b"z = 3\n", "prompt.md": b""})
        child = itertools.cycle(ours).__next__
        yield "changed_paths", again(lambda: child().changed_paths(theirs))
        yield "merge", again(lambda: child().merge(theirs))
        yield "show_files", again(lambda: show_files(child(), 20_000, Random(0)))
        yield "tune", again(lambda: tune(Contents(child()), Random(0), 0.1))

        def cycle(scope: dict[str, str]) -> None:
            with (view := child().with_scope(scope)).check_out() as directory:
                (directory / "prompt.md").write_bytes(source())
                view.commit(directory)

        for name, scope in ("all", {"*": "rw"}), ("one file", {"prompt": "rw"}):
            yield f"check_out {name} and commit, first", once(lambda scope=scope: cycle(scope))
            yield f"check_out {name} and commit", again(lambda scope=scope: cycle(scope))
        yield "commit of a plain folder", once(lambda: root.commit(plain))
        yield "artifacts.collect", once(lambda: store.artifacts.collect(plain / path.split("/")[0]))
        yield "save", once(lambda: root.save(folder / "bundle"))
        yield "load", once(lambda: Snapshot.load(folder / "bundle", store))
        yield "import_revision", once(lambda: store.import_revision(plain, rules=rules))
        receiver = Receiver(store)
        receiver.assemble(root.id)
        yield "receiving an edit", again(lambda: receiver.assemble(child().id))


def history(folder: Path, depth: int) -> Timings:
    with Store.init(folder) as store:
        tip = store.create({"a": b"", "b": b""}, {"all": ["*"]})
        tip.edit({"b": b"side"})
        for _ in range(depth):
            tip = tip.edit({"a": source()})
    yield "git rev-list", once(lambda: git(folder, "rev-list", f"gen_{depth}"))
    yield "git merge-base", once(lambda: git(folder, "merge-base", "gen_1", f"gen_{depth}"))
    calls: dict[str, Callable[[Store], object]] = {
        "get": lambda store: store.get(depth // 2),
        "candidates": Store.candidates,
        "lineage": lambda store: store.lineage(store.get(depth)),
        "merge_base": lambda store: store.get(depth).merge_base(store.get(1)),
    }
    for name, call in calls.items():
        with Store.open(folder, read_only=True) as store:
            yield name, once(lambda call=call, store=store: call(store))


def run(folder: Path, count: int) -> Timings:
    """The other files are read-only modules of the candidate."""
    task = workload.write_task(folder / "task")
    write(task / "initial", ["main.py", *(f"lib/{n // 100}/m{n}.py" for n in range(1, count))])
    (task / "initial.py").rename(task / "initial/main.py")
    (task / "components.yaml").write_text("program: [main.py]\nlibrary: [lib/**]\n")
    flags = ("--set", "scope={program: rw, library: r}")
    with ModelServer(lambda r: workload.answer(r.prompt, r.number), 0, keep=False) as server:
        seconds, _ = throughput.run(throughput.germline(server.url, 40, *flags), folder)
    assert json.loads((folder / "run/result.json").read_text())["outcomes"]["ok"] > 35
    with Store.open(folder / "run", read_only=True) as store:
        times = [record["at"] for _, record in store.records.scan("candidate")][10:]
    each = (times[-1] - times[0]) / (len(times) - 1)
    yield "germline run, a candidate", 1000 * each
    yield "germline run, start and end", 1000 * (seconds - 40 * each)


PARTS = {
    "trees": (trees, SHAPES),
    "history": (history, {"100 deep": 100, "10,000 deep": 10_000}),
    "run": (run, {"1 file": 1, "10,000 files": 10_000}),
}


def main() -> None:
    for part in sys.argv[1:] or PARTS:
        measure, inputs = PARTS[part]
        columns = []
        for given in inputs.values():
            with tempfile.TemporaryDirectory() as folder:
                columns.append(dict(measure(Path(folder), given)))
        print(f"\n| ms | {' | '.join(inputs)} |\n|{'---|' * (len(inputs) + 1)}")
        for call in columns[0]:
            cells = (f"{column[call]:.{2 if column[call] < 10 else 0}f}" for column in columns)
            print(f"| {call} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
