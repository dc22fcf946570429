"""Supervises the instances of one source object."""

import logging
from collections.abc import Mapping
from typing import Any

from actors.context import Context
from actors.instance import InstanceActor
from actors.messages import (
    Accepted,
    Assignment,
    Audit,
    Departed,
    Drifted,
    Intent,
    Leaving,
    Order,
    Refill,
    Refused,
    Standing,
)
from actors.runtime.supervised import Supervisor, path_segment
from actors.succession import Succession
from adapters.model import ObjectRef, Problem, Severity

RUNNING = "running"
HOLDING = "holding"
FAULTY = "faulty"


class EndpointActor(Supervisor):
    role = "endpoint"

    _assignment: Assignment
    _succession: Succession
    _predecessors: Mapping[str, Leaving]

    def __init__(self, context: Context, ref: ObjectRef, replay: Assignment | None = None) -> None:
        kind = "" if ref.kind == context.flow.source.kinds[0] else f"{ref.kind.lower()}:"
        super().__init__(f"{path_segment(ref.namespace)}/{path_segment(kind + ref.name)}", RUNNING)
        self._context = context
        self._ref = ref
        self._replay = replay
        self._orders: dict[str, Order] = {}
        self._registered: set[str] = set()
        self._refusals: dict[str, Problem] = {}
        self._reported: set[Problem] = set()
        # The mirror may repeat a withdrawal before it hears that it is done.
        self._departed: dict[str, Leaving] = {}

    def on_start(self) -> None:
        if self._replay is not None:
            self._assign(self._replay)
            self._replay = None

    def on_stop(self) -> None:
        self._context.stats.faulty_objects -= self.state == FAULTY

    def receive(self, message: Any) -> None:
        match message:
            case Standing():
                self._note_standing(message)
            case Assignment():
                self._assign(message)
            case Audit():
                self._audit(message)
            case Refill(ids):
                for key in self._orders.keys() & ids:
                    self.tell_child(key, message)

    def replacement(self, key: str) -> InstanceActor:
        self._context.stats.restarts[InstanceActor.role] += 1
        self._registered.discard(key)
        return InstanceActor(self._context, self._orders[key], None, replayed=True)

    def on_child_finished(self, key: str) -> None:
        order = self._forget(key)
        if leaving := self._assignment.leaving.get(key):
            self._departed[key] = leaving
            self.tell_parent(Departed(self._ref, leaving))
        else:  # It was wanted again just as it went.
            self._order(order)

    def _assign(self, assignment: Assignment) -> None:
        wanted, kept, leaving = assignment.wanted, assignment.kept, assignment.leaving
        self._assignment, self._predecessors = assignment, leaving
        self._departed = {k: v for k, v in self._departed.items() if leaving.get(k) is v}
        self._succession = Succession(assignment, self._registered, self._refusals.keys())
        for key in self._orders.keys() - wanted.keys() - kept.keys() - leaving.keys():
            self.stop_child(key)
            self._forget(key)
        for key, each in leaving.items():
            if key not in self._departed:
                must_wait = self._succession.must_wait(key, each.record.address)
                self._order_leaver(key, Intent.KEEP if must_wait else Intent.WITHDRAW)
        for key, record in wanted.items():
            order = self._orders.get(key)
            if order is None or order.record is not record or order.intent is not Intent.WANT:
                self._order(Order(Intent.WANT, record, assignment.changed_at))
        for record in kept.values():
            self._order(Order(Intent.KEEP, record))
        self._assignment = assignment._replace(found={})
        self._report()

    def _order_leaver(self, key: str, intent: Intent) -> None:
        if key not in self._orders or self._orders[key].intent is not Intent.WITHDRAW:
            record = self._assignment.leaving[key].record
            self._order(Order(intent, record, self._assignment.changed_at))

    def _order(self, order: Order) -> None:
        key = order.record.id
        previous = self._orders.get(key)
        self._orders[key] = order
        if previous is None:
            found = self._assignment.found.get(key)
            replayed = self._replay is not None
            self.spawn(key, InstanceActor(self._context, order, found, replayed=replayed))
        elif previous.intent is not order.intent or previous.record is not order.record:
            self.tell_child(key, order)
        if order.intent is Intent.WITHDRAW:
            self._registered.discard(key)

    def _forget(self, key: str) -> Order:
        self._registered.discard(key)
        if self._refusals.pop(key, None):
            self._report()
        return self._orders.pop(key)

    def _note_standing(self, standing: Standing) -> None:
        key, registered, refusal = standing
        if key not in self._orders:
            return
        if registered and self._orders[key].intent is not Intent.WITHDRAW:
            self._registered.add(key)
            freed = self._succession.arrived(key)
        else:
            self._registered.discard(key)
            freed = self._succession.refused(key) if refusal else ()
        for leaver in freed:
            if leaver not in self._departed:
                self._order_leaver(leaver, Intent.WITHDRAW)
        if refusal:
            if key in self._assignment.wanted and not registered:
                self._name_predecessors()
            self._refusals[key] = refusal
            if refusal not in self._reported:
                self._report()
        elif self._refusals.pop(key, None):
            if registered and self._refusals.keys().isdisjoint(self._assignment.wanted):
                self.tell_parent(Accepted(self._ref))
            self._report()

    def _name_predecessors(self) -> None:
        """Once for each assignment, so that the source can have them follow its endpoints."""
        leaving, self._predecessors = self._predecessors, {}
        if stored := [each.record for key, each in leaving.items() if key not in self._refusals]:
            self.tell_parent(Refused(self._ref, stored))

    def _audit(self, audit: Audit) -> None:
        matches = self._context.flow.target.matches
        for key, record in self._assignment.wanted.items():
            if key in self._registered:
                stored = audit.stored.get(key)
                if stored is None or not matches(record, stored):
                    self.tell_child(key, Drifted(stored is None, audit.as_of))
        for problem in self._reported:  # Events expire, and the problem has not.
            self._publish(problem)

    def _report(self) -> None:
        first_refusal = list(self._refusals.values())[:1]  # A thousand are usually one mistake.
        problems = [*self._assignment.problems, *first_refusal]
        warnings = [problem for problem in problems if problem.severity is Severity.WARNING]
        for problem in problems:
            if problem not in self._reported:
                level = logging.WARNING if problem in warnings else logging.INFO
                reason, cause, mend, _ = problem
                self.log(level, "object has a problem", reason=reason, cause=cause, mend=mend)
                self._publish(problem)
        self._reported = set(problems)
        self._context.stats.faulty_objects += bool(warnings) - (self.state == FAULTY)
        if warnings:
            self.set_state(FAULTY, warnings[0].cause)
        else:
            self.set_state(HOLDING if self._assignment.kept else RUNNING)

    def _publish(self, problem: Problem) -> None:
        if self._assignment.subject is not None:
            self._context.publish(self._assignment.subject, problem)
