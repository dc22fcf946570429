"""The one place that decides whether this process may write.

Every client asks before each request, retries and fail-overs included.
"""

import contextlib
import enum
import functools
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from adapters.core.errors import Fenced

_exempt_until: ContextVar[float] = ContextVar("exempt_until", default=-math.inf)


@contextlib.contextmanager
def exempt_until(deadline: float) -> Iterator[None]:
    """Until then, the requests made in this block pass a fence that a lost Lease has closed."""
    token = _exempt_until.set(deadline)
    try:
        yield
    finally:
        _exempt_until.reset(token)


class Access(enum.Enum):
    """What a request does to its server."""

    READ = enum.auto()
    RENEW = enum.auto()  # Keeps a lease alive: a record's, or the election's own.
    CHANGE = enum.auto()

    @classmethod
    def of(cls, method: str) -> "Access":
        return cls.READ if method in ("GET", "HEAD") else cls.CHANGE


class WriteFence:
    """The check that stops a read-only command, or a replica without the Lease, from writing.

    It is open until told otherwise, and safe on any thread.
    """

    def __init__(
        self, *, read_only: bool = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.read_only = read_only
        self.ceded_at = -math.inf  # When another replica last held the Lease, if later than we.
        self._clock = clock
        self._open_until = math.inf
        self._opened_at = -math.inf

    def open_until(self, deadline: float) -> None:
        """A Lease gives no fencing token, so a leader's right to change records runs out."""
        if not self.is_open:
            self._opened_at = self._clock()
        self._open_until, self.ceded_at = deadline, -math.inf

    def close(self) -> None:
        self._open_until = -math.inf

    def cede(self) -> None:
        """Closes it because another replica holds the Lease."""
        self.close()
        self.ceded_at = self._clock()

    @property
    def is_open(self) -> bool:
        return not self.read_only and self._clock() < self._open_until

    @property
    def open_for(self) -> float:
        """Seconds since it last opened; 0 while it is closed."""
        return self._clock() - self._opened_at if self.is_open else 0.0

    def check_for(self, access: Access) -> Callable[[], None] | None:
        """What to call right before sending a request. None if it always passes."""
        if access is Access.READ or (access is Access.RENEW and not self.read_only):
            return None
        # The exemption is read now: a multiplexer sends outside the caller's context.
        return functools.partial(self._require, access, _exempt_until.get())

    def require(self, access: Access) -> None:
        self._require(access, _exempt_until.get())

    def _require(self, access: Access, exempt_until: float) -> None:
        if access is Access.READ:
            return
        if self.read_only:
            raise Fenced("this command only reads")
        if access is Access.CHANGE and self._clock() >= max(self._open_until, exempt_until):
            raise Fenced("this replica does not hold the Lease")
