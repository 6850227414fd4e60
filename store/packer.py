"""Keeping the repository small and quick as it grows, at a flat cost per candidate."""

import contextlib
import threading
import time
from pathlib import Path

from germline.store import refs
from germline.store.disk import FileLock
from germline.store.errors import StoreError
from germline.store.git import git_while_we_live

_MAX_PACKS, _MAX_LOOSE_OBJECTS, _MAX_LOOSE_TAGS = 48, 4000, 1000
_WORTH_PACKING_AT_CLOSE = 64
# Git's window of 10 takes twice as long, for a pack that is a few percent smaller.
_REPACK_OPTIONS = ("-dqn", "--geometric=2", "--window=3", "--threads=1", "--no-write-bitmap-index")


class Packer:
    def __init__(self, git_dir: Path, references: refs.Refs) -> None:
        self._git_dir, self._refs = git_dir, references
        self.lock = FileLock(git_dir / "germline/pack")
        self.loose_objects = 0
        self._thread: threading.Thread | None = None

    def start_if_due(self) -> None:
        if self._thread and self._thread.is_alive():
            return
        if self.loose_objects > _MAX_LOOSE_OBJECTS or self._packs() > _MAX_PACKS:
            self._thread = threading.Thread(target=self._pack, args=[_MAX_LOOSE_TAGS], daemon=True)
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def finish(self) -> None:
        if self.loose_objects > _WORTH_PACKING_AT_CLOSE or self._packs() > _MAX_PACKS // 2:
            self._pack(0)

    def _packs(self) -> int:
        return len(list(self._git_dir.glob("objects/pack/*.idx")))

    def _pack(self, spare_tags: int) -> None:
        with self.lock:
            with contextlib.suppress(FileNotFoundError):
                if time.time() - (self._git_dir / "gc.pid").stat().st_mtime < 600:
                    return  # The user's own `git gc` is at it.
            self.loose_objects = 0
            tags = threading.Thread(target=self._pack_tags, args=[spare_tags], daemon=True)
            tags.start()
            # Nothing depends on packing, so if it fails, next time will do.
            with contextlib.suppress(StoreError, OSError):
                git_while_we_live(self._git_dir, "repack", *_REPACK_OPTIONS)
            tags.join()

    def _pack_tags(self, spare: int) -> None:
        with contextlib.suppress(StoreError, OSError):
            if len(self._refs.loose("refs/tags/")) > spare:
                refs.outwait(self._git_dir / "packed-refs.lock")
                git_while_we_live(self._git_dir, "pack-refs")
