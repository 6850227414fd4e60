"""The store's refusals and failures."""

import errno
import functools
from collections.abc import Callable, Mapping


class StoreError(Exception):
    """A refusal or failure whose message names the path, rule or cause."""


class DraftRefused(StoreError):
    """The files offered break a rule, the scope or a limit, or hold a secret. The store is fine."""


class MergeConflict(StoreError):
    """Both sides of a merge changed the same thing."""

    def __init__(self, conflicts: Mapping[str, bytes | None]) -> None:
        super().__init__(f"The merge conflicts in {', '.join(sorted(conflicts))}")
        self.conflicts = dict(conflicts)
        """Each file with git's conflict markers, or None where the conflict is not textual."""


def explain(error: OSError) -> StoreError:
    cause = error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = f"The disk is full ({cause})"
    return StoreError(f"{cause}: {error.filename}" if error.filename else cause)


def explains_os_errors[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Make a public call raise `StoreError` where the system refuses."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            raise explain(error) from error

    return wrapper
