"""Ending a command cleanly on Ctrl-C, SIGTERM or a closed terminal."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable


def run_until_signalled(work: Callable[[], Awaitable[None]]) -> None:
    """The first signal cancels the work, and the process then exits with that signal's status."""
    received: list[int] = []

    async def listening() -> None:
        task = asyncio.current_task()

        def stop(number: int) -> None:
            if task and not received:
                task.cancel()
            received.append(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await work()

    try:
        asyncio.run(listening())
    except asyncio.CancelledError:
        sys.exit(128 + received[0])
