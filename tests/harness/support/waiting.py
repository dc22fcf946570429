"""Waiting for a condition, never for a length of time."""

import inspect
import reprlib
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT = 60.0
_FIRST_PAUSE, _MAX_PAUSE = 0.01, 0.2

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 600
_short.maxlist = _short.maxset = _short.maxdict = _short.maxtuple = 30


def eventually(condition: Callable[[], T], timeout: float = TIMEOUT, *, what: str = "") -> T:
    """Polls until `condition` returns something true, and returns that.

    A failed assertion, a missing key and a connection error all mean "not yet".
    """
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    while True:
        # Read first, so that a starved process still gets one look after the deadline.
        expired, error = time.monotonic() > deadline, None
        try:
            if value := condition():
                return value
            last = f"it last gave {_short.repr(value)}"
        except (AssertionError, LookupError, OSError) as raised:
            error, last = raised, f"it last raised {type(raised).__name__}: {raised}"
        if expired:
            raise AssertionError(
                f"waited {timeout:g} s for {what or _source(condition)}\n{last}"
            ) from error
        time.sleep(pause)
        pause = min(pause * 1.5, _MAX_PAUSE)


def eventually_equal(read: Callable[[], T], expected: T, timeout: float = TIMEOUT) -> None:
    """Like `eventually(lambda: read() == expected)`, but a failure shows both sides."""
    __tracebackhide__ = True

    def matches() -> bool:
        found = read()
        assert found == expected, f"{_short.repr(found)} != {_short.repr(expected)}"
        return True

    eventually(matches, timeout, what=_source(read))


def _source(function: Callable[[], object]) -> str:
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)
