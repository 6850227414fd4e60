"""Healing after a kill or a power cut. It runs whenever a writer finds itself alone.

The log puts every candidate, record and branch move in one order. Recovery keeps the longest start
of it that is whole, and makes the refs agree with that.
"""

import contextlib
import os
import time
import zlib
from itertools import count, takewhile
from pathlib import Path

from germline.store import commits, disk, refs, wal
from germline.store.journal import Journal
from germline.store.objects import Objects
from germline.store.population import BEST, POPULATION
from germline.store.records import BRANCHES, GENERATIONS, generation_key
from germline.store.secrets import Secrets


def remove_debris(git_dir: Path) -> None:
    """Delete stale locks, abandoned temporary files and loose objects that were cut short."""
    for lock in [*git_dir.glob("refs/**/*.lock"), git_dir / "packed-refs.lock"]:
        refs.outwait(lock)
    for pattern in ("packed-refs.new", "tmp_obj_*", "fast_import_crash_*"):
        for path in git_dir.glob(pattern):
            path.unlink(missing_ok=True)
    for path in git_dir.glob("objects/pack/*tmp[_-]*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > 600:  # A newer one may be a running git's.
                path.unlink()
    # A dead import's claim on a pack's name stops the same import. A person's `.keep` stays.
    for path in git_dir.glob("objects/pack/*.keep"):
        with contextlib.suppress(FileNotFoundError):
            if path.read_bytes() == b"fast-import" or not path.with_suffix(".pack").exists():
                path.unlink()
    for path in git_dir.glob("objects/??/" + "?" * 38):
        try:
            zlib.decompress(path.read_bytes())
        except zlib.error, FileNotFoundError:
            path.unlink(missing_ok=True)


def cut_log(journal: Journal, objects: Objects) -> None:
    """Drop the first transaction that is torn or lacks an object, and all that follow it."""
    batch, kept, sealed = journal.batches.count(), set(), True
    while sealed and (path := journal.log_dir / str(batch)).exists():
        data = path.read_bytes()
        whole = max((end for _, end in wal.parse(data, objects.is_intact)), default=0)
        sealed = data[whole:] == wal.SEAL
        if not sealed and whole < len(data):
            os.truncate(path, whole)
            disk.sync(path)
        kept.add(path)
        batch += 1
    for path in set(journal.log_dir.iterdir()) - kept:
        path.unlink()


def restore_refs(journal: Journal, objects: Objects, references: refs.Refs, crashed: bool) -> None:
    last = journal.page(GENERATIONS, "", None, reverse=True, size=1)
    latest = int(last[0][0]) if last else -1
    numbers = (name.removeprefix(refs.TAGS) for name in references.loose("refs/tags/"))
    unpacked = {int(number) for number in numbers if number.isdecimal()}
    # Packed refs are durable, and tags are packed oldest first.
    for generation in range(latest, -1, -1):
        if references.read_packed(refs.tag(generation)):
            break
        unpacked.add(generation)
    for generation in sorted(unpacked):
        if not references.read(name := refs.tag(generation)):
            if oid := _recorded(journal, GENERATIONS, generation_key(generation)):
                references.write(name, oid)
            else:
                references.delete(name)

    unrecorded = list(takewhile(lambda n: references.read(refs.tag(n)), count(latest + 1)))
    if crashed:
        for generation in sorted({*unrecorded, *(n for n in unpacked if n > latest)}, reverse=True):
            references.delete(refs.tag(generation))
        _restore_branches(journal, objects, references)
        return
    # A mirror that was made while its run was live has refs that are ahead of its records.
    entries = [(GENERATIONS, generation_key(n), references.read(refs.tag(n))) for n in unrecorded]
    # And a person may have moved a branch, which the next recovery must not undo.
    for branch in _branches(journal, references):
        oid = references.read(refs.BRANCHES + branch)
        if oid != _recorded(journal, BRANCHES, branch):
            entries.append((BRANCHES, branch, oid))
    for entry in entries:
        journal.append(wal.Transaction([Secrets().to_json(entry).encode()]))


def _restore_branches(journal: Journal, objects: Objects, references: refs.Refs) -> None:
    def is_a_persons(oid: str | None) -> bool:
        if not oid or not objects.is_intact(oid):
            return False
        return commits.parse(oid, objects.read(oid)).author != commits.AUTHOR

    wanted = {name: _recorded(journal, BRANCHES, name) for name in _branches(journal, references)}
    # Deletions first, as one branch may have taken the name of another's folder.
    for branch, oid in sorted(wanted.items(), key=lambda item: item[1] is not None):
        name = refs.BRANCHES + branch
        current = references.read(name)
        if (current and current == oid) or is_a_persons(current):
            continue
        if oid:
            references.write(name, oid)
        else:
            references.delete(name)


def _branches(journal: Journal, references: refs.Refs) -> set[str]:
    """The store's own branches, whether a ref or only a record tells of them."""
    members = refs.BRANCHES + POPULATION
    branches = {BEST, *(POPULATION + name for name in references.under(members))}
    branches |= {name.removeprefix(refs.BRANCHES) for name in references.loose(members)}
    recorded = journal.page(BRANCHES, "", None, reverse=False, size=1 << 60)
    return branches | {name for name, _ in recorded}


def _recorded(journal: Journal, kind: str, key: str) -> str | None:
    record = journal.get(kind, key)
    return wal.value_of(record) if record else None
