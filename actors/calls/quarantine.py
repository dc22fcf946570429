"""Keeps the calls of a source object that keep failing from delaying any other's.

The call queue tells it each result, and parks here the calls that it holds back. One verb of one
object is judged at a time, so an app whose registrations fail is still renewed.

| Since the last answer | Its calls |
|---|---|
| One failed | Share no batch with another object's |
| Five records failed, or any did and the breaker is open | Are parked, and probe one at a time |
| Five failed, the target answered something else, one more failed | Fail as `Rejected` |
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from actors.calls.call import Call
from actors.calls.circuit_breaker import CircuitBreaker
from actors.runtime.dispatcher import NEVER
from adapters.core import backoff
from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef

_RECORDS_TO_PARK = 5
_FAILURES_TO_SUSPECT = 5
_EFFECTS = {
    "register": "its new and changed endpoints are not published",
    "renew": "its records will expire",
    "deregister": "its dead endpoints stay listed",
}

Key = tuple[ObjectRef, str]


def key_of(call: Call) -> Key:
    return call.record.source, call.priority.verb


@dataclass(slots=True)
class _Streak:
    """The failures of one verb of one object, since it was last answered."""

    failures: int = 0
    failed_at: float = 0.0
    probe_at: float = 0.0
    records: set[str] = field(default_factory=set)
    isolated_at: float = NEVER  # When the target was seen to work while this did not.
    rejection: Rejected | None = None


class Quarantine:
    def __init__(self, breaker: CircuitBreaker) -> None:
        self._breaker = breaker
        self._streaks: OrderedDict[Key, _Streak] = OrderedDict()  # The longest quiet first.
        self._suspected_at: dict[Key, float] = {}
        self._parked: dict[Key, OrderedDict[str, Call]] = {}
        # One for all objects: each may hang, and hold a worker until it times out.
        self._probe: Call | None = None

    @property
    def is_empty(self) -> bool:
        return not self._parked

    def is_failing(self, key: Key) -> bool:
        return key in self._streaks

    def holds(self, key: Key) -> bool:
        streak = self._streaks.get(key)
        if streak is None:
            return False
        return self._breaker.is_open or len(streak.records) >= _RECORDS_TO_PARK

    def park(self, call: Call) -> None:
        parked = self._parked.setdefault(key_of(call), OrderedDict())
        parked[call.record.id] = call
        if call.first_try:  # It may well succeed where the others failed.
            parked.move_to_end(call.record.id, last=False)

    def discard(self, call: Call) -> None:
        if parked := self._parked.get(key := key_of(call)):
            parked.pop(call.record.id, None)
            if not parked:
                del self._parked[key]

    def release(self) -> list[Call]:
        """Unpark the calls that are no longer held."""
        free = [key for key in self._parked if not self.holds(key)]
        return [call for key in free for call in self._parked.pop(key).values()]

    def probe_at(self) -> float:
        if self._probe is not None or not self._parked:
            return NEVER
        return min(self._streaks[key].probe_at for key in self._parked)

    def take_probe(self) -> Call:
        """The parked call whose turn is next."""
        key = min(self._parked, key=lambda each: self._streaks[each].probe_at)
        self._probe = next(iter(self._parked[key].values()))
        self.discard(self._probe)
        return self._probe

    def finished(self, call: Call) -> None:
        if self._probe is call:
            self._probe = None

    def answered(self, key: Key) -> list[Call]:
        """Forget the failures, and unpark the calls."""
        self._streaks.pop(key, None)
        self._suspected_at.pop(key, None)
        return list(self._parked.pop(key, {}).values())

    def target_answered(self, started_at: float, now: float) -> None:
        """A request that began after an object's failures shows that they were no outage."""
        for key in [key for key, at in self._suspected_at.items() if at <= started_at]:
            del self._suspected_at[key]
            self._streaks[key].isolated_at = self._streaks[key].probe_at = now

    def target_recovered(self, now: float) -> None:
        for streak in self._streaks.values():
            streak.probe_at = min(streak.probe_at, now)

    def failed_together(self, keys: Sequence[Key], now: float) -> None:
        """A batch of several objects failed, and any one of them may be the cause."""
        for key in keys:
            self._note_failure(key, now)

    def failed(self, batch: Sequence[Call], started_at: float, now: float) -> Rejected | None:
        """Take in a failure of one object's calls. Returns its rejection, once that is certain."""
        streak = self._note_failure(key := key_of(batch[0]), now)
        if len(streak.records) < _RECORDS_TO_PARK:
            streak.records.update(call.record.id for call in batch)
        streak.failures += 1
        streak.probe_at = now + backoff.delay(streak.failures, self._breaker.max_wait)
        if self._breaker.is_open:
            streak.isolated_at = NEVER
        if streak.failures >= _FAILURES_TO_SUSPECT and streak.isolated_at == NEVER:
            self._suspected_at.setdefault(key, now)
        if started_at >= streak.isolated_at:
            # One text for all its records, or each would be an Event.
            streak.rejection = streak.rejection or _rejection(batch[0])
        return streak.rejection if self._breaker.reachable else None

    def _note_failure(self, key: Key, now: float) -> _Streak:
        # Failed calls are retried, so an object that has been quiet for long makes them no more.
        quiet_since = now - 10 * self._breaker.max_wait - 60
        while self._streaks:
            oldest, streak = next(iter(self._streaks.items()))
            if streak.failed_at >= quiet_since or oldest in self._parked:
                break
            self.answered(oldest)
        streak = self._streaks.setdefault(key, _Streak())
        self._streaks.move_to_end(key)
        streak.failed_at = now
        return streak


def _rejection(call: Call) -> Rejected:
    verb = call.priority.verb
    return Rejected(
        f"the target answers other calls, but fails to {verb} this object's records, so "
        f"{_EFFECTS[verb]}: {call.error}",
        "check the rules for this name in the target and in any gateway before it, and their logs",
        "CallsRefused",
    )
