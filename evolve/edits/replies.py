"""The reply format: how it is described to a model, and how it is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import dedent

from germline.evolve.edits import paths
from germline.evolve.edits.edit import EditError
from germline.evolve.edits.lexer import language_of
from germline.evolve.edits.parts import Block, Deletion, Listing, Part
from germline.evolve.edits.text import BOM, indent_of, split_lines

MAX_PARTS = 500

_SHARED = (
    "In a file with EVOLVE-BLOCK markers, only the lines between a start marker and its end "
    "marker may change, and the markers must stay. To remove a file, write the word DELETE and "
    "its path on a line of their own. You may begin with a short title in a <NAME> element and "
    "your reason in a <DESCRIPTION> element."
)
REPLY_FORMATS: Mapping[str, str] = {
    "diff": (
        "Answer with one or more SEARCH/REPLACE blocks. Write the file's path on a line, and then "
        "these five parts, each starting on a new line:\n"
        "1. the line `<<<<<<< SEARCH`\n"
        "2. the lines to replace, copied exactly, and enough of them to occur only once\n"
        "3. the line `=======`\n"
        "4. the new lines\n"
        "5. the line `>>>>>>> REPLACE`\n"
        "Blocks apply in order. To add a file, give its path and leave part 2 empty. " + _SHARED
    ),
    "rewrite": (
        "Answer with the complete new text of each file that you change or add: its path on a "
        "line, and then the text in a code fence longer than any fence inside it. Write out every "
        "line, with no placeholder for unchanged code. " + _SHARED
    ),
}

SEARCH = re.compile(r"[ \t]*+(?:<DIFF>)?(<{5,9}) ?SEARCH\b(.*)", re.I)
_DIVIDER = re.compile(r"[ \t]*+(={5,9})[ \t]*+$")
_REPLACE = re.compile(r"[ \t]*+>{5,9} ?REPLACE\b(.*)", re.I)
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`]*+)$")
_OPEN_TAG = re.compile(r"[ \t]*+<(DIFF|CODE|NAME|DESCRIPTION|diff|name|description|code(?=>\s*$))>")
_CLOSE_TAG = re.compile(r"</(?:DIFF|CODE)>", re.I)
_PRESENTS = re.compile(
    r"(?!.*\b(?:function|method|class|snippet|part|section|loop|line)s?\b)"
    r".*\b(?:new|updated?|re(?:written|vised)|complete|full|whole|final|improved|create|here.i?s)\b",
    re.I,
)


def fence(path: str, text: str) -> str:
    """Show a file in a prompt, in the form that a rewrite of it takes."""
    longest = max(map(len, re.findall(r"```+", text)), default=2)
    ticks = "`" * (longest + 1)
    body = text.removeprefix(BOM).replace("\r\n", "\n")
    ending = "\n" if body and not body.endswith("\n") else ""
    return f"{path}\n{ticks}{language_of(path).names.partition(' ')[0]}\n{body}{ending}{ticks}"


@dataclass
class Reader:
    """Reads a reply from top to bottom, once."""

    lines: list[str]
    files: Mapping[str, bytes]
    parts: list[Part] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """The text of the NAME and DESCRIPTION elements."""
    _at: int = 0
    _path: str | None = None
    """The file spoken of last, which is the one that a block edits."""
    _label: str | None = None
    """The file that a listing here would replace."""
    _adjacent: bool = False
    """Whether the last words read were that label."""
    _in_wrapper: bool = False
    _count: int = 0
    _tag: str | None = None
    _tag_start: tuple[int, int] = (0, 0)
    _tagged: list[Part] = field(default_factory=list)

    def read(self) -> list[Part]:
        last = ""
        while self._at < len(self.lines):
            self._at += 1
            if (line := self.lines[self._at - 1]).strip():
                self._read_line(line)
                last = line
        if self._in_wrapper or self._tag:
            raise _cut_off(f"<{self._tag}> element" if self._tag else "code fence")
        if last.lstrip().startswith("<<<") and not SEARCH.match(last):
            raise _cut_off("SEARCH block")
        if not self._tagged:
            return self.parts
        # Beside tagged code, untagged code illustrates, unless it is for some other file.
        tagged, covered = set(map(id, self._tagged)), {None, *(part.path for part in self._tagged)}
        others = len(self.files) > 1 or None not in (part.path for part in self._tagged)
        return [p for p in self.parts if id(p) in tagged or (others and p.path not in covered)]

    def _read_line(self, line: str) -> None:
        if opener := SEARCH.match(line):
            self._read_block(opener)
        elif tag := _OPEN_TAG.match(line):
            self._open_tag(tag[1].upper(), line[tag.end() :])
        elif self._tag and (closer := _CLOSE_TAG.search(line)):
            self._read_line(line[: closer.start()])
            self._close_tag()
        elif opener := _FENCE.match(line):
            self._read_fence(opener)
        elif _REPLACE.match(line):
            raise EditError("A '>>>>>>> REPLACE' line has no '<<<<<<< SEARCH' line before it.")
        elif line.strip() == "</think>":
            self.parts.clear()
            self._tagged.clear()
        elif path := paths.deleted(line, self.files):
            self.parts.append(Deletion(path))
        else:
            self._read_prose(line)

    def _read_prose(self, line: str) -> None:
        label = paths.labelled(line, self.files)
        path = label or paths.mentioned(line, self.files)
        self._adjacent = bool(label or (path and _PRESENTS.match(line)))
        if self._adjacent:
            self._path = self._label = path
        elif path and not self._label:
            self._path = path

    def _unread(self, rest: str) -> None:
        """After a block, fence or tag, go back to read the rest of its line."""
        self._count += 1
        if self._count > MAX_PARTS:
            raise EditError(f"The reply has more than {MAX_PARTS} blocks, fences and tags.")
        self._at -= 1
        self.lines[self._at] = rest

    def _open_tag(self, tag: str, rest: str) -> None:
        self._unread(rest)
        if tag in ("DIFF", "CODE"):
            self._tag, self._tag_start = tag, (len(self.parts), self._at)
            return
        text: list[str] = []
        while self._at < len(self.lines) and not SEARCH.match(line := self.lines[self._at]):
            self._at += 1
            if closer := re.search(f"</{tag}>", line, re.I):
                self.notes[tag] = dedent("\n".join([*text, line[: closer.start()]])).strip()
                self._unread(line[closer.end() :])
                return
            text.append(line)
        raise _cut_off(f"<{tag}> element")

    def _close_tag(self) -> None:
        count, start = self._tag_start
        if self._tag == "CODE" and len(self.parts) == count:
            bare = _CLOSE_TAG.split("\n".join(self.lines[start : self._at]))[0]
            self.parts.append(Listing(self._label, "", split_lines(bare.strip("\n"))))
        self._tagged += self.parts[count:]
        self._tag = None

    def _read_block(self, opener: re.Match[str]) -> None:
        start = self._at
        while self._at < len(self.lines) and not SEARCH.match(line := self.lines[self._at]):
            self._at += 1
            if closer := _REPLACE.match(line):
                self._path = paths.labelled(opener[2].lstrip(": "), self.files) or self._path
                body = self.lines[start : self._at - 1]
                self.parts.append(Block(self._path, *_divide(body, len(opener[1]))))
                self._label = None
                self._unread(closer[1])
                return
        raise _cut_off("SEARCH block")

    def _read_fence(self, opener: re.Match[str]) -> None:
        if self._in_wrapper:
            self._in_wrapper = False
            return
        named = paths.in_info(opener[3], self.files)
        if self._wraps_blocks():
            self._path, self._in_wrapper = named or self._path, True
            return
        named = named or (self._label if self._adjacent else None)
        language = re.split(r"[:\s]", opener[3].strip().lower())[0]
        body = self._fenced(opener, named or self._label, language)
        body = [line.removeprefix(opener[1]) for line in body]
        first = body[0] if body else ""
        if first.startswith(("#", "//", "<!--")) and (title := paths.labelled(first, self.files)):
            # A comment that only names the file is a label, unless the file has it already.
            if not named and first.encode() not in self.files.get(title, b"")[: 2 * len(first)]:
                del body[0]
            named = named or title
        if len(body) == 1 and not named and (doomed := paths.deleted(first, self.files)):
            self.parts.append(Deletion(doomed))
        else:
            language = "" if "." in language else language
            self.parts.append(Listing(named or self._label, language, body, bool(named)))
        if named:
            self._path, self._label = named, None

    def _wraps_blocks(self) -> bool:
        for line in [line for line in self.lines[self._at : self._at + 8] if line.strip()][:3]:
            if SEARCH.match(line) or _FENCE.match(line):
                return bool(SEARCH.match(line))
        return False

    def _fenced(self, opener: re.Match[str], path: str | None, language: str) -> list[str]:
        """Read up to the fence's end, past inner fences even where they are just as long."""
        start, depth = self._at, 0
        only = next(iter(self.files)) if len(self.files) == 1 else ""
        nests = language in ("markdown", "md") or (
            bool(path or not language) and language_of(path or only).layout == "prose"
        )
        nests = nests or opener[2].encode() in self.files.get(path or only, b"")
        while self._at < len(self.lines):
            line = self.lines[self._at]
            self._at += 1
            inner = _FENCE.match(line)
            if not inner or not inner[2].startswith(opener[2]):
                continue
            if len(indent_of(line).expandtabs(4)) >= len(opener[1]) + 4:
                continue
            info = _CLOSE_TAG.sub("", inner[3]).strip()
            if info or (not depth and nests and self._opens_inner(opener[2])):
                depth += 1
            elif depth:
                depth -= 1
            else:
                body = self.lines[start : self._at - 1]
                self._unread(inner[3])
                return body
        raise _cut_off("code fence")

    def _opens_inner(self, ticks: str) -> bool:
        """Whether the bare fence just read opens an example: text follows, then a bare fence."""
        following = "".join(self.lines[self._at : self._at + 1])
        if not following.strip() or _CLOSE_TAG.search(following):
            return False
        for index in range(self._at, len(self.lines)):
            if (match := _FENCE.match(self.lines[index])) and match[2].startswith(ticks):
                return not match[3].strip() and not paths.labelled(
                    self.lines[index - 1], self.files
                )
        return False


def _divide(body: list[str], width: int) -> tuple[list[str], list[str]]:
    """Split a block at its divider. Underlined titles look like dividers, but come in pairs."""
    lookalikes = [
        (i, len(match[1])) for i, line in enumerate(body) if (match := _DIVIDER.match(line))
    ]
    dividers = [i for i, length in lookalikes if length == width] or [i for i, _ in lookalikes]
    if len(dividers) % 2 == 0:
        raise EditError(
            f"A SEARCH block has {len(dividers)} '=======' lines. "
            "Write exactly one, between the old lines and the new."
        )
    middle = dividers[len(dividers) // 2]
    return body[:middle], body[middle + 1 :]


def _cut_off(what: str) -> EditError:
    return EditError(
        f"The reply was cut off: a {what} is never closed. Close it, and keep the reply shorter."
    )
