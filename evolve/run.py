"""One run: its store, its budget, its steps and its folder."""

from pathlib import Path

from germline.evolve.candidates import Candidates
from germline.evolve.evaluations import read_outcomes
from germline.evolve.folders import Folders
from germline.evolve.meter import Meter
from germline.evolve.results import Results
from germline.evolve.settings import RunSettings
from germline.evolve.steps import Steps
from germline.evolve.summary import Progress, Summary, summarize
from germline.store import Snapshot, Store

CLOCK_SECONDS = 5.0
"""How often a run that only waits records its time. Each record ends up as a commit."""


class Run:
    def __init__(self, store: Store, settings: RunSettings) -> None:
        self.store = store
        self.settings = settings
        self.meter = Meter(store, settings.budget)
        self.folders = Folders(store)
        self.candidates = Candidates(store, self.meter, self.folders)
        self.candidates.recover()
        self.steps = Steps(store)
        self._shown: Snapshot | None = None

    def crown(self, leader: Snapshot, results: Results) -> None:
        """Point `best` at the leader."""
        self.store.best = leader
        self._shown = None
        score, target = results.score, self.settings.budget.target_score
        fitness = self.settings.fitness
        if score is not None and target is not None and fitness(score) >= fitness(target):
            self.meter.halt(f"reached the target score of {target:g}")

    def report(self, progress: Progress) -> None:
        self.meter.save([("run", "progress", progress.model_dump(mode="json"))])

    def refresh(self) -> Summary:
        """Bring the folder's plain files up to date."""
        if self.meter.seconds - self.meter.spent.seconds >= CLOCK_SECONDS:
            self.meter.save()
        leader = self.store.best
        if leader and leader != self._shown:
            evaluator = self.candidates.read(leader).evaluator
            outcome = next(read_outcomes(self.store, leader, evaluator), None)
            self.folders.show_best(leader, (outcome and outcome.artifacts) or {})
            self._shown = leader
        if (keep := self.settings.keep_generations) != "all":
            for generation in self.folders.expired(keep):
                if self.candidates.read(self.store.get(generation)).status != "pending":
                    self.folders.remove(generation)
        summary = summarize(self.store)
        replace_text(self.store.path / "result.json", summary.model_dump_json(indent=2) + "\n")
        return summary


def replace_text(path: Path, text: str) -> None:
    """Write a file so that a reader, or a kill, never meets half of it."""
    temporary = path.with_name(f".{path.name}.new")
    temporary.write_text(text, encoding="utf-8")
    temporary.replace(path)
