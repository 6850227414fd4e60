"""The paths of a tree. A search mostly changes contents, so many snapshots share one listing."""

import bisect
import os
from collections.abc import Callable, Mapping

from germline.store.paths import is_reserved
from germline.store.rules import Access, Rules, Scope

_REMEMBERED = 32


class Listing:
    def __init__(self, paths: list[str], links: frozenset[str]) -> None:
        """`paths` are in git's order."""
        self._paths, self._links = paths, links
        self._selected: dict[object, tuple[str, ...]] = {}

    def edited(self, changes: Mapping[str, bool | None]) -> Listing:
        """`changes`, in git's order, say whether a path is now a link. None stands for no file."""
        paths: list[str] = []
        done = 0
        for path, is_link in changes.items():
            place = bisect.bisect_left(self._paths, os.fsencode(path), done, key=os.fsencode)
            paths += self._paths[done:place]
            done = place + (self._paths[place : place + 1] == [path])
            if is_link is not None:
                paths.append(path)
        links = self._links.difference(changes).union(filter(changes.get, changes))
        return Listing(paths + self._paths[done:], links)

    def select(self, rules: Rules, scope: Scope, access: Access | None) -> tuple[str, ...]:
        """The paths that a scope shows, or only those with this access, and then no links."""
        key = rules, access, *scope.values()
        if (paths := self._selected.get(key)) is None:
            if access and access not in scope.values():
                shown = []
            elif access:
                shown = [path for path in self._paths if rules.access(path, scope) == access]
                shown = [path for path in shown if path not in self._links]
            else:
                shown = [*filter(shows(rules, scope), self._paths)]
            if len(self._selected) >= _REMEMBERED:
                self._selected.clear()
            paths = self._selected[key] = tuple(shown)
        return paths


def shows(rules: Rules, scope: Scope) -> Callable[[str], bool]:
    """Whether a scope shows a file of a snapshot."""
    if "none" in scope.values():
        return lambda path: rules.access(path, scope) != "none"
    return lambda path: not is_reserved(path)
