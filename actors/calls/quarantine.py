"""Keeps a source object whose calls keep failing from delaying the calls of other objects.

call_queue.py reports each result here, and parks here the calls that must wait. They go back to
it one at a time as probes, or all at once when one is answered. Failures are counted for each
object and verb, so an app whose registrations fail is still renewed.

| Since the object's last answered call | Its calls |
|---|---|
| One call failed | Share no batch with another object's |
| Five records failed, or any did and the breaker is open | Are parked, and probe one at a time |
| Five calls failed, the target answered another request, one more failed | Fail as `Rejected` |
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
_FAILURES_TO_REJECT = 5
_EFFECTS = {
    "register": "its new and changed endpoints are not published",
    "renew": "its records will expire",
    "deregister": "its dead endpoints stay listed",
}

Key = tuple[ObjectRef, str]


def key_of(call: Call) -> Key:
    return call.record.source, call.priority.verb


@dataclass(slots=True)
class _Failures:
    """The failures of one verb of one object, since it was last answered."""

    failures: int = 0
    failed_at: float = 0.0
    probe_at: float = 0.0
    records: set[str] = field(default_factory=set)
    target_worked_at: float = NEVER  # When it answered others while these calls failed.
    rejection: Rejected | None = None


class Quarantine:
    """The failure counts and parked calls of each source object and verb."""

    def __init__(self, breaker: CircuitBreaker) -> None:
        self._breaker = breaker
        self._failures: OrderedDict[Key, _Failures] = OrderedDict()  # Oldest failure first.
        # Keys that have failed often enough to be rejected, once the target is seen to work.
        self._awaiting_proof_since: dict[Key, float] = {}
        self._parked: dict[Key, OrderedDict[str, Call]] = {}
        # Only one probe is in flight, since each may hold a worker until it times out.
        self._probe: Call | None = None

    @property
    def is_empty(self) -> bool:
        return not self._parked

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    @property
    def is_idle(self) -> bool:
        """A probe may still be in flight when another call's answer has cleared its failures."""
        return not self._failures and self._probe is None

    def is_failing(self, key: Key) -> bool:
        return key in self._failures

    def holds(self, key: Key) -> bool:
        state = self._failures.get(key)
        if state is None:
            return False
        return self._breaker.is_open or len(state.records) >= _RECORDS_TO_PARK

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
        return min(self._failures[key].probe_at for key in self._parked)

    def take_probe(self) -> Call:
        """The parked call whose turn is next."""
        key = min(self._parked, key=lambda each: self._failures[each].probe_at)
        self._probe = next(iter(self._parked[key].values()))
        self.discard(self._probe)
        return self._probe

    def finished(self, call: Call) -> None:
        if self._probe is call:
            self._probe = None

    def answered(self, key: Key) -> list[Call]:
        """Forget the failures, and unpark the calls."""
        self._failures.pop(key, None)
        self._awaiting_proof_since.pop(key, None)
        return list(self._parked.pop(key, {}).values())

    def target_answered(self, started_at: float, now: float) -> None:
        """A success that began after an object's failures shows that the target was not down."""
        for key in [key for key, at in self._awaiting_proof_since.items() if at <= started_at]:
            del self._awaiting_proof_since[key]
            self._failures[key].target_worked_at = self._failures[key].probe_at = now

    def target_recovered(self, now: float) -> None:
        for state in self._failures.values():
            state.probe_at = min(state.probe_at, now)

    def failed_together(self, keys: Sequence[Key], now: float) -> None:
        """A batch of several objects failed, and any one of them may be the cause."""
        for key in keys:
            self._note_failure(key, now)

    def failed(self, batch: Sequence[Call], started_at: float, now: float) -> Rejected | None:
        """Counts a failure of one object's calls. Returns Rejected once the object is at fault."""
        state = self._note_failure(key := key_of(batch[0]), now)
        if len(state.records) < _RECORDS_TO_PARK:
            state.records.update(call.record.id for call in batch)
        state.failures += 1
        state.probe_at = now + backoff.delay(state.failures, self._breaker.max_wait)
        if self._breaker.is_open:
            state.target_worked_at = NEVER
        if state.failures >= _FAILURES_TO_REJECT and state.target_worked_at == NEVER:
            self._awaiting_proof_since.setdefault(key, now)
        if started_at >= state.target_worked_at:
            # All its records share one message, or each would cause an Event of its own.
            state.rejection = state.rejection or _rejection(batch[0])
        return state.rejection if self._breaker.reachable else None

    def _note_failure(self, key: Key, now: float) -> _Failures:
        # Failed calls are retried, so an object with no recent failure has stopped calling.
        quiet_since = now - 10 * self._breaker.max_wait - 60
        while self._failures:
            oldest, state = next(iter(self._failures.items()))
            if state.failed_at >= quiet_since or oldest in self._parked:
                break
            self.answered(oldest)
        state = self._failures.setdefault(key, _Failures())
        self._failures.move_to_end(key)
        state.failed_at = now
        return state


def _rejection(call: Call) -> Rejected:
    verb = call.priority.verb
    return Rejected(
        f"the target answers other calls, but fails to {verb} this object's records, so "
        f"{_EFFECTS[verb]}: {call.error}",
        "check the rules for this name in the target and in any gateway before it, and their logs",
        "CallsRefused",
    )
