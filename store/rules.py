"""Component rules, which say what each file is, and scopes, which say what may be edited."""

import functools
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, takewhile
from typing import Any, Literal, Self, get_args

import yaml

from germline.store.errors import DraftRefused, StoreError
from germline.store.paths import RULES_PATH, check_path, is_reserved, is_runtime

FORMAT = 1
MAX_RULES_BYTES = 1 << 20

Access = Literal["rw", "r", "none"]
Scope = Mapping[str, Access]
Patterns = Mapping[str, Iterable[str]]

_ACCESSES = get_args(Access)
_REMEMBERED_PATHS, _REMEMBERED_SCOPES = 1 << 16, 64


class Rules:
    """Component names with their patterns. Order and repeats make no difference."""

    def __init__(self, components: Patterns | Rules) -> None:
        if isinstance(components, Rules):
            components = components.components
        if not isinstance(components, Mapping) or not components:
            raise StoreError("Rules must map each component's name to a list of patterns")
        tidy = {name: _tidy(name, patterns) for name, patterns in components.items()}
        self.components: Mapping[str, tuple[str, ...]] = frozendict(sorted(tidy.items()))
        self.full_scope: Scope = frozendict.fromkeys(self.components, "rw")
        self._hash = hash(tuple(self.components.items()))
        # By the names that they spell out, so that a path is tried against few of them.
        self._by_stem: dict[str, dict[str, list[str]]] = {}
        for name, patterns in self.components.items():
            for pattern in patterns:
                self._by_stem.setdefault(_stem(pattern), {}).setdefault(name, []).append(pattern)
        self._above_stems = {above for stem in self._by_stem for above in _stems_of(stem)[:-2]}
        self._matchers = functools.cache(self._compile)
        self._owner = functools.lru_cache(_REMEMBERED_PATHS)(self._find_owner)
        self._scope = functools.lru_cache(_REMEMBERED_SCOPES)(self._complete)
        self.component_of = functools.lru_cache(_REMEMBERED_PATHS)(self._match)
        """The component that a file belongs to, if any. A file that fits two is an error."""

    @classmethod
    def parse(cls, text: bytes, source: str) -> Self:
        """Read a `components.yaml`. Errors name `source`."""
        document = _load(text, source)
        try:
            return cls(document)
        except StoreError as error:
            raise StoreError(f"{source}: {error}") from None

    def access(self, path: str, scope: Scope) -> Access:
        """What a scope allows at a path, whether or not a file is there."""
        return scope.get(self._owner(path), "none") if isinstance(path, str) else "none"

    def reaches_into(self, folder: str) -> bool:
        """Whether any pattern could select a file below this folder."""
        names = folder.split("/")
        return f"{folder}/" in self._above_stems or any(
            _reaches(pattern.split("/"), names)
            for stem in _stems_of(folder)
            for patterns in self._by_stem.get(stem, {}).values()
            for pattern in patterns
        )

    def scope(self, wanted: Mapping[str, str]) -> Scope:
        """Give every component its access: as listed, or that of `"*"`, or none."""
        if not isinstance(wanted, Mapping):
            raise StoreError(f"A scope must map component names to rw, r or none, not {wanted!r}")
        for name, access in wanted.items():
            if name != "*" and name not in self.components:
                known = ", ".join(self.components)
                raise StoreError(f"The scope names {name!r}, but the components are: {known}")
            if access not in _ACCESSES:
                raise StoreError(f"The scope of {name} must be rw, r or none, not {access!r}")
        return self._scope(*wanted.items())

    def _complete(self, *items: tuple[str, Any]) -> Scope:
        wanted = dict(items)
        default = wanted.get("*", "none")
        return frozendict({name: wanted.get(name, default) for name in self.components})

    def _compile(self, stem: str) -> dict[str, re.Pattern[str]]:
        listed = self._by_stem[stem].items()
        return {name: re.compile("|".join(map(_regex, patterns))) for name, patterns in listed}

    def _match(self, path: str) -> str | None:
        subject = path.replace("/", "\0") + "\0"
        names = {
            name
            for stem in _stems_of(path)
            if stem in self._by_stem
            for name, matcher in self._matchers(stem).items()
            if matcher.match(subject)
        }
        if not names or is_reserved(path) or is_runtime(path):
            return None
        if len(names) > 1:
            fitting = " and ".join(sorted(names))
            raise DraftRefused(f"{path} fits more than one component: {fitting}")
        return names.pop()

    def _find_owner(self, path: str) -> str:
        try:
            check_path(path)
            return self.component_of(path) or ""
        except StoreError:  # No file can be there.
            return ""

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Rules) and self.components == other.components)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Rules({dict(self.components)})"


def dump_manifest(rules: Rules, agent_type: str | None) -> bytes:
    """The canonical `.germline/components.yaml`. Identity rests on it, so no emitter writes it."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^ !#-\[\]-~]", lambda c: f"\\U{ord(c[0]):08x}", text) + '"'

    lines = [f"format: {FORMAT}", f"agent_type: {quoted(agent_type) if agent_type else 'null'}"]
    lines.append("components:")
    for name, patterns in rules.components.items():
        lines.append(f"  {quoted(name)}: [{', '.join(map(quoted, patterns))}]")
    return "".join(f"{line}\n" for line in lines).encode()


@functools.lru_cache(maxsize=64)
def parse_manifest(text: bytes) -> tuple[Rules, str | None]:
    """The rules and the agent type in a `.germline/components.yaml`."""
    document = _load(text, RULES_PATH, yaml.SafeLoader)
    version = document.get("format") if isinstance(document, dict) else None
    if version != FORMAT:
        raise StoreError(
            f"{RULES_PATH} has format version {version!r}, but this Germline reads only {FORMAT}"
        )
    agent_type = document.get("agent_type")
    if not isinstance(agent_type, str | None):
        raise StoreError(f"{RULES_PATH}: agent_type must be text")
    return Rules(document.get("components")), agent_type


def _load(text: bytes, source: str, loader: Any = yaml.BaseLoader) -> Any:
    # The base loader keeps every scalar as text, so a component may be called `on` or `1`.
    if len(text) > MAX_RULES_BYTES:
        raise StoreError(f"{source} is larger than {MAX_RULES_BYTES} bytes")
    try:
        reader = loader(text)
        top = reader.get_single_node()
        document = top and reader.construct_document(top)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        hint = ". Quote a pattern that starts with *" if "alias" in str(error) else ""
        raise StoreError(f"{source} is not valid YAML: {error}{hint}") from None
    if isinstance(top, yaml.MappingNode) and len(document) < len(top.value):
        names = [key.value for key, _ in top.value]
        raise StoreError(f"{source} lists {max(names, key=names.count)!r} more than once")
    return document


def _tidy(name: object, patterns: object) -> tuple[str, ...]:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise StoreError(f"{name!r} is no component name: use letters, digits, '_', '.' and '-'")
    if isinstance(patterns, str):
        patterns = [patterns] if patterns else []
    if not isinstance(patterns, list | tuple | set | frozenset) or not patterns:
        raise StoreError(f"Component {name} needs a list of patterns")
    tidy = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise StoreError(f"Component {name} has a pattern that is not text")
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        if not parts or ".." in parts or "\0" in pattern:
            raise StoreError(f"Pattern {pattern!r} of {name} is not a path inside the tree")
        if "\\" in pattern or pattern.startswith("!"):
            raise StoreError(f"Pattern {pattern!r} of {name}: use / between folders, and no '!'")
        if re.search(r"[^/]\*\*", pattern):
            raise StoreError(f"Pattern {pattern!r} of {name}: ** must start a name, as in src/**")
        tidy.add("/".join([*parts, "**"] if pattern.endswith("/") else parts))
    return tuple(sorted(tidy))


def _stem(pattern: str) -> str:
    """The names at a pattern's start that hold no wildcard, each with a slash after it."""
    plain = takewhile(lambda name: "*" not in name and "?" not in name, pattern.split("/"))
    return "".join(f"{name}/" for name in plain)


def _stems_of(path: str) -> list[str]:
    """The stems of all patterns that could select a path."""
    return [*accumulate([f"{name}/" for name in path.split("/")], initial="")]


def _regex(pattern: str) -> str:
    """Match a path in which each name ends in NUL, which no name can contain."""
    # As in fnmatch, atomic groups commit to the first fit, so matching never blows up.
    pattern = re.sub(r"\*\*(?=[^/])", "**/*", pattern)  # **.py is **/*.py
    runs: list[str] = [""]
    for part in pattern.split("/"):
        if part == "**":
            runs.append("")
        else:
            runs[-1] += _name_regex(part)
    if pattern.rpartition("/")[2] == "**":
        runs[-1] = _name_regex("*")
    middle = "".join(rf"(?>(?:[^\0]*+\0)*?{run})" for run in runs[1:-1])
    last = rf"(?:[^\0]*+\0)*{runs[-1]}" if len(runs) > 1 else ""
    return rf"(?:{runs[0]}{middle}{last}\Z)"


def _name_regex(pattern: str) -> str:
    first, *rest = [
        "".join(r"[^\0]" if letter == "?" else re.escape(letter) for letter in piece)
        for piece in re.split(r"\*+", pattern)
    ]
    middle = "".join(rf"(?>[^\0]*?{piece})" for piece in rest[:-1])
    last = rf"[^\0]*{rest[-1]}" if rest else ""
    return rf"{first}{middle}{last}\0"


def _reaches(parts: list[str], names: list[str]) -> bool:
    for part, name in zip(parts, names, strict=False):
        if "**" in part:
            return True
        if not re.match(_name_regex(part), name + "\0"):
            return False
    return len(parts) > len(names)
