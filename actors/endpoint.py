"""Supervises the instances of one source object, such as a Service.

In: `DesiredRecords`, `Resync` and `Refill` from the mirror, and `InstanceStatus` from below.
Out: a `DesiredRecord` to each instance whose part has changed; `Withdrawn`, `Refused` and
`Accepted` to the mirror; and the object's problems, to the log and as Events. The flow's
observer, if it has one, hears which records the target holds.
"""

import enum
import logging
from collections.abc import Mapping
from typing import Any

from actors.context import Context
from actors.instance import InstanceActor
from actors.messages import (
    Accepted,
    DesiredRecord,
    DesiredRecords,
    Drifted,
    InstanceStatus,
    Intent,
    OutOfService,
    Refill,
    Refused,
    Resync,
    Withdrawal,
    Withdrawn,
)
from actors.reconcile.create_before_delete import CreateBeforeDelete
from actors.runtime.supervision import Supervisor, path_segment
from adapters.core.model import ObjectRef, Problem, Record, Severity


class State(enum.StrEnum):
    """An endpoint's state, as the log and `svcmirror tree` show it."""

    RUNNING = "running"
    HOLDING = "holding"  # It has records that are kept, but not wanted.
    EMPTIED = "emptied"  # It had instances, and has none.
    FAULTY = "faulty"


class EndpointActor(Supervisor):
    """Starts, updates, withdraws and restarts one instance actor for each record of an object."""

    role = "endpoint"

    _desired: DesiredRecords
    _replacements: CreateBeforeDelete
    _replaced: Mapping[str, Withdrawal]  # The leaving ones, until a `Refused` has named them.

    def __init__(
        self, context: Context, ref: ObjectRef, after_crash: DesiredRecords | None = None
    ) -> None:
        kind = "" if ref.kind == context.flow.source.kinds[0] else f"{ref.kind.lower()}:"
        name = f"{path_segment(ref.namespace)}/{path_segment(kind + ref.name)}"
        super().__init__(name, State.RUNNING)
        self._context = context
        self._ref = ref
        self._after_crash = after_crash
        self._sent: dict[str, DesiredRecord] = {}  # The latest to each instance, by record id.
        self._registered: set[str] = set()
        self._out_of_service: frozenset[str] = frozenset()
        self._refusals: dict[str, Problem] = {}
        self._reported: set[Problem] = set()
        # The mirror may repeat a withdrawal before it hears that it is done.
        self._withdrawn: dict[str, Withdrawal] = {}

    @property
    def refusals(self) -> list[Problem]:
        """Only the first: a thousand are usually one mistake. Safe on any thread."""
        return list(self._refusals.values())[:1]

    def on_start(self) -> None:
        if self._after_crash is not None:
            self._apply(self._after_crash)
            self._after_crash = None

    def on_stop(self) -> None:
        self._context.stats.faulty_objects -= self.state is State.FAULTY
        if observer := self._context.flow.observer:
            for key in self._registered:
                observer.released(self._ref, key)

    def receive(self, message: Any) -> None:
        match message:
            case InstanceStatus():
                self._note_status(message)
            case DesiredRecords():
                self._apply(message)
            case Resync():
                self._resync(message)
            case Refill(ids):
                for key in self._sent.keys() & ids:
                    self.tell_child(key, message)

    def replacement(self, key: str) -> InstanceActor:
        self._context.stats.restarts[InstanceActor.role] += 1
        self._set_registered(key, False)
        return InstanceActor.after_crash(self._context, self._sent[key])

    def on_child_finished(self, key: str) -> None:
        latest = self._forget(key)
        if withdrawal := self._desired.leaving.get(key):
            self._withdrawn[key] = withdrawal
            self.tell_parent(Withdrawn(self._ref, withdrawal))
        else:  # It was wanted again just as it went.
            self._send(latest)

    def _apply(self, desired: DesiredRecords) -> None:
        wanted, kept, leaving = desired.wanted, desired.kept, desired.leaving
        self._desired, self._replaced = desired, leaving
        self._withdrawn = {k: v for k, v in self._withdrawn.items() if leaving.get(k) is v}
        self._replacements = CreateBeforeDelete(desired, self._registered, self._refusals.keys())
        for key in self._sent.keys() - wanted.keys() - kept.keys() - leaving.keys():
            self.stop_child(key)
            self._forget(key)
        for key, each in leaving.items():
            must_wait = self._replacements.must_wait(key, each.record.address)
            self._send_leaving(key, Intent.KEEP if must_wait else Intent.WITHDRAW)
        for key, record in wanted.items():
            sent = self._sent.get(key)
            if sent is None or sent.record is not record or sent.intent is not Intent.WANT:
                self._send(DesiredRecord(Intent.WANT, record, desired.changed_at))
        for record in kept.values():
            self._send(DesiredRecord(Intent.KEEP, record))
        self._pass_on_statuses(desired.found)
        self._desired = desired._replace(found={})
        self._report()

    def _send_leaving(self, key: str, intent: Intent) -> None:
        """A withdrawal that has begun is never turned back into a wait."""
        has_begun = key in self._sent and self._sent[key].intent is Intent.WITHDRAW
        if not has_begun and key not in self._withdrawn:
            record = self._desired.leaving[key].record
            self._send(DesiredRecord(intent, record, self._desired.changed_at))

    def _send(self, desired: DesiredRecord) -> None:
        key = desired.record.id
        previous = self._sent.get(key)
        self._sent[key] = desired
        if previous is None:
            new = InstanceActor.after_crash if self._after_crash else InstanceActor
            self.spawn(key, new(self._context, desired, self._desired.found.get(key)))
        elif previous.intent is not desired.intent or previous.record is not desired.record:
            self.tell_child(key, desired)
        if desired.intent is Intent.WITHDRAW:
            self._set_registered(key, False)

    def _forget(self, key: str) -> DesiredRecord:
        self._set_registered(key, False)
        if self._refusals.pop(key, None):
            self._report()
        return self._sent.pop(key)

    def _set_registered(self, key: str, registered: bool) -> None:
        observer = self._context.flow.observer
        if registered:
            self._registered.add(key)
            if observer:
                observer.held(self._ref, key, self.now())
        else:
            self._registered.discard(key)
            if observer:
                observer.released(self._ref, key)

    def _note_status(self, status: InstanceStatus) -> None:
        key, registered, refusal = status
        if key not in self._sent:
            return
        if registered and self._sent[key].intent is not Intent.WITHDRAW:
            self._set_registered(key, True)
            may_go = self._replacements.registered(key)
        else:
            self._set_registered(key, False)
            may_go = self._replacements.refused(key) if refusal else ()
        for leaving in may_go:
            self._send_leaving(leaving, Intent.WITHDRAW)
        if refusal:
            if key in self._desired.wanted and not registered:
                self._report_refused_replacement()
            self._refusals[key] = refusal
            if refusal not in self._reported:
                self._report()
        elif self._refusals.pop(key, None):
            if registered and self._refusals.keys().isdisjoint(self._desired.wanted):
                self.tell_parent(Accepted(self._ref))
            self._report()

    def _report_refused_replacement(self) -> None:
        """Once for each `DesiredRecords`, so that the source can go on with the old records."""
        leaving, self._replaced = self._replaced, {}
        if stored := [each.record for key, each in leaving.items() if key not in self._refusals]:
            self.tell_parent(Refused(self._ref, stored))

    def _resync(self, resync: Resync) -> None:
        matches = self._context.flow.target.matches
        for key, record in self._desired.wanted.items():
            stored = resync.stored.get(key)
            if stored is record or key not in self._registered:
                continue
            if stored is None or not matches(record, stored):
                self.tell_child(key, Drifted(stored is None, resync.as_of))
        self._pass_on_statuses(resync.stored)
        for problem in self._reported:  # Events expire, and the problem has not.
            self._publish(problem)

    def _pass_on_statuses(self, stored: Mapping[str, Record[Any]]) -> None:
        """Tells the instances that a listing shows as out of service, or did before."""
        if not stored:
            return
        statuses = {key: each.out_of_service for key in self._sent if (each := stored.get(key))}
        for key, status in statuses.items():
            if status or key in self._out_of_service:
                self.tell_child(key, OutOfService(status))
        unlisted = (key for key in self._out_of_service - statuses.keys() if key in self._sent)
        self._out_of_service = frozenset((*unlisted, *filter(statuses.get, statuses)))

    def _report(self) -> None:
        problems = [*self._desired.problems, *self.refusals]
        warnings = [problem for problem in problems if problem.severity is Severity.WARNING]
        for problem in problems:
            if problem not in self._reported:
                level = logging.WARNING if problem in warnings else logging.INFO
                reason, cause, mend, _ = problem
                self.log(level, "object has a problem", reason=reason, cause=cause, mend=mend)
                self._publish(problem)
        self._reported = set(problems)
        self._context.stats.faulty_objects += bool(warnings) - (self.state is State.FAULTY)
        if warnings:
            self.set_state(State.FAULTY, warnings[0].cause)
        elif self._desired.emptied:
            self.set_state(State.EMPTIED, "; ".join(each.cause for each in problems) or None)
        else:
            self.set_state(State.HOLDING if self._desired.kept else State.RUNNING)

    def _publish(self, problem: Problem) -> None:
        """A refusal names its record, by which `explain` knows whether it still applies."""
        if (subject := self._desired.subject) is None:
            return
        key, refusal = next(iter(self._refusals.items()), ("", None))
        if problem == refusal and key in self._sent:
            fingerprint = self._context.flow.target.fingerprint(self._sent[key].record)
            subject = subject._replace(refused=fingerprint)
        self._context.publish(subject, problem)
