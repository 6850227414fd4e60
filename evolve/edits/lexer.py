"""Just enough of each language to tell its code from its comments and strings."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Language:
    names: str
    """The name for a code fence, then the other names that it goes by."""
    suffixes: str
    comment: str
    string: str
    layout: Literal["free", "lines", "indented", "spaced", "prose", "exact"] = "exact"
    """The white space that matters: none, line breaks, indentation too, any gap, or all."""
    hazards: tuple[str, ...] = ()
    """Signs of syntax that these patterns may misread, or that makes layout matter."""
    subscript: str = "["
    strays: str = "'"
    """Characters that, outside comments and strings, may open a literal that the patterns miss."""

    @cached_property
    def inert(self) -> re.Pattern[str]:
        """Matches a comment, which sets group 1, or a string."""
        # A group around the comment would keep `re` from skipping to the next opening character.
        return re.compile(f"(?:{self.comment})()|{self.string}", re.DOTALL)


def _quoted(quote: str, *, multiline: bool = False) -> str:
    # A string that is never closed still matches, so that no text is scanned twice.
    stop = "" if multiline else r"\n"
    return rf"{quote}(?:[^{quote}\\{stop}]++|\\.)*+{quote}?"


def _tripled(quote: str) -> str:
    return rf"{quote * 3}(?:[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+(?:{quote * 3})?"


_NOTHING = "(?!)"
_HASH = r"#[^\n]*"
_SLASHES = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_DOUBLE, _SINGLE, _LONG = _quoted('"'), _quoted("'"), _quoted('"', multiline=True)
_QUOTES = f"{_DOUBLE}|{_SINGLE}"
_TRIPLE = _tripled('"')
_PYTHON = "|".join([_TRIPLE, _tripled("'"), _QUOTES])
_CHARACTER = r"'(?:[^'\\\n]|\\.[^'\n]{0,9})'"
_C = (
    rf"""R"(?P<tag>\w{{0,16}})\(.*?(?:\)(?P=tag)"|\Z)|#(?:[^\n\\]++|\\.)*+|{_DOUBLE}|{_CHARACTER}"""
)
_RUST = rf"""r(?P<tag>#{{0,9}})".*?(?:"(?P=tag)|\Z)|{_LONG}|{_CHARACTER}"""
_BACKTICKS = r"`[^`]*+`?"
# Dates, times, addresses and names such as utf-8 go unquoted in data files.
_BARE = r"\b\d{4}-\d\d-\d\d[\w:.+-]*|\b\d\d?:\d\d\b|://\S+|(?<![\w.])[A-Za-z]\w*+-[\w.-]*"
_DATA = f"{_PYTHON}|{_BARE}"
# In prose, only `name = 1.5` and rows of figures are literals. Every other line is a string.
_SENTENCE = r"(?m:^(?!(?:[ \t]*+[^\W\d][\w.-]*+ *+[=:])?[-+\d.eE, \t\r]*+$)[^\n]+)"
_C_HAZARDS = ("__LINE__", "??/")

_LANGUAGES = (
    Language("python py python3", "py pyi", _HASH, _PYTHON, "indented", ("# ///", "getsource")),
    Language("c h", "c", _SLASHES, _C, "free", _C_HAZARDS),
    Language("cpp c++ cxx cc c h hpp", "cpp cc cxx h hpp hh", _SLASHES, _C, "free", _C_HAZARDS),
    Language("cuda cu cpp c++ c", "cu cuh", _SLASHES, _C, "free", _C_HAZARDS),
    Language(
        "rust rs", "rs", _SLASHES, _RUST, "free", ("line!", "column!", "stringify!"), strays=""
    ),
    Language("go golang", "go", _SLASHES, f"{_BACKTICKS}|{_QUOTES}", "lines", ('"C"', "Output:")),
    Language("java", "java", _SLASHES, f"{_TRIPLE}|{_QUOTES}", "free", ("\\u",)),
    Language(
        "javascript js",
        "js mjs cjs",
        _SLASHES,
        f"{_BACKTICKS}|{_QUOTES}",
        "lines",
        ("${",),
        strays="/",
    ),
    Language(
        "typescript ts", "ts", _SLASHES, f"{_BACKTICKS}|{_QUOTES}", "lines", ("${",), strays="/"
    ),
    Language(
        "swift",
        "swift",
        _SLASHES,
        f"{_TRIPLE}|{_DOUBLE}",
        "spaced",
        ("\\(", '#"', "#line"),
        strays="/",
    ),
    Language("json jsonc json5", "json jsonc json5", _SLASHES, _QUOTES, "free"),
    Language("verilog systemverilog v sv", "v sv", _SLASHES, _DOUBLE, "spaced", ("`",), strays=""),
    Language(
        "julia jl",
        "jl",
        rf"#=.*?(?:=#|\Z)|{_HASH}",
        rf"{_TRIPLE}|{_LONG}|{_BACKTICKS}|(?<![\w)\]']){_CHARACTER}",
        "spaced",
        ("$(", "__LINE__"),
        strays="",
    ),
    Language("fortran f90", "f90 f95 f03 f08", r"![^\n]*", _QUOTES, "spaced", ("&", "\\"), "("),
    Language("fortran f77", "f for f77", r"(?:!|(?m:^[cC*]))[^\n]*", _QUOTES, subscript="("),
    Language("wolfram mathematica wl", "wl wls", r"\(\*.*?(?:\*\)|\Z)", _LONG, "spaced", strays=""),
    Language("csharp cs c#", "cs", _SLASHES, f"{_TRIPLE}|{_QUOTES}"),
    Language("kotlin kt", "kt kts", _SLASHES, f"{_TRIPLE}|{_QUOTES}"),
    Language("haskell hs", "hs", r"--[^\n]*|\{-.*?(?:-\}|\Z)", f"{_DOUBLE}|{_CHARACTER}"),
    Language("lua", "lua", r"--\[\[.*?(?:\]\]|\Z)|--[^\n]*", _QUOTES),
    Language("sql", "sql", r"--[^\n]*|/\*.*?(?:\*/|\Z)", _QUOTES),
    Language("matlab octave objc", "m", rf"%[^\n]*|{_SLASHES}", _QUOTES, subscript="("),
    Language("bash sh shell zsh", "sh bash", _HASH, rf"{_QUOTES}|\d?[<>]&?\d?"),
    Language("yaml yml", "yaml yml", _HASH, _DATA),
    Language("toml", "toml", _HASH, _DATA),
    Language("markdown md", "md markdown", r"<!--.*?(?:-->|\Z)", _SENTENCE, "prose"),
    Language("text txt plaintext", "txt rst jinja j2 prompt", _NOTHING, _SENTENCE, "prose"),
)
UNKNOWN = Language("", "", rf"{_HASH}|{_SLASHES}|<!--.*?(?:-->|\Z)", _DATA)
_BY_SUFFIX = {suffix: each for each in _LANGUAGES for suffix in each.suffixes.split()}


def language_of(path: str) -> Language:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix.lower(), UNKNOWN) if dot else UNKNOWN
