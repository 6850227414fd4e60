"""Driving an algorithm from start to summary."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from germline.evolve import journal
from germline.evolve.algorithm import Algorithm
from germline.evolve.candidates import Candidate, read_candidate
from germline.evolve.comparison import Comparison, compare
from germline.evolve.errors import BudgetReached, GermlineError, Refused, SetupError
from germline.evolve.seen import keep_test_unseen
from germline.evolve.start import start_problem
from germline.evolve.summary import Progress, State, Summary
from germline.evolve.text import first_line
from germline.store import Snapshot

log = logging.getLogger("germline")

REFRESH_SECONDS = 0.5


async def drive(
    algorithm: Algorithm, on_progress: Callable[[Summary], object] = lambda summary: None
) -> Summary:
    """Search until the algorithm or its budget ends. Cancelling it leaves a resumable run."""
    run, executor = algorithm.run, algorithm.target.executor

    def report(state: State, reason: str | None = None, test: Comparison | None = None) -> Summary:
        if reason:
            log.info("The run is %s: %s", state, reason)
        run.report(Progress(state=state, reason=reason, evaluator=executor.fingerprint, test=test))
        return run.refresh()

    algorithm.check()
    report("running")
    work = asyncio.create_task(_search_and_test(algorithm))
    try:
        while not (await asyncio.wait([work], timeout=REFRESH_SECONDS))[0]:
            on_progress(run.refresh())
        return report("finished", *work.result())
    except BaseException as error:
        work.cancel()
        await asyncio.wait([work])
        if isinstance(error, Exception):
            report("failed", str(error))
        else:
            report("interrupted", "it was told to stop")
        raise


async def _search_and_test(algorithm: Algorithm) -> tuple[str, Comparison | None]:
    target, benchmark = algorithm.target, algorithm.benchmark
    test = benchmark.test if benchmark else ()
    algorithm.run.meter.reserve(2 * len(test) * algorithm.run.settings.samples)
    async with target.executor:
        reason = await _search(algorithm)
        if algorithm.proposals.failure:
            raise GermlineError(algorithm.proposals.failure)
        algorithm.run.store.best = algorithm.leader
        if target.activate:
            target.activate(algorithm.leader)
        if not (benchmark and test):
            return reason, None
        algorithm.run.meter.lift()
        start = await algorithm.evaluate(algorithm.start, test)
        winner = await algorithm.evaluate(algorithm.leader, test)
        before, after = benchmark.summarise(start), benchmark.summarise(winner)
        figures = {name: (before[name], after[name]) for name in before}
        return reason, compare(start, winner).model_copy(update={"figures": figures})


async def _search(algorithm: Algorithm) -> str:
    """Run `evolve` to its end, and say what ended it."""
    run = algorithm.run
    if algorithm.benchmark:
        keep_test_unseen(run.store, algorithm.benchmark)
    algorithm.recall_leader()
    with journal.following(journal.Thread(journal.Step(journal.OUTSIDE_STEPS, run.settings.seed))):
        try:
            await _conclude(algorithm, await algorithm.evolve())
        except BudgetReached as reached:
            return str(reached)
        except Refused as refusal:
            raise SetupError(
                f"{type(algorithm).__name__} met a refusal outside any step: {refusal}\n"
                "To carry on past one, make each proposal in `with self.step():`."
            ) from None
    if (last := algorithm.proposals.last_refusal) and not run.store.latest_generation:
        return f"no proposal made a candidate. The last: {first_line(last)}"
    return "the algorithm finished"


async def _conclude(algorithm: Algorithm, winner: Snapshot) -> None:
    """Take the winner, and score it and the start if `evolve` has not recorded them."""
    if not isinstance(winner, Snapshot) or winner.generation is None:
        raise SetupError(f"{type(algorithm).__name__}.evolve must return a committed snapshot")
    algorithm.leader = winner
    algorithm.save_members()
    ends, evaluator = (algorithm.start, winner), algorithm.target.executor.fingerprint
    if any(algorithm.run.candidates.read(each).evaluator != evaluator for each in ends):
        for each in ends:
            algorithm.record(each, await algorithm.evaluate(each))


async def reevaluate(
    algorithm: Algorithm, named: Sequence[Snapshot] = ()
) -> list[tuple[Candidate, Candidate]]:
    """Score candidates afresh, by default the population, and choose the leader again.

    Returns each one's record before and after.
    """
    run, executor = algorithm.run, algorithm.target.executor
    population = {algorithm.start, algorithm.leader, *algorithm.members.values()}
    chosen = sorted(set(named) or population, key=lambda each: each.generation or 0)
    before = [read_candidate(run.store, each) for each in chosen]
    # The leader can be chosen only among scores of one evaluator, so the population is scored too.
    contenders = sorted(population.union(chosen), key=lambda each: each.generation or 0)
    run.meter.lift()
    start, forget = algorithm.start, algorithm.evaluations.forget
    async with executor:
        # The start goes first, so that a broken set-up costs no other candidate its score.
        if start in chosen:
            forget(start)
        if problem := start_problem(await algorithm.evaluate(start), run.settings):
            forget(start)
            raise SetupError(problem)
        for snapshot in set(chosen) - {start}:
            forget(snapshot)
        scored = await journal.finish_all([algorithm.evaluate(each) for each in contenders])
    for snapshot, results in zip(contenders, scored, strict=True):
        algorithm.record(snapshot, results)
        algorithm.promote(snapshot, results)
    algorithm.save_members()
    run.report(Progress(state="finished", reason="scored again", evaluator=executor.fingerprint))
    run.refresh()
    return [
        (old, read_candidate(run.store, each)) for old, each in zip(before, chosen, strict=True)
    ]
