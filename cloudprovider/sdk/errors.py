"""Backend errors, named for what the core should do next.

Messages reach logs, Events and `hotnode status`: keep them to one line with no secret in it.
"""


class BackendError(Exception):
    """The base class. Raise one of its subclasses."""


class NoCapacityError(BackendError):
    """There is no room here, and nothing was made or changed. Another placement may work."""


class TryAgainError(BackendError):
    """The call may or may not have taken effect. The core repeats it with the same arguments."""


class MisconfiguredError(BackendError):
    """A person has to fix the set-up first. Nothing was made or changed."""


class RefusedError(BackendError):
    """This machine cannot do what was asked, or is not ours. Nothing was changed."""
