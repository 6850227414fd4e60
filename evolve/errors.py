"""Failures that are not a candidate's. A candidate's own failure is a status, never an error."""


class GermlineError(Exception):
    """A failure whose message names its cause, and is all that the user needs to see."""


class SetupError(GermlineError):
    """Something the user must change, such as a setting, a key or a missing library."""


class MachineryError(GermlineError):
    """A passing failure of a model endpoint or an executor. It is never scored or cached."""


class BudgetReached(GermlineError):
    """The run may start no more of this kind of work."""


class Refused(Exception):
    """A proposal makes no candidate. The message is the reason, which a model may be shown."""
