"""A hash that ignores cosmetic differences, to spot duplicates before paying to evaluate them.

A missed duplicate costs one evaluation, while a false one loses a real candidate. So a file
with anything that the lexer might misread is hashed as it is.
"""

import re
from itertools import accumulate
from operator import add

from xxhash import xxh3_128_hexdigest

from germline.evolve.edits.lexer import Language, language_of
from germline.evolve.edits.text import as_text

_DIRECTIVE = re.compile(
    r"#!|//[/!]|/\*[*!]|//\w+:|//(?:line|export|extern) |!\w*\$|\W++(?<=@)"
    r"|\W++(?:pragma|noqa|nosec|nolint|pythran|f2py|synthesis|synopsys|verilator|eslint|build\b"
    r"|evolve.block|falls?.?thr|omp\b|acc\b"
    r"|(?:type|cython|distutils|numba|fmt|isort|mypy|pylint|pyright|ruff|flake8|doctest):)",
    re.I,
)
_ENCODING = re.compile(r"coding[:=][ \t]*+(?!utf-?8\b)")
_BLOCK_COMMENTS = {"/*": "*/", "(*": "*)", "#=": "=#"}
_FORMAT_PREFIX = re.compile(r"(?:[ft]r?)$", re.I)
_CLOSED_FIELDS = re.compile(
    r"""(?:[^{]++|\{\{|\{(?:[^{}'"]++|'[^']*+'|"[^"]*+"|\{[^{}'"]*+\})*+\})*+"""
)
_WORD, _OPERATOR = r"[^-+*/%&|^<>=!:?~@#()\[\]{},;\n]", r"[-+*/%&|^<>=!:.?~@#$]"
# Matches a space unless the characters on its two sides would join into another token.
_NEEDLESS_SPACE = re.compile(
    rf" (?!(?<={_WORD} ){_WORD}|(?<={_OPERATOR} )(?!(?<== )[-+]){_OPERATOR}"
    r"|(?<=[\d.xa-fA-F][eEpP] )[-+]|(?<=[eEpP][-+] )\d)"
)
_STRANGE_SPACE = re.compile(r"[^\S \t\n]")
_INDENT = re.compile(r"\n([ \t]*+)(?=\S)")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}\n"))
_AS_PARENTHESES = bytes.maketrans(b"[]{}", b"()()")


class _Unsure(Exception):
    """The lexer may have misread the file."""


def sketch(path: str, content: bytes) -> str:
    """Hash a file without its comments, its blank lines and the spacing its language ignores."""
    try:
        return xxh3_128_hexdigest(_essence(language_of(path), content).encode(), seed=1)
    except _Unsure:
        return xxh3_128_hexdigest(content)


def _essence(language: Language, content: bytes) -> str:
    text = as_text(content)
    if text is None or language.layout == "exact":
        raise _Unsure
    text = text.replace("\r\n", "\n")
    if language.layout == "prose":
        return text.rstrip("\n")
    if any(hazard in text for hazard in ("\r", "\u2028", "\u2029", *language.hazards)):
        raise _Unsure
    code, kept = _separate(language, text)
    if language.layout == "indented":
        code = _statements(code)
    elif language.layout == "free":
        code = _tight(" ".join(code.split()))
    else:
        code = "\n".join(filter(None, _collapsed(code)))
        code = code if language.layout == "spaced" else _tight(code)
    return f"{text.startswith('#!')}{kept}{code}"


def _separate(language: Language, text: str) -> tuple[str, list[str]]:
    """Drop comments, and swap each string and directive for a NUL. Return those too."""
    kept = []

    def swap(match: re.Match[str]) -> str:
        piece, is_comment = match[0], match[1] is not None
        if _may_be_misread(language, match):
            raise _Unsure
        if is_comment and not _DIRECTIVE.match(piece):
            return "\n" if "\n" in piece else " "
        kept.append(piece)
        return " \0 " if is_comment or piece[0] == "#" else "\0"

    code = language.inert.sub(swap, text)
    if any(stray in code for stray in ("\\", *language.strays)) or _STRANGE_SPACE.search(code):
        raise _Unsure
    return code, kept


def _may_be_misread(language: Language, match: re.Match[str]) -> bool:
    piece = match[0]
    if match[1] is None and piece[0] == "#":
        # A macro that quotes its argument sees spacing, and a comment here may outlast the line.
        return "#" in piece[1:] or piece.count("/*") != piece.count("*/")
    if match[1] is None:
        # Since Python 3.12 a field of an f-string may hold the string's own quotes.
        return (
            "{" in piece
            and language.layout == "indented"
            and bool(_FORMAT_PREFIX.search(match.string, max(match.start() - 2, 0), match.start()))
            and not _CLOSED_FIELDS.fullmatch(piece)
        )
    if language.layout == "indented":
        return bool(_ENCODING.search(piece))
    if closer := _BLOCK_COMMENTS.get(piece[:2]):
        return piece[:2] in piece[2:] or not piece[2:].endswith(closer)
    return piece.rstrip().endswith("\\")


def _collapsed(code: str) -> list[str]:
    return [*map(" ".join, map(str.split, code.split("\n")))]


def _tight(code: str) -> str:
    return _NEEDLESS_SPACE.sub("", code)


def _statements(code: str) -> str:
    """Python's logical lines: indentation and line breaks count only outside brackets."""
    brackets = code.encode().translate(_AS_PARENTHESES, _NOT_BRACKETS)
    for _ in range(4):  # Most pairs close on their own line, and then no line needs joining.
        brackets = brackets.replace(b"()", b"")
    if brackets.strip(b"\n"):
        changes = (2 * marks.count(b"(") - len(marks) for marks in brackets.split(b"\n"))
        ends = (" " if depth else "\n" for depth in accumulate(changes))
        code = "".join(map(add, code.split("\n"), ends, strict=True))
    statements = "\n".join(filter(None, _collapsed(code)))
    indents = ",".join(_INDENT.findall("\n" + code))
    return f"{indents};{_tight(statements)}"
