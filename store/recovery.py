"""Healing after a kill or a power cut. It runs whenever a writer finds itself alone.

The log puts every candidate, record and branch move in one order. Recovery keeps the longest start
of it that is whole, and makes the refs agree with that.
"""

import contextlib
import json
import os
import time
import zlib
from pathlib import Path

from germline.store import commits, disk, refs, wal
from germline.store.journal import Journal
from germline.store.objects import Objects
from germline.store.population import BEST, POPULATION
from germline.store.records import BRANCHES, GENERATIONS, generation_key


def remove_debris(git_dir: Path) -> None:
    """Delete stale locks, abandoned temporary files and loose objects that were cut short."""
    for lock in [*git_dir.glob("refs/**/*.lock"), git_dir / "packed-refs.lock"]:
        refs.outwait(lock)
    for pattern in ("packed-refs.new", "objects/tmp_obj_*", "fast_import_crash_*"):
        for path in git_dir.glob(pattern):
            path.unlink(missing_ok=True)
    for path in git_dir.glob("objects/pack/*tmp[_-]*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > 3600:  # A newer one may be a running git's.
                path.unlink()
    for path in git_dir.glob("objects/??/" + "?" * 38):
        try:
            zlib.decompress(path.read_bytes())
        except (zlib.error, FileNotFoundError):
            path.unlink(missing_ok=True)


def cut_log(journal: Journal, objects: Objects) -> None:
    """Drop the first transaction that is torn or lacks an object, and all that follow it."""
    batch, kept, sealed = journal.batches.count(), set(), True
    while sealed and (path := journal.log_dir / str(batch)).exists():
        data, whole = path.read_bytes(), 0
        for transaction, end in wal.parse(data):
            if not all(oid in objects for oid in (*transaction.needs, *transaction.keeps)):
                break
            whole = end
        sealed = data[whole:] == wal.SEAL
        if not sealed and whole < len(data):
            os.truncate(path, whole)
            disk.sync(path)
        kept.add(path)
        batch += 1
    for path in set(journal.log_dir.iterdir()) - kept:
        path.unlink()


def restore_refs(journal: Journal, objects: Objects, references: refs.Refs, crashed: bool) -> None:
    def recorded(kind: str, key: str) -> str | None:
        record = journal.get(kind, key)
        return json.loads(record)[2] if record else None

    last = journal.page(GENERATIONS, "", None, reverse=True, size=1)
    latest = int(last[0][0]) if last else -1

    for generation in range(latest, -1, -1):
        name = refs.tag(generation)
        if (oid := references.read(name)) and oid == references.read_packed(name):
            break  # Packed refs are durable, and all earlier tags were packed with this one.
        if not oid and (oid := recorded(GENERATIONS, generation_key(generation))):
            references.write(name, oid)

    if crashed:
        _drop_tags_after(latest, references)
    else:
        # A mirror of a live run has candidates that its records do not know yet.
        while oid := references.read(refs.tag(latest + 1)):
            latest += 1
            key = generation_key(latest)
            record = json.dumps([GENERATIONS, key, oid], separators=(",", ":")).encode()
            journal.append(wal.Transaction([record]), [(GENERATIONS, key)])
        journal.seal()
        return

    def is_a_persons(oid: str | None) -> bool:
        if not oid or oid not in objects:
            return False
        return not commits.parse(oid, objects.read(oid)).author.startswith("Germline <")

    members = refs.BRANCHES + POPULATION
    branches = {BEST, *(POPULATION + name for name in references.under(members))}
    branches |= {name.removeprefix(refs.BRANCHES) for name in references.loose(members)}
    branches |= {key for key, _ in journal.page(BRANCHES, "", None, reverse=False, size=1 << 60)}
    wanted = {branch: recorded(BRANCHES, branch) for branch in branches}
    wanted[BEST] = wanted[BEST] or references.read(refs.tag(0))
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


def _drop_tags_after(latest: int, references: refs.Refs) -> None:
    prefix = refs.tag(0)[:-1]
    numbers = (name.removeprefix(prefix) for name in references.loose("refs/tags/"))
    lost = {int(number) for number in numbers if number.isdecimal() and int(number) > latest}
    while references.read_packed(refs.tag(latest + 1)):
        latest += 1
        lost.add(latest)
    for generation in sorted(lost, reverse=True):
        references.delete(refs.tag(generation))
