"""Reading a job's output as it comes, keeping only its start and its end."""

import asyncio
import contextlib
import os


class Capture:
    """A pipe, to whose `inlet` the job writes."""

    def __init__(self, limit: int) -> None:
        self._outlet, self.inlet = os.pipe()
        self._half = max(limit // 2, 1)
        self._kept = bytearray()
        self._dropped = 0
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._outlet, False)
        self._loop.add_reader(self._outlet, self._read)

    def close(self) -> bytes:
        """Return what was kept."""
        # A pipe holds at most 1 MB, and a job that is being cancelled may still be writing.
        for _ in range(17):
            if not self._read():
                break
        self._loop.remove_reader(self._outlet)
        os.close(self._outlet)
        os.close(self.inlet)
        if self._dropped:
            self._kept[self._half : self._half] = (
                f"\n[{self._dropped:,} bytes left out; see sandbox.output_mb]\n".encode()
            )
        return bytes(self._kept)

    def _read(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            self._kept += os.read(self._outlet, 65536)  # Never empty, since `inlet` is still open.
            if (excess := len(self._kept) - 2 * self._half) > 0:
                del self._kept[self._half : self._half + excess]
                self._dropped += excess
            return True
        return False
