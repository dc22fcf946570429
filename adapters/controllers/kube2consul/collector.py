"""Gathers the records and problems of one object's declarations into a Desired."""

from collections.abc import Iterable, Set

from adapters.controllers.kube2consul.keys import Declaration
from adapters.core.errors import Rejected
from adapters.core.model import Desired, ObjectRef, OwnerMark, Problem, Subject
from adapters.registries.consul.agent_service import (
    AgentRecord,
    AgentService,
    agent_record,
    check_service,
)
from adapters.registries.consul.rejections import dns_problems


class RecordCollector:
    """Collects an object's records and problems. A faulty declaration affects no other."""

    def __init__(self, mark: OwnerMark, subject: Subject) -> None:
        self.problems: list[Problem] = []
        self._incomplete = False  # A faulty declaration's records, whichever they are, stay.
        self._mark = mark
        self._subject = subject
        self._source = ObjectRef(subject.kind, subject.namespace, subject.name)
        self._records: dict[str, AgentRecord] = {}

    def add(self, declaration: Declaration, services: Iterable[AgentService]) -> None:
        """Adds all the services, or raises Rejected and adds none."""
        records = [agent_record(self._mark, self._source, service) for service in services]
        for record in records:
            try:
                check_service(record.content)
            except Rejected as flaw:
                cause = f"cannot be used: {flaw}"
                raise declaration.fault("NAME", cause, flaw.problem.mend) from None
        if any(self._records.get(record.id, record) != record for record in records):
            cause = f"{declaration.key('NAME')} is ignored: an earlier key has that port and name"
            self.problems.append(Problem("DeclarationIgnored", cause, "give each its own name"))
        else:
            self._records.update((record.id, record) for record in records)
            self.problems += dns_problems(records[0].content.name) if records else ()

    def refuse(self, fault: Problem) -> None:
        """Reports a faulty declaration that has no earlier version to fall back to."""
        self.problems.append(fault.with_effect("what it declares gets no new record"))
        self._incomplete = True

    def desired(
        self,
        *,
        serving: Set[str] = frozenset(),
        dead: Set[str] = frozenset(),
        waiting: bool = False,
    ) -> Desired:
        return Desired(
            records=self._records,
            serving=serving,
            dead=dead - serving,
            incomplete=self._incomplete,
            waiting=waiting,
            problems=tuple(dict.fromkeys(self.problems)),
            subject=self._subject,
        )
