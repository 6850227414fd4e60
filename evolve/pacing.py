"""Running steps side by side, as many as the budget can see through."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from germline.evolve.errors import BudgetReached
from germline.evolve.meter import Meter
from germline.evolve.steps import Steps

_BRANCH_SECONDS = 0.9
"""In a quick search a slot changes hands several times within this, and its branch moves once."""


async def keep_going(
    take_step: Callable[[int], Coroutine[Any, Any, None]],
    steps: Steps,
    meter: Meter,
    *,
    at_once: int,
    evaluations_each: int,
    overtime: Callable[[], object],
) -> NoReturn:
    """Raise what ended the search, once every open step, which is paid for, has finished."""
    running: set[asyncio.Task[None]] = set()
    ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
    stop: BaseException | None = None

    def may_open() -> bool:
        if len(running) >= at_once:
            return False
        if stop or meter.reached(evaluations_needed=evaluations_each):
            if steps.interrupted:  # It may hold a reply or a candidate that is paid for.
                return True
            return not (stop or running) and bool(overtime())
        affordable = min(meter.generations_left, meter.evaluations_left / evaluations_each)
        return len(running) + 1 <= affordable

    async def move_branches() -> None:
        while True:
            await asyncio.sleep(_BRANCH_SECONDS)
            steps.move_branches()

    mover = asyncio.create_task(move_branches())
    mover.add_done_callback(ended.put_nowait)  # It ends only by failing.
    try:
        while True:
            while may_open():
                running.add(task := asyncio.create_task(take_step(steps.open())))
                task.add_done_callback(ended.put_nowait)
            if not running:
                raise stop or BudgetReached(meter.reached(evaluations_needed=evaluations_each))
            done = [await ended.get(), *(ended.get_nowait() for _ in range(ended.qsize()))]
            running.difference_update(done)
            for error in filter(None, (task.exception() for task in done)):
                if stop is None or isinstance(stop, BudgetReached):
                    stop = error
                if not isinstance(error, BudgetReached):
                    meter.halt(str(error))
    finally:
        for task in (mover, *running):
            task.cancel()
        await asyncio.gather(mover, *running, return_exceptions=True)
        steps.move_branches()
