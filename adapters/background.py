"""Running a coroutine from plain code, also where an event loop is running, as in a notebook."""

import asyncio
import concurrent.futures.thread  # noqa: F401  Its exit hook must be older than ours.
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

from germline.evolve.errors import GermlineError


class Background[T]:
    """A coroutine with a thread and an event loop of its own, which end when it does."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = runner.get_loop()
        self._task = self._loop.create_task(work)
        self._ended: Future[None] = Future()
        threading.Thread(target=self._run, args=[runner], name="germline", daemon=True).start()
        # By the time of `atexit`, the thread pools that a clean stop needs are gone.
        threading._register_atexit(self.cancel)  # type: ignore[attr-defined]

    def result(self) -> T:
        """Wait for the end. If the wait is interrupted, the work is stopped cleanly."""
        try:
            self._ended.result()
        except BaseException:
            self.cancel()
            raise
        if self._task.cancelled():
            raise GermlineError("the search was stopped before its end")
        return self._task.result()

    def cancel(self) -> None:
        self.soon(self._task.cancel)
        self._ended.result()

    def soon(self, callback: Callable[[], object]) -> None:
        """Call a function on its loop, unless that has ended."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    def call[Answer](self, work: Coroutine[Any, Any, Answer]) -> Answer:
        """Run another coroutine beside it, and wait for that one."""
        try:
            answer = asyncio.run_coroutine_threadsafe(work, self._loop)
        except RuntimeError:
            work.close()
        else:
            either: list[Future[Any]] = [answer, self._ended]
            wait(either, return_when=FIRST_COMPLETED)
            if answer.done() and not answer.cancelled():
                return answer.result()
        self.result()
        raise GermlineError("the search has been closed")

    def _run(self, runner: asyncio.Runner) -> None:
        try:
            with runner:
                runner.run(asyncio.wait([self._task]))
        finally:
            self._ended.set_result(None)
