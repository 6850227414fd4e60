"""An ablation from start to report: calibrate, shrink, check on fresh samples, commit."""

import logging
import math
from collections.abc import Callable

from germline.evolve import journal
from germline.evolve.ablation import noise
from germline.evolve.ablation.changes import Change, find_changes
from germline.evolve.ablation.probes import Allowance, Probes, Subset
from germline.evolve.ablation.report import Check, Finding, Report, Standing, Undone
from germline.evolve.ablation.settings import AblationSettings
from germline.evolve.ablation.shrinking import Shrinker
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import BudgetReached, SetupError
from germline.evolve.results import Results
from germline.evolve.text import clip, first_line
from germline.store import Snapshot
from germline.store.bookmarks import bookmark

log = logging.getLogger("germline")

BRANCH = "minimal"
KIND = "ablation"
ROUNDS = 3
PILOT_SAMPLES, NOISY_PILOT_ATTEMPTS = 3, 20
BASE_PROBES, PROBES_PER_CHANGE, MAX_DEFAULT_PROBES = 30, 6, 1000
ROUNDING = 1e-12
MAX_SHOWN_CHARS = 2000

OnProgress = Callable[[int, float], object]
"""Told the evaluations so far, and their limit."""


async def ablate(
    algorithm: Algorithm,
    winner: Snapshot,
    settings: AblationSettings,
    on_progress: OnProgress = lambda done, limit: None,
) -> Report:
    """Find what each change is worth, and put the smallest good patch on the branch `minimal`."""
    study = _Study(algorithm, winner.with_full_scope(), settings, on_progress)
    algorithm.run.meter.lift()
    async with algorithm.target.executor:
        report = await study.run()
    algorithm.run.store.records.put(KIND, f"{winner.generation:09d}", report.model_dump())
    return report


class _Study:
    def __init__(
        self,
        algorithm: Algorithm,
        winner: Snapshot,
        settings: AblationSettings,
        on_progress: OnProgress,
    ) -> None:
        self._algorithm, self._winner, self._settings = algorithm, winner, settings
        self._changes = find_changes(algorithm.start.with_full_scope(), winner)
        if not self._changes:
            raise SetupError(f"gen_{winner.generation} is the start: it has no change to undo")
        run = algorithm.run
        self._allowance: Allowance = Allowance(
            run,
            settings.dollars or run.settings.budget.dollars,
            lambda: on_progress(self._allowance.spent.evaluations, self._allowance.limit),
        )
        self._allowance.limit = settings.evaluations or math.inf
        self._probes = Probes(algorithm, winner, self._changes, self._allowance)
        # The run chose the winner for its luck on the first samples too, so they are left out.
        self._winner_samples = range(run.settings.samples, run.settings.samples)
        self._samples = settings.samples or run.settings.samples
        self._noise = 0.0
        self._results: dict[Subset, Results] = {}
        """Of all the probes with the present number of samples."""
        self._cut_short: str | None = None

    async def run(self) -> Report:
        try:
            await self._calibrate()
        except BudgetReached as reached:
            raise SetupError(
                f"the ablation {reached} on the start and the winner alone; raise it"
            ) from None
        kept, check = self._probes.everything, None
        try:
            kept, check = await self._search()
        except BudgetReached as reached:
            self._cut_short = str(reached)
        return self._report(kept, check, await self._commit(kept))

    async def _calibrate(self) -> None:
        """Measure the noise and the gain, which decide the samples, tolerance and budget."""
        settings, tasks = self._settings, len(self._probes.tasks)
        if noise.measure(await self._score_winner(PILOT_SAMPLES)):
            pilot = await self._score_winner(math.ceil(NOISY_PILOT_ATTEMPTS / tasks))
            self._noise = noise.measure(pilot)
        await self._loss(frozenset())
        wanted = settings.samples or max(self._samples, noise.samples_for(self._noise, self._gain))
        await self._use_samples(wanted)
        probes = min(BASE_PROBES + PROBES_PER_CHANGE * len(self._changes), MAX_DEFAULT_PROBES)
        default = self._allowance.spent.evaluations + probes * wanted * tasks
        self._allowance.limit = settings.evaluations or default

    async def _search(self) -> tuple[Subset, Check | None]:
        """A patch that fails its check was lucky, so the search starts over with more samples."""
        for attempt in range(ROUNDS):
            if attempt:
                log.info("A smaller patch failed its check on fresh samples.")
                await self._use_samples(2 * self._samples)
            kept = await self._shrink()
            if kept == self._probes.everything:
                return kept, None
            if check := await self._check(kept):
                return kept, check
        self._cut_short = f"{ROUNDS} smaller patches in a row failed their check on fresh samples"
        return self._probes.everything, None

    async def _shrink(self) -> Subset:
        jobs = self._samples * len(self._probes.tasks)
        at_once = math.ceil(self._probes.slots / jobs)
        shrinker = Shrinker(self._changes, self._loss, tolerance=self._tolerance, at_once=at_once)
        self._allowance.held_back = 2 * self._check_samples * len(self._probes.tasks)
        try:
            # Knowing each change's worth guides the search, but must leave room for it.
            if 2 * len(self._changes) * jobs <= self._allowance.evaluations_left:
                await shrinker.undo_each()
            await shrinker.shrink()
            await shrinker.undo_each()
        except BudgetReached as reached:
            self._cut_short = str(reached)
        self._allowance.held_back = 0
        return shrinker.kept

    async def _check(self, kept: Subset) -> Check | None:
        count, taken = self._check_samples, self._winner_samples.stop
        winner, minimal = await journal.finish_all(
            [
                self._probes.score(self._probes.everything, range(taken, taken + count)),
                self._probes.score(kept, range(self._samples, self._samples + count)),
            ]
        )
        fitness, reference = self._algorithm.fitness, self._require_score(winner)
        if minimal.score is not None and fitness(winner) - fitness(minimal) <= self._tolerance:
            return Check(samples=count, winner=reference, minimal=minimal.score)
        await self._score_winner(len(self._winner_samples) + count)  # No longer fresh.
        return None

    # Scores

    @property
    def _check_samples(self) -> int:
        return 2 * self._samples if self._noise else self._samples

    @property
    def _reference(self) -> Results:
        return self._results[self._probes.everything]

    @property
    def _gain(self) -> float:
        """Over the start. If that has no score, the winner's own size is the only scale."""
        fitness = self._algorithm.fitness
        gain = fitness(self._reference) - fitness(self._results[frozenset()])
        return gain if math.isfinite(gain) else fitness(self._reference)

    @property
    def _tolerance(self) -> float:
        if (given := self._settings.tolerance) is None:
            given = noise.margin(self._noise, self._samples)
        elif self._settings.tolerance_is_share:
            given *= abs(self._gain)
        return max(given, ROUNDING * abs(self._reference.score or 0.0))

    async def _use_samples(self, samples: int) -> None:
        start = await self._probes.score(frozenset(), range(samples))
        self._noise = noise.measure(await self._score_winner(2 * samples))
        self._results = {self._probes.everything: self._reference, frozenset(): start}
        self._samples = samples

    async def _score_winner(self, at_least: int) -> Results:
        taken = self._winner_samples
        samples = range(taken.start, max(taken.stop, taken.start + at_least))
        results = await self._probes.score(self._probes.everything, samples)
        self._require_score(results)
        self._winner_samples, self._results[self._probes.everything] = samples, results
        return results

    def _require_score(self, winner: Results) -> float:
        if winner.score is None:
            cause = first_line((winner.failure and winner.failure.error_message) or "")
            raise SetupError(
                f"gen_{self._winner.generation} has no score to keep: an evaluation of it ended as "
                f"{winner.status}{f' ({cause})' if cause else ''}"
            )
        return winner.score

    async def _loss(self, subset: Subset) -> float:
        results = self._results[subset] = await self._probes.score(subset, range(self._samples))
        return self._algorithm.fitness(self._reference) - self._algorithm.fitness(results)

    # The result

    async def _commit(self, kept: Subset) -> Snapshot:
        """The patch is a candidate, so that every command takes `minimal` as a revision."""
        algorithm, draft = self._algorithm, self._probes.snapshot(kept)
        candidates, name = algorithm.run.candidates, f"gen_{self._winner.generation}"
        minimal = draft if draft.commit_id else candidates.original_of(draft, cosmetic=False)
        if minimal is None:
            results = self._results[kept]
            sources = sorted({self._changes[index].generation for index in kept})
            message = (
                f"Keep {len(kept)} of the {len(self._changes)} changes in {name}\n\n"
                f"They come from {', '.join(f'gen_{each}' for each in sources)}."
            )
            outside = journal.Step(journal.OUTSIDE_STEPS, algorithm.run.settings.seed)
            with journal.following(journal.Thread(outside)):
                minimal = candidates.publish(
                    draft, message=message, trailers={"Operator": "ablate"}, other_parents=()
                )
            algorithm.record(minimal, results, f"the minimal patch of {name}")
        bookmark(BRANCH, minimal)
        return minimal

    def _report(self, kept: Subset, check: Check | None, minimal: Snapshot) -> Report:
        algorithm, start = self._algorithm, self._results[frozenset()]
        return Report(
            start=_standing(algorithm.start, start.score),
            winner=_standing(self._winner, self._reference.score),
            minimal=_standing(minimal, check.minimal if check else self._reference.score),
            changes=tuple(self._finding(n, each, kept) for n, each in enumerate(self._changes)),
            over=start.coverage(train=algorithm.train, dev=algorithm.dev),
            noise=self._noise,
            tolerance=self._tolerance,
            check=check,
            cut_short=self._cut_short,
            evaluations=self._allowance.spent.evaluations,
            cost=self._allowance.spent.evaluation_cost,
        )

    def _finding(self, index: int, change: Change, kept: Subset) -> Finding:
        return Finding(
            path=change.path,
            kind=change.kind,
            line=change.new_line + 1 if change.kind == "lines" else None,
            removed=clip(b"".join(change.removed).decode(errors="replace"), MAX_SHOWN_CHARS),
            added=clip(b"".join(change.added).decode(errors="replace"), MAX_SHOWN_CHARS),
            generation=change.generation,
            subject=self._algorithm.get(change.generation).message,
            kept=index in kept,
            from_winner=self._undone(index, self._probes.everything),
            from_minimal=self._undone(index, kept) if index in kept else None,
        )

    def _undone(self, index: int, subset: Subset) -> Undone | None:
        if (results := self._results.get(subset - {index})) is None:
            return None
        fitness, failure = self._algorithm.fitness, results.failure
        return Undone(
            status=results.status,
            score=results.score,
            loss=None if failure else fitness(self._results[subset]) - fitness(results),
            error=first_line(failure.error_message or "") or None if failure else None,
        )


def _standing(candidate: Snapshot, score: float | None) -> Standing:
    return Standing(
        generation=candidate.generation or 0, commit=candidate.commit_id or "", score=score
    )
