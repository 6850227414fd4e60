"""Time the store side by side with the git command: python scripts/speed/store.py

With --candidates N it times a growing run instead, to show what a candidate costs as N grows.
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from germline.store import Store

EDITED = "src/0/0.txt"
GIT_ENVIRONMENT = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
rng = random.Random(0)


def text(size: int = 4096) -> bytes:
    return rng.randbytes(size // 2).hex().encode()


def git(folder: Path, *arguments: str | Path) -> None:
    settings = ["-c", "user.name=Timing", "-c", "user.email=timing@localhost", "-c", "gc.auto=0"]
    command = ["git", "-C", str(folder), *settings, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=GIT_ENVIRONMENT)


def medians(rounds: int, *contestants: Callable[[], object]) -> list[float]:
    """Milliseconds for each, in turns so that load falls on all alike, after two to warm up."""
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(rounds + 2):
        for contestant, taken in zip(contestants, times, strict=True):
            start = time.perf_counter()
            contestant()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[2:]) for taken in times]


def compare(folder: Path, count: int, per_folder: int) -> None:
    files = {f"src/{i // per_folder}/{i}.txt": text() for i in range(count)}
    with Store.init(folder / "run") as store:
        root = store.create(files, {"code": ["src/**"]})
        store.flush()
        git(folder, "clone", "--bare", "--no-local", "run", "plain.git")
        plain, fresh, reused = folder / "plain.git", folder / "fresh", folder / "reused"
        git(plain, "worktree", "add", "--detach", reused, "best")

        def commit_with_git(worktree: Path) -> None:
            (worktree / EDITED).write_bytes(text())
            git(worktree, "add", "--all")
            git(worktree, "commit", "--message", "Edit")

        def git_fresh() -> None:
            git(plain, "worktree", "add", "--detach", fresh, "best")
            commit_with_git(fresh)
            git(plain, "worktree", "remove", fresh)

        def git_reused() -> None:
            git(reused, "checkout", "--force", "--detach", "best")
            git(reused, "clean", "-ffdx")
            commit_with_git(reused)

        def ours() -> None:
            with root.check_out() as directory:
                (directory / EDITED).write_bytes(text())
                root.commit(directory)

        cycle, new, old = medians(5 if count > 1000 else 20, ours, git_fresh, git_reused)
        (edit,) = medians(200, lambda: root.edit({EDITED: text()}))
    print(
        f"| {count} | {min(count, per_folder)} | {cycle:.1f} | {new:.0f} ({new / cycle:.1f}x) "
        f"| {old:.0f} ({old / cycle:.1f}x) | {edit:.2f} |",
        flush=True,
    )


def grow(folder: Path, total: int) -> None:
    """Each candidate gets an edit, a note, a branch move and eight records, one a prompt."""
    lines = [f"weight_{i} = {rng.random():.6f}  # one of the model's weights\n" for i in range(100)]
    print("| Candidates | ms each | CPU ms each, git included | Open, ms | Store, kB each |")
    print("|---|---|---|---|---|")
    with Store.init(folder) as store:
        store.create({"main.py": "".join(lines).encode()}, {"code": ["main.py"]})
    done = 0
    for goal in sorted({min(total, size) for size in (2000, 10_000, 30_000, total)}):
        start, cpu = time.perf_counter(), sum(os.times()[:4])
        with Store.open(folder) as store:
            opening = time.perf_counter() - start
            for n in range(done, goal):
                lines[n % 100] = f"weight_{n % 100} = {rng.random():.6f}  # tuned\n"
                program = "".join(lines)
                store.records.put("call", f"{n:08d}", {"prompt": program, "reply": lines[n % 100]})
                child = store.get(max(0, n - rng.randrange(20))).edit({"main.py": program.encode()})
                for kind in ("proposal", "started", "decision", "cost", "summary"):
                    store.records.put(kind, f"{n:08d}", {"generation": n, "value": rng.random()})
                store.records.put("evaluation", child.id, {"status": "ok", "score": rng.random()})
                store.records.put("state", "", {"step": n})
                store.record(child, {"score": rng.random(), "status": "ok"})
                store.population[f"island-{n % 2}/{n % 20}"] = child
        each = 1000 / (goal - done)
        wall, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu
        size = sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1000
        print(
            f"| {goal} | {wall * each:.2f} | {cpu * each:.2f} | {opening * 1000:.0f} "
            f"| {size / goal:.2f} |",
            flush=True,
        )
        done = goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[10, 1000, 10_000])
    parser.add_argument("--per-folder", type=int, default=100)
    parser.add_argument("--candidates", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.candidates:
            grow(Path(folder), options.candidates)
            return
        print("Median ms to check out, change one file of 4 kB and commit; and for `edit`.\n")
        print("| Files | In a folder | Germline | git, fresh | git, reused | `edit` |")
        print("|---|---|---|---|---|---|")
        for count in options.files:
            compare(Path(folder, str(count)), count, options.per_folder)


if __name__ == "__main__":
    main()
