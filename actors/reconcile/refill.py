"""Decides when a mirror that is cut off from the API server may refill an emptied target."""

from collections.abc import Set

from actors.reconcile.timing import TimingSettings
from actors.runtime.dispatcher import NEVER
from actors.telemetry.stats import FlowStats

_MAX_STALL = 30.0  # A refill ends once the target has taken none of its writes for this long.


class RefillPolicy:
    """Tells a target that lost its data from one whose records a successor has withdrawn.

    A mirror that is cut off from the API server may have been replaced, and what it wants may be
    dead by now. So it writes a record again only if both of these hold:

    - the target does not show, and never showed, that somebody removed it;
    - the target has listed none of our records for as long as a successor needs to refill it.

    A standby whose watches failed before the Lease did knows less than its leader, which may be
    cut off too. So it also lets that leader go first.

    Listings go in, and the ids to write again come out. No I/O.
    """

    def __init__(self, timing: TimingSettings, listing_lag: float, stats: FlowStats) -> None:
        self.withdrawn: set[str] = set()
        self.refill_until = -NEVER
        self._timing = timing
        self._lag = listing_lag
        self._empty_since = NEVER
        self._stats = stats
        self._failures = stats.unavailable_calls  # As of when it last held our records.
        self._refilling: Set[str] = frozenset()  # The ids of a refill that is not finished.
        self._writes, self._last_write_at = 0, -NEVER

    @property
    def next_listing_in(self) -> float:
        """Often enough to see Eureka's trace of a removal, which lasts three minutes."""
        heartbeat, retry = self._timing.heartbeat_interval, self._timing.retry_interval
        is_urgent = self._refilling or self._empty_since != NEVER
        return min(heartbeat, retry) if is_urgent else heartbeat

    def observe(
        self,
        expected: Set[str],
        listed: Set[str],
        deregistered: Set[str] | None,
        now: float,
        *,
        is_behind_leader: bool,
    ) -> Set[str]:
        """Take in a listing of our records, and name those to write again."""
        if now < self.refill_until + self._lag:
            return frozenset()  # The listing may show only a part of our own refill.
        missing, failures = expected - listed, self._stats.unavailable_calls
        # Where a removal leaves no trace, only an outage can explain an empty target.
        if listed or (deregistered is None and failures == self._failures):
            self.withdrawn, self._empty_since, self._failures = set(missing), NEVER, failures
            return frozenset()
        self.withdrawn = {*(self.withdrawn & missing), *(deregistered or ())}
        lost = missing - self.withdrawn
        self._empty_since = min(self._empty_since, now) if lost else NEVER
        timing = self._timing
        wait = max(timing.heartbeat_interval, timing.retry_interval) + self._lag
        if is_behind_leader:  # It may notice that much later than we, and its writes must show.
            wait += timing.heartbeat_interval + timing.retry_interval + self._lag
        if now <= self._empty_since + wait:
            return frozenset()
        self._empty_since, self._failures = NEVER, failures
        self.refill_until = now + timing.retry_interval + 2 * len(lost) / timing.refill_rate
        self._refilling = lost
        self._last_write_at = now
        return lost

    def extend(self, listed: Set[str], now: float) -> Set[str]:
        """Gives a refill more time while a slow target takes its writes, and returns its ids."""
        if (writes := self._stats.calls["register", "ok"]) != self._writes:
            self._writes, self._last_write_at = writes, now
        if self._refilling <= listed or now >= self._last_write_at + _MAX_STALL:
            self._refilling = frozenset()
        else:
            self.refill_until = max(self.refill_until, now + 2 * self._timing.retry_interval)
        return self._refilling
