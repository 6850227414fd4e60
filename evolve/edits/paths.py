"""The many ways in which a reply names a file."""

import re
from collections.abc import Container

from germline.evolve.edits.lexer import UNKNOWN, language_of

_LONGEST_LABEL = 500
_DECORATION = re.compile(r"^(?:[-#>=/ \t]*[ \t])?(?:\d+[.)] )?|[`*\"']|<!--|-->")
_MEMBER = re.compile(r"(?:np|numpy|scipy|math|random|torch|self|os|sys|std|fmt)\.[\w.]+")
_REMARK = re.compile(r" \([^()]*\)$")
_PREFIX = re.compile(
    r"(?:(?:new|updated|modified|edit|update|modify|create|add) )?"
    r"(?:file(?: ?name| ?path| \d+)?|path)(?: ?[:=] ?| (?=\S+\.\w+$))(.+)"
    r"|(?:new|updated|modified|edit|update|modify|create|add):? (\S+\.\w+)",
    re.I,
)
_PATH = re.compile(
    r"[\w.@+/:~-]*(?:[\w-]\.[A-Za-z]\w*|/\.\w+)|\.[a-z]+|(?:\S*/)?(?:Make|Docker)file"
)
_ATTRIBUTE = re.compile(
    r"""\b(?:title|file|filename|path|name)=(?:"([^"]+)"|'([^']+)'|([^\s>]+))"""
)
_DELETE = re.compile(r"(?:DELETE(?: FILE| file)?:?|[Dd]elete [Ff]ile:|[Dd]elete:) (.+)")
_WORD = re.compile(r"[\w.@+/\\-]+")
_NEW_FILE = re.compile(r"\b(?:new file|create)\b[^`]{0,40}`([^`]+)`", re.I)


def labelled(line: str, known: Container[str]) -> str | None:
    """The path, if the line is a path and little else."""
    if len(line) > _LONGEST_LABEL:
        return None
    if (bare := line.strip()) in known:
        return bare
    if bare.startswith("<") and (attribute := _attribute(bare)):
        return attribute
    name = _undecorated(bare)
    if prefixed := _PREFIX.fullmatch(name):
        name = prefixed[1] or prefixed[2]
    name = _normal(name, known)
    if name in known:
        return name
    is_code = _MEMBER.fullmatch(name) and language_of(name) is UNKNOWN
    return name if _PATH.fullmatch(name) and "://" not in name and not is_code else None


def mentioned(line: str, known: Container[str]) -> str | None:
    """The path, if a sentence speaks of one new file, or of exactly one existing file."""
    line = line[-_LONGEST_LABEL:]
    if (new := _NEW_FILE.search(line)) and (path := labelled(new[1], known)):
        return path
    words = {_normal(word.rstrip("."), known) for word in _WORD.findall(line)}
    paths = [word for word in words if word in known]
    return paths[0] if len(paths) == 1 else None


def in_info(info: str, known: Container[str]) -> str | None:
    """The path in a fence's info string: `main.py`, `python:main.py`, `python title=main.py`."""
    info = info[:_LONGEST_LABEL].strip()
    after_language = re.sub(r"^[\w+#]+[: \t]+", "", info)
    return _attribute(info) or labelled(after_language, known)


def deleted(line: str, known: Container[str]) -> str | None:
    """The path, if the line is an order to delete it."""
    order = len(line) <= _LONGEST_LABEL and _DELETE.fullmatch(_undecorated(line.strip()))
    return labelled(order[1], known) if order else None


def _attribute(text: str) -> str | None:
    match = _ATTRIBUTE.search(text)
    return (match[1] or match[2] or match[3]).removeprefix("./") if match else None


def _undecorated(line: str) -> str:
    name = _DECORATION.sub("", line.replace("**", "")).rstrip("-=: \t")
    return _REMARK.sub("", name).strip()


def _normal(name: str, known: Container[str]) -> str:
    name = name.replace("\\_", "_").replace("\\", "/").removeprefix("./")
    return (
        name[2:] if name not in known and name[:2] in ("a/", "b/") and name[2:] in known else name
    )
