"""A run's progress on standard error: one line, redrawn on a terminal and repeated elsewhere."""

import logging
import shutil
import sys
import time
from collections import deque

from germline.adapters.cli import terminal
from germline.evolve.settings import Budget
from germline.evolve.summary import Summary

RATE_WINDOW = 240
"""Updates over which the pace is averaged."""
SECONDS_BETWEEN_LINES = 2.0


class Progress(logging.Handler):
    """Also prints the log's warnings, clear of the line."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.budget = Budget()
        self._live = sys.stderr.isatty()
        self._history: deque[Summary] = deque(maxlen=RATE_WINDOW)
        self._printed = (0.0, -1)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, text: str) -> None:
        self.clear()
        print(terminal.printable(text), file=sys.stderr)

    def update(self, summary: Summary) -> None:
        self._history.append(summary)
        when, evaluations = self._printed
        if self._live:
            line = self._line(summary)[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif summary.evaluations != evaluations and time.monotonic() > when + SECONDS_BETWEEN_LINES:
            self._printed = (time.monotonic(), summary.evaluations)
            self.say(self._line(summary))

    def clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _line(self, now: Summary) -> str:
        last = self.budget.generations
        rate = self._pace("generations")
        left = self._seconds_left(now)
        parts = [
            f"gen {now.generations}" + (f"/{last}" if last is not None else ""),
            f"best {terminal.score(now.best_score)}",
            rate
            and (f"{rate:.1f} candidates/s" if rate >= 1 else f"{60 * rate:.1f} candidates/min"),
            f"{now.model_calls} calls" if now.model_calls else "",
            terminal.dollars(now.cost) + (" + unpriced calls" if now.unpriced_calls else ""),
            "" if left is None else f"{terminal.duration(left)} left",
        ]
        return " | ".join(str(part) for part in parts if part)

    def _pace(self, figure: str) -> float:
        first, last = self._history[0], self._history[-1]
        elapsed = last.seconds - first.seconds
        return (getattr(last, figure) - getattr(first, figure)) / elapsed if elapsed else 0.0

    def _seconds_left(self, now: Summary) -> float | None:
        limits = {
            "generations": self.budget.generations,
            "evaluations": self.budget.evaluations,
            "model_calls": self.budget.calls,
            "cost": self.budget.dollars,
            "seconds": self.budget.seconds,
        }
        estimates = (
            max(0.0, (limit - getattr(now, figure)) / pace)
            for figure, limit in limits.items()
            if limit is not None and (pace := self._pace(figure))
        )
        return min(estimates, default=None)
