"""A results folder on its way from the machine that made it to the run that asked for it."""

import io
import tarfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from germline.adapters.evaluation import results_folder
from germline.evolve.errors import MachineryError
from germline.store import File, folders

MAX_BYTES = 2 << 30
_GZIP = 31


def pack(folder: Path, redact: Callable[[bytes], bytes] = bytes) -> bytes:
    """The plain files of a folder that has been tidied, as a gzipped tar."""
    plain = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return pack_files({str(path.relative_to(folder)): path for path in plain}, redact)


def pack_files(paths: Mapping[str, Path], redact: Callable[[bytes], bytes] = bytes) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, path in sorted(paths.items()):
            member, content = tarfile.TarInfo(name), redact(path.read_bytes())
            member.size, member.mode = len(content), path.stat().st_mode & 0o777
            archive.addfile(member, io.BytesIO(content))
    return zlib.compress(buffer.getbuffer(), level=1, wbits=_GZIP)


def unpack(packed: bytes, folder: Path) -> None:
    """Make the folder hold what was packed. A bad archive is refused before anything is written."""
    try:
        files = _read(packed)
    except (tarfile.TarError, zlib.error, ValueError, RecursionError) as error:
        raise MachineryError(f"the results that came back are unusable: {error}") from None
    results_folder.make_empty(folder)
    with folders.opened(folder) as root:
        for name, file in files.items():
            folders.put(root, name, file)


def _read(packed: bytes) -> dict[str, File]:
    inflater = zlib.decompressobj(_GZIP)
    content = inflater.decompress(packed, MAX_BYTES)
    if not inflater.eof:
        raise ValueError(f"they are cut short, or larger than {MAX_BYTES >> 30} GiB")
    files: dict[str, File] = {}
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive):
            if count >= results_folder.MAX_ENTRIES + len(results_folder.LOGS):
                raise ValueError("they are too many")
            if member.type != tarfile.REGTYPE or member.issparse() or not _is_inside(member.name):
                raise ValueError(f"{member.name!r:.200} is not a plain file inside the folder")
            file = archive.extractfile(member)
            assert file is not None
            files[member.name] = File(file.read(), executable=bool(member.mode & 0o100))
    return files


def _is_inside(name: str) -> bool:
    parts = name.encode(errors="surrogateescape").split(b"/")
    return len(parts) <= results_folder.MAX_DEPTH + 1 and all(
        part not in (b"", b".", b"..") and b"\0" not in part and len(part) <= 255 for part in parts
    )
