"""Finding the numeric literals of a file, and writing other values in their place."""

import math
import re
from dataclasses import dataclass

from germline.evolve.edits.edit import EditError
from germline.evolve.edits.lexer import language_of
from germline.evolve.edits.markers import regions

_TOKEN = re.compile(
    r"[][()\n]|(?<![\w.$#'\\])"
    r"(?P<number>(?:\d++(?:_\d{3})*+(?:\.\d*+)?|\.\d++)(?:[eEdD][-+]?\d{1,3})?)"
    r"(?=(?:[fFlLuU]{1,3}|_?[fiu](?:32|64)|_[a-z]\w*+)?(?![\w.']))"
)
_NOT_NEWLINE = re.compile(r"[^\n]")
_VERSION = re.compile(r"""version\w*["']?[ \t]*[:=<>]*[ \t(]*(?:\d+, ?)*$""", re.I)
_KEYWORD = re.compile(r"\b(?:return|yield|else|in|if|and|or|then|case)$")
_CONTEXT = 80
_LONGEST = 40


@dataclass(frozen=True)
class Literal:
    """A number in a file. `start` and `stop` span its digits in `text`."""

    path: str
    text: str
    code: str
    """The text with its comments and strings blanked out."""
    start: int
    stop: int
    line: int
    magnitude: int | float

    @property
    def value(self) -> int | float:
        sign = self._sign()
        return -self.magnitude if sign is not None and self.code[sign] == "-" else self.magnitude

    def replacement(self, value: int | float) -> tuple[int, str]:
        """Where to start writing, and what to write up to `stop`, for the literal to be `value`."""
        digits = self._spell(abs(value))
        sign = self._sign()
        if sign is None:
            # In R, `x<-1` assigns.
            minus = " -" if self.code[self.start - 1 : self.start] == "<" else "-"
            return self.start, minus + digits if value < 0 else digits
        gap = self.text[sign + 1 : self.start]
        if value < 0:
            return sign, f"-{gap}{digits}"
        before = self.code[:sign].rstrip()[-_CONTEXT:]
        unary = not before or before[-1] in "=([{,:;*/<>+-" or _KEYWORD.search(before)
        spaced = before[-1:].isalpha() and self.code[sign - 1].isalpha()
        return sign, digits if unary and not spaced else f"+{gap}{digits}"

    def _sign(self) -> int | None:
        """The position of the plus or minus before the digits, be it unary or binary."""
        before = self.code[max(self.start - _CONTEXT, 0) : self.start]
        bare = before.rstrip(" \t")
        if not bare.endswith(("+", "-")) or bare.endswith("<-"):
            return None
        if bare != before and not bare.rpartition("\n")[2].strip(" \t-"):  # A YAML list's dash.
            return None
        return self.start - (len(before) - len(bare)) - 1

    def _spell(self, magnitude: int | float) -> str:
        if isinstance(magnitude, int):
            return str(magnitude)
        mantissa, _, exponent = repr(magnitude).partition("e")
        mantissa += "" if "." in mantissa else ".0"
        if "d" in self.text[self.start : self.stop].lower():  # Fortran's double precision.
            return f"{mantissa}d{int(exponent or 0)}"
        return f"{mantissa}e{int(exponent):+}" if exponent else mantissa


def find_literals(path: str, text: str) -> list[Literal]:
    """The numbers in a file's editable regions, apart from indices and versions."""
    language = language_of(path)
    try:
        marked = regions(text)
    except EditError:  # With unbalanced markers, nothing is editable.
        return []
    editable = {index for region in marked for index in region}
    code = language.inert.sub(_blank, text)
    found, line = [], 0
    in_subscript = [False]
    for token in _TOKEN.finditer(code):
        start, spelling = token.start(), token[0]
        if spelling == "\n":
            line += 1
        elif spelling in "[(":
            before = code[start - 1 : start]
            follows_name = before.isalnum() or before in ("_", ")", "]", '"')
            in_subscript.append(
                in_subscript[-1] or (spelling == language.subscript and follows_name)
            )
        elif spelling in "])":
            if len(in_subscript) > 1:
                in_subscript.pop()
        elif not marked or line in editable:
            magnitude = _parse(spelling)
            if magnitude is None or (isinstance(magnitude, int) and in_subscript[-1]):
                continue
            if not _is_version(text, start):
                found.append(Literal(path, text, code, start, token.end(), line + 1, magnitude))
    return found


def _blank(match: re.Match[str]) -> str:
    is_comment = match[1] is not None
    if not is_comment and match[0].startswith("#define"):  # A macro's body is code.
        return " " + match.re.sub(_blank, match[0][1:].replace("#", " "))
    return _NOT_NEWLINE.sub(" " if is_comment else '"', match[0])


def _parse(spelling: str) -> int | float | None:
    if len(spelling) > _LONGEST:
        return None
    if spelling.replace("_", "").isdigit():
        return None if spelling[0] == "0" and len(spelling) > 1 else int(spelling)  # Octal.
    value = float(spelling.lower().replace("d", "e"))
    return value if math.isfinite(value) else None


def _is_version(text: str, start: int) -> bool:
    before = text[max(start - _CONTEXT, 0) : start]
    return "version" in before.lower() and bool(_VERSION.search(before))
