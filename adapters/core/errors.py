"""The ways a call can fail. The tree decides what to do from the class alone."""

from typing import TypeVar

from adapters.core.model import Problem

ErrorT = TypeVar("ErrorT", bound=BaseException)


class MirrorError(Exception):
    """A failure that we expect. Its text is one line, fit for a log, and holds no secret."""


class BadSetting(MirrorError):
    """An option, or a file that it names, cannot be used. The text names it and the fix."""


class Unavailable(MirrorError):
    """The server did not serve the call. A write that failed so may have been applied."""


class Rejected(MirrorError):
    """This one record or object cannot be used as it is. Others are not affected."""

    def __init__(self, cause: str, mend: str = "", reason: str = "RecordRejected") -> None:
        super().__init__(cause)
        self.problem = Problem(reason, cause, mend)


class Fenced(MirrorError):
    """This process may not write now, so nothing was sent."""


def describe(error: BaseException) -> str:
    """One line for a log. An unexpected error needs its class to make sense."""
    return str(error) if isinstance(error, MirrorError) else f"{type(error).__name__}: {error}"


def without_frames(error: ErrorT) -> ErrorT:
    """Drops its traceback and those of its causes. Use it on an error that is kept as a value.

    A traceback holds every caller's variables, whole replies among them. If one of those leads back
    to the error, only the garbage collector can free them.
    """
    pending: list[object] = [error]
    seen = set[int]()
    while pending:
        if isinstance(each := pending.pop(), BaseException) and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = None
            pending += (each.__cause__, each.__context__, *each.args)
    return error
