"""Copying at one stroke the pages that a forked job is about to write to.

A fork shares the warden's memory, and stops for the kernel at its first write to each page. Jobs
write to nearly the same ones, mostly to count references, so the first few show which.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import re
import struct

from .kernel import LINUX, libc

_PROCESS_MADVISE, _THIS_THREAD, _POPULATE_WRITE = 440, -10000, 23
_MOST_RANGES = 1024
_LARGEST_AREA = 64 << 20
_SURVEYS = 3
_AREA = re.compile(r"^(\w+)-(\w+) rw-p", re.MULTILINE)
# The top byte of an entry in /proc/self/pagemap has these for "present" and "exclusively mapped".
_AS_DIGITS = bytes(b"01"[byte & 0x81 == 0x81] for byte in range(256))


class Pages:
    """Only what all surveyed jobs wrote to is copied, so none can burden the jobs after it."""

    def __init__(self) -> None:
        can_copy = LINUX and _copy(b"") == 0  # Since Linux 6.15.
        self._surveys_left = _SURVEYS if can_copy else 0
        self._areas = _own_areas() if can_copy else []
        self._count = sum(map(len, self._areas))
        self._common = (1 << self._count) - 1
        self._survey: mmap.mmap | None = None
        self._ranges: list[bytes] = []

    def before_job(self) -> None:
        if self._surveys_left:
            self._survey = mmap.mmap(-1, self._count)

    def copy(self) -> None:
        """In the job, as it starts."""
        for ranges in self._ranges:
            _copy(ranges)

    def report(self) -> None:
        """In the job, as it ends."""
        if self._survey is not None:
            with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", 0) as table:
                for area in self._areas:
                    entries = os.pread(table.fileno(), 8 * len(area), 8 * area.start)
                    self._survey.write(entries[7::8])

    def after_job(self) -> None:
        if self._survey is None:
            return
        with self._survey as survey:
            written, self._survey = int(survey[:].translate(_AS_DIGITS), 2), None
        if written:  # A job that was ended, or ran another program, has reported nothing.
            self._common &= written
            self._surveys_left -= 1
            if not self._surveys_left:
                self._ranges = self._common_ranges()

    def _common_ranges(self) -> list[bytes]:
        digits, ranges = f"{self._common:0{self._count}b}", []
        for area in self._areas:
            for run in re.finditer("1+", digits[: len(area)]):
                start, count = area[run.start()], len(run[0])
                ranges.append(struct.pack("PN", start * mmap.PAGESIZE, count * mmap.PAGESIZE))
            digits = digits[len(area) :]
        firsts = range(0, len(ranges), _MOST_RANGES)
        return [b"".join(ranges[first : first + _MOST_RANGES]) for first in firsts]


def _own_areas() -> list[range]:
    """The numbers of the private, writable pages. Large areas hold data, not objects."""
    with open("/proc/self/maps", errors="replace") as file:
        spans = [(int(start, 16), int(end, 16)) for start, end in _AREA.findall(file.read())]
    return [
        range(start // mmap.PAGESIZE, end // mmap.PAGESIZE)
        for start, end in spans
        if end - start <= _LARGEST_AREA
    ]


def _copy(ranges: bytes) -> int:
    """What this fails to copy is copied when it is written to."""
    count = len(ranges) // struct.calcsize("PN")
    return int(libc.syscall(_PROCESS_MADVISE, _THIS_THREAD, ranges, count, _POPULATE_WRITE, 0))
