"""The agent that watches a run, says what holds it back, and adds ways to measure that.

Its work on a run is a line of commits, on the branch `population/analysis/<run>`.
"""

import asyncio
import logging
from itertools import islice
from pathlib import Path
from typing import Any, Self

from germline.adapters.evaluation.auxiliary import merge
from germline.adapters.service.history import Row, Standing, observation, row_key
from germline.adapters.service.instruments import Instruments, evaluators_in, path_of
from germline.adapters.service.ledger import Ledger
from germline.adapters.service.protocol import Analysis, Order
from germline.adapters.service.replies import read_reply
from germline.adapters.service.settings import AnalysisSettings
from germline.evolve.agent import Agent
from germline.evolve.edits import as_text
from germline.evolve.errors import BudgetReached, GermlineError
from germline.evolve.meter import Entry, Meter
from germline.evolve.prompts import render
from germline.evolve.results import Trajectory
from germline.evolve.settings import Budget
from germline.store import Snapshot, Store, StoreError

log = logging.getLogger("germline")

DIAGNOSIS = "diagnosis.md"
RULES = {"diagnosis": [DIAGNOSIS], "evaluators": [path_of("*")]}
RECENT, ANCESTORS, SHOWN_FILES = 30, 15, 8


class Analyst:
    """Without a `worker` it only keeps the record, and runs the evaluators that it has."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        settings: AnalysisSettings,
        instruments: Instruments,
        worker: Agent | None,
    ) -> None:
        self._store, self._ledger, self._settings = store, ledger, settings
        self._instruments, self._worker = instruments, worker
        self._meter = Meter(store, Budget(calls=settings.calls, dollars=settings.dollars))
        self._awake: dict[str, asyncio.Task[None]] = {}
        self._asking = asyncio.Lock()
        self._news = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._worker = None
        for task in self._awake.values():
            task.cancel()
        await asyncio.gather(*self._awake.values(), return_exceptions=True)

    async def measure(
        self, order: Order, snapshot: Snapshot, outcome: Trajectory, results_dir: Path
    ) -> Trajectory:
        """Add the figures of the evaluators that the agent has written for this run."""
        evaluators = evaluators_in(self._work(order.run.id))
        if outcome.status != "ok" or not evaluators:
            return outcome
        readings = [
            await self._instruments.read(name, source, snapshot)
            for name, source in evaluators.items()
        ]
        return merge(outcome, readings, results_dir)

    def observe(self, order: Order, outcome: Trajectory) -> list[Entry]:
        """The records that take in a new candidate. Write them, then call `consider`."""
        run = order.run.id
        if order.generation is None:
            return []
        if (known := self._row(run, order.generation)) and known.fingerprint == order.fingerprint:
            return []
        prefixes = tuple(f"{name}." for name in evaluators_in(self._work(run)))
        added = {key: value for key, value in outcome.metrics.items() if key.startswith(prefixes)}
        row = Row.of(order, order.outcome or observation(outcome), added)
        standing = (self._standing(run) or Standing(run=order.run)).after(row, order.run)
        return [
            ("row", row_key(run, row.generation), row.model_dump(mode="json")),
            ("standing", run, standing.model_dump(mode="json")),
            ("service", "latest_run", run),
        ]

    def consider(self, run: str) -> None:
        """Wake the agent if it is time. No job ever waits for it."""
        self._announce()
        standing = self._worker and run not in self._awake and self._standing(run)
        if standing and (occasion := standing.occasion(self._settings)):
            self._awake[run] = asyncio.create_task(self._wake(standing, occasion))

    async def analysis(self, run: str | None, after: int, seconds: float) -> Analysis:
        """A run's analysis, as soon as its version is not `after` or the time is up."""
        try:
            async with asyncio.timeout(seconds):
                while self._analysis(run).version == after:
                    await self._news.wait()
        except TimeoutError:
            pass
        return self._analysis(run)

    def _analysis(self, run: str | None) -> Analysis:
        run = run or self._store.records.get("service", "latest_run")
        standing, work = (self._standing(run), self._work(run)) if run else (None, None)
        if standing is None or work is None:
            return Analysis()
        rows = filter(None, (standing.best, standing.latest))
        return Analysis(
            version=standing.version,
            diagnosis=work.files[DIAGNOSIS].content.decode(),
            evaluators=list(evaluators_in(work)),
            metrics={f"gen_{row.generation}": row.added for row in rows if row.added},
        )

    async def _wake(self, standing: Standing, occasion: str) -> None:
        run = standing.run.id
        try:
            self._update(run, analysed_at=standing.candidates)
            await self._analyse(standing, occasion)
        except BudgetReached as reached:
            log.warning("The analysis agent has %s, and sleeps from now on.", reached)
            self._worker = None
        except (GermlineError, StoreError) as error:
            log.warning("An analysis of run %s failed: %s", run, error)
        finally:
            del self._awake[run]
        self.consider(run)

    async def _analyse(self, standing: Standing, occasion: str) -> None:
        run, best = standing.run.id, standing.best
        kept = evaluators_in(self._work(run))
        evidence = self._evidence(standing) | {"occasion": occasion, "evaluators": kept}
        diagnosis, written = await self._ask(evidence | {"failures": {}})
        passed, failures, figures = await self._try(written, kept, best)
        if failures:
            try:
                _, repaired = await self._ask(evidence | {"failures": failures})
            except GermlineError as error:  # The diagnosis is paid for, and stands.
                log.warning("The analysis agent could not repair its evaluators: %s", error)
            else:
                mended, _, more = await self._try(repaired, kept | passed, best)
                passed, figures = passed | mended, figures | more
        if not diagnosis and not passed:
            raise GermlineError("the model's reply held neither a diagnosis nor an evaluator")
        self._commit(run, occasion, diagnosis, passed)
        now = self._standing(run)
        assert now is not None
        if best and now.best and now.best.generation == best.generation:
            now.best.added |= figures
        self._update(run, version=now.version + 1, best=now.best)
        self._announce()
        log.info("Analysed run %s, since %s.", run, occasion)

    async def _ask(self, evidence: dict[str, Any]) -> tuple[str, dict[str, str]]:
        async with self._asking:  # One call at a time, so that the budget holds across runs.
            if self._worker is None:
                raise BudgetReached("used its budget")
            self._meter.admit_call()
            prompt = render(Analyst, "analysis", **evidence, settings=self._settings)
            reply = await self._worker.run(prompt)
            call = {"prompt": prompt, "reply": reply.output, "usage": reply.usage.model_dump()}
            self._meter.charge_call(reply, ("call", f"{self._meter.spent.usage.calls:09d}", call))
        if reply.status != "ok":
            raise GermlineError(reply.error_message)
        return read_reply(reply.output)

    async def _try(
        self, written: dict[str, str], kept: dict[str, str], best: Row | None
    ) -> tuple[dict[str, str], dict[str, tuple[str, str]], dict[str, Any]]:
        """Those that work on the best candidate, the others with why not, and the figures."""
        passed: dict[str, str] = {}
        figures: dict[str, Any] = {}
        failures = {}
        for name, source in islice(written.items(), self._settings.evaluators):
            if best is None or len({*kept, *passed, name}) > self._settings.evaluators:
                continue
            snapshot = self._ledger.snapshot(best.snapshot)
            reading = await self._instruments.read(name, source, snapshot)
            if reading.error or not reading.public:
                failures[name] = source, reading.error or "its metrics.json holds no figure"
            else:
                passed[name] = source
                figures |= reading.public
        return passed, failures, figures

    def _commit(self, run: str, occasion: str, diagnosis: str, evaluators: dict[str, str]) -> None:
        files = {path_of(name): source.encode() for name, source in evaluators.items()}
        message, work = f"Analyse, since {occasion}", self._work(run)
        if diagnosis or work is None:
            files[DIAGNOSIS] = diagnosis.encode()
        self._store.population[f"analysis/{run}"] = (
            work.edit(files, message=message)
            if work
            else self._store.create(files, RULES, message=message)
        )

    def _evidence(self, standing: Standing) -> dict[str, Any]:
        run, work = standing.run.id, self._work(standing.run.id)
        newest = islice(self._store.records.scan("row", f"{run}/", reverse=True), RECENT)
        lineage: list[Row] = []
        row = standing.best
        while row and len(lineage) < ANCESTORS:
            lineage.append(row)
            row = self._row(run, row.parents[0]) if row.parents else None
        program = self._instruments.program
        files = self._ledger.snapshot(lineage[0].snapshot).files if lineage else {}
        shown = sorted(files, key=lambda path: path != program)[:SHOWN_FILES]
        return {
            "run": standing.run,
            "program": program,
            "recent": [Row.model_validate(each) for _, each in newest][::-1],
            "lineage": lineage[::-1],
            "files": {path: text for path in shown if (text := as_text(files[path].content))},
            "previous": work.files[DIAGNOSIS].content.decode() if work else "",
        }

    def _work(self, run: str) -> Snapshot | None:
        return self._store.population.get(f"analysis/{run}")

    def _row(self, run: str, generation: int) -> Row | None:
        row = self._store.records.get("row", row_key(run, generation))
        return Row.model_validate(row) if row else None

    def _standing(self, run: str) -> Standing | None:
        standing = self._store.records.get("standing", run)
        return Standing.model_validate(standing) if standing else None

    def _update(self, run: str, **changes: object) -> None:
        standing = self._standing(run)
        assert standing is not None
        changed = standing.model_copy(update=changes)
        self._store.records.put("standing", run, changed.model_dump(mode="json"))

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()
