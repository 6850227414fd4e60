"""Kill a run at random moments, resume it each time, and check that no paid work is lost.

    uv run python scripts/fault_campaign.py --kills 200

The model is scripted, and its server also answers with 429s, 500s, hangs and cut-off bodies. The
server and the evaluator each keep a ledger that the run knows nothing about.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from germline.evolve import journal
from germline.evolve.candidates import read_candidates
from germline.evolve.summary import summarize
from germline.store import Store

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import runs
from support.model_server import Fault, ModelServer, Request

CONCURRENCY = 4
FAULTS = [Fault(429, retry_after=0), Fault(500), Fault(hang=True), Fault(cut_off=True)]
# A finished evaluation signs the ledger with its folder, which is named after its generation.
SIGN_LEDGER = 'open("{ledger}", "a").write(args.results_dir.parent.name + "\\n")'


class Campaign:
    def __init__(self, folder: Path, seed: int) -> None:
        self.run, self.ledger = folder / "run", folder / "ledger"
        self.ledger.touch()
        self.task = runs.make_task(
            folder / "task",
            size=20,
            before="import time; time.sleep(0.02)",
            after=SIGN_LEDGER.format(ledger=self.ledger),
        )
        self.random = random.Random(seed)
        self.faults = random.Random(seed)
        self.replies: set[str] = set()
        self.faults_served = 0
        self.recorded: dict[str, str] = {}
        self.commits: dict[int, tuple[str, tuple[int, ...]]] = {}
        self.cost = 0.0

    def reply(self, request: Request) -> str | Fault:
        if self.faults.random() < 0.08:
            self.faults_served += 1
            return self.faults.choice(FAULTS)
        self.replies.add(text := runs.nudge(request).strip())
        return text

    def arguments(self, server: ModelServer, generations: int) -> list[object]:
        settings = [
            f"sandbox.write=[{self.ledger}]",
            "models.timeout=1",
            "models.price={input: 1, output: 1}",
        ]
        return [
            *("run", self.task, "--results-dir", self.run, "--generations", generations),
            *("--concurrency", CONCURRENCY, "--workers", 2, *runs.with_model(server, *settings)),
        ]

    def kill_once(self, server: ModelServer) -> None:
        """One kill in four comes during start-up and recovery, and the rest in mid-search."""
        log = self.run / "evolution_run.log"
        size, signed = _size(log), _size(self.ledger)
        with runs.start(*self.arguments(server, 10**6)) as driver:
            if self.random.random() < 0.25:
                marker = self.run / ".git/germline/driver.name"
                opened = _modified(marker)
                runs.wait_for(lambda: _modified(marker) != opened or driver.poll() is not None)
                time.sleep(self.random.uniform(0, 0.2))
            else:
                runs.wait_for(
                    lambda: (
                        (_size(log) > size and _size(self.ledger) > signed)
                        or driver.poll() is not None
                    )
                )
                time.sleep(self.random.uniform(0, 0.8))
            assert driver.poll() is None, driver.communicate()[1]
            family = _descendants(driver.pid)
            driver.kill()
        runs.wait_for(lambda: not any(map(_alive, family)), seconds=10)
        self.check()

    def check(self) -> None:
        """Nothing that was recorded has changed or gone, and nothing finished has run again."""
        subprocess.run(["git", "-C", self.run, "fsck", "--strict"], check=True, capture_output=True)
        with Store.open(self.run, read_only=True) as store:
            calls = {
                key: entry["reply"].get("output", "").strip()
                for key, entry in store.records.scan(journal.KIND)
                if "reply" in entry and "error_message" not in entry["reply"]
            }
            commits = {
                each.generation: (each.commit, each.parents) for each in read_candidates(store)
            }
            summary = summarize(store)
        assert self.recorded.items() <= calls.items(), "a recorded reply was asked for again"
        assert set(calls.values()) <= self.replies, "a reply was recorded that nobody sent"
        assert self.commits.items() <= commits.items(), "a candidate was lost"
        assert summary.model_calls == len(calls) and summary.cost >= self.cost, "cost was forgotten"
        repeats = [name for name, n in Counter(self.ledger.read_text().split()).items() if n > 1]
        assert not repeats, f"finished evaluations ran again: {repeats}"
        self.recorded, self.commits, self.cost = calls, commits, summary.cost

    def finish(self, server: ModelServer, kills: int) -> str:
        runs.germline(*self.arguments(server, len(self.commits) + 20))
        self.check()
        rows = runs.candidates(self.run)
        assert {row.status for row in rows} <= {"ok", "incorrect"}, "an evaluation was dropped"
        assert len({row.snapshot for row in rows}) == len(rows), "a candidate was made twice"
        assert runs.result(self.run)["evaluations"] == len(rows)
        assert runs.result(self.run)["best_score"] == max(
            r.score for r in rows if r.score is not None
        )
        unrecorded = len(self.replies) - len(self.recorded)
        assert unrecorded <= CONCURRENCY * kills, "more replies were lost than were in flight"
        return (
            f"{kills} kills, {len(rows)} candidates, {len(self.recorded)} recorded replies and "
            f"{self.faults_served} server faults: nothing recorded was lost or done twice. "
            f"{unrecorded} replies were still on their way at a kill."
        )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _state(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def _alive(pid: int) -> bool:
    return _state(pid)[:1] not in ([], ["Z"])


def _descendants(ancestor: int) -> set[int]:
    states = {int(path.name): _state(path.name) for path in Path("/proc").glob("[0-9]*")}
    family = {ancestor}
    while (
        born := {pid for pid, state in states.items() if state and int(state[1]) in family} - family
    ):
        family |= born
    return family


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign(Path(folder), options.seed)
        with ModelServer(campaign.reply, delay=0.03, keep=False) as server:
            for kill in range(1, options.kills + 1):
                campaign.kill_once(server)
                print(f"kill {kill}: {len(campaign.commits)} candidates", file=sys.stderr)
            print(campaign.finish(server, options.kills))


if __name__ == "__main__":
    main()
