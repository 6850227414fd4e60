"""Reading a job's output as it comes, keeping only its start and its end."""

import asyncio
import os


class Capture:
    """A pipe, to whose `inlet` the job writes."""

    def __init__(self, limit: int) -> None:
        self._outlet, self.inlet = os.pipe()
        self._half = max(limit // 2, 1)
        self._kept = bytearray()
        self._dropped = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        os.set_blocking(self._outlet, False)

    def follow(self) -> None:
        """Read from now on. Until then, a job that has filled the pipe waits."""
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._outlet, self._read)

    def close(self) -> bytes:
        """Return what was kept."""
        # A pipe holds at most 1 MB, and a job that is being cancelled may still be writing.
        for _ in range(17):
            if not self._read():
                break
        if self._loop:
            self._loop.remove_reader(self._outlet)
        os.close(self._outlet)
        os.close(self.inlet)
        if self._dropped:
            self._kept[self._half : self._half] = (
                f"\n[{self._dropped:,} bytes left out; see sandbox.output_mb]\n".encode()
            )
        return bytes(self._kept)

    def _read(self) -> bool:
        try:
            self._kept += os.read(self._outlet, 65536)  # Never empty, since `inlet` is still open.
        except BlockingIOError:
            return False
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._dropped += excess
        return True
