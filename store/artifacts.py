"""Files that only records refer to, such as those an evaluation leaves in its results folder."""

import os
import stat
from collections.abc import Iterable, Mapping
from typing import Any

from germline.store import folders
from germline.store.disk import StrPath
from germline.store.errors import StoreError, explains_os_errors
from germline.store.files import File
from germline.store.paths import MAX_DEPTH
lazy from germline.store.snapshot import Snapshot
lazy from germline.store.store import Store

MAX_INLINE_BYTES = 4 << 10
MAX_FILE_BYTES = 10 << 20
MAX_TOTAL_BYTES = 50 << 20
MAX_NAMES = 1000
UNLISTED = "/"
"""A name that no file can have. It stands for those past `MAX_NAMES`."""

Manifest = Mapping[str, Mapping[str, Any]]
"""By path: `{"text"}`, `{"blob", "size"}`, or `{"omitted", "size"}` with the reason."""


class Artifacts:
    def __init__(self, store: Store) -> None:
        self._store, self._objects = store, store._trees.objects

    @explains_os_errors
    def collect(self, folder: StrPath) -> dict[str, dict[str, Any]]:
        """Keep a folder's files, and return a manifest to put in a record."""
        self._store._check_writable()
        manifest: dict[str, dict[str, Any]] = {}
        if os.path.islink(folder) or not os.access(f"{folder}/.", os.R_OK | os.X_OK):
            return manifest
        seen = total = 0

        def enters(found: folders.Found) -> bool:
            nonlocal seen
            seen += 1
            is_shallow = found.path.count("/") + 1 < MAX_DEPTH
            return found.is_readable and is_shallow and seen <= MAX_NAMES

        with folders.opened(folder) as root:
            for found in folders.walk(root, enters):
                seen += 1
                if seen > MAX_NAMES:
                    manifest[UNLISTED] = {"omitted": f"more than {MAX_NAMES} names", "size": 0}
                    break
                item = self._describe(found, MAX_TOTAL_BYTES - total)
                total += 0 if "omitted" in item else found.status.st_size
                manifest[self._store.secrets.redact(found.path)] = item
        return self._kept(dict(sorted(manifest.items())))

    def keep(self, draft: Snapshot, paths: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Keep files of a draft that may never be published, and return their manifest."""
        files = {path: draft.files[path] for path in paths}
        return self._kept({path: {"blob": f.id, "size": f.size} for path, f in files.items()})

    def read(self, manifest: Manifest, name: str) -> bytes:
        item = manifest.get(name)
        if item is None:
            raise StoreError(f"There is no artifact {name!r}")
        if "omitted" in item:
            raise StoreError(f"The artifact {name} was not kept: {item['omitted']}")
        text: str | None = item.get("text")
        return self._objects.read(item["blob"]) if text is None else text.encode()

    @explains_os_errors
    def restore(self, manifest: Manifest, folder: StrPath) -> None:
        """Write the files that were kept."""
        os.makedirs(folder, exist_ok=True)
        with folders.opened(folder) as root:
            for name, item in manifest.items():
                if "omitted" in item:
                    continue
                if {"", ".", ".."}.intersection(name.split("/")):
                    raise StoreError(f"{name!r} is not a path inside the folder")
                folders.put(root, name, File(self.read(manifest, name)))

    def _kept(self, manifest: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        if blobs := [item["blob"] for item in manifest.values() if "blob" in item]:
            self._store.records._append([], keeps=blobs)
        return manifest

    def _describe(self, found: folders.Found, room: int) -> dict[str, Any]:
        size = found.status.st_size
        if not stat.S_ISREG(found.status.st_mode):
            reason = "unreadable or too deep" if found.is_folder else "a link or a special file"
            return {"omitted": reason, "size": 0}
        # Small files always fit, so that bulky output cannot crowd out the metrics.
        if size > max(min(MAX_FILE_BYTES, room), MAX_INLINE_BYTES):
            return {"omitted": "too big for git", "size": size}
        try:
            content = self._store.secrets.redact_bytes(found.read().content)
        except StoreError, OSError:
            return {"omitted": "unreadable", "size": size}
        if size <= MAX_INLINE_BYTES:
            text = content.decode(errors="replace")
            if text.encode() == content:
                return {"text": text}
        return {"blob": self._objects.write("blob", content), "size": len(content)}
