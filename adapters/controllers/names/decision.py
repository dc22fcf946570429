"""What a name's allocation means for one object that claims it."""

import math
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from adapters.controllers.names import problems
from adapters.controllers.names.rules import Allocation
from adapters.core.model import Desired, Problem


class NameDecision(NamedTuple):
    """Whether one object may register under one name."""

    admitted: bool
    problem: Problem | None = None
    pending: bool = False  # Not known yet, so the records in place stay.
    requeue_at: float = math.inf
    host: str = ""  # For a guest: the holder that allows it, which its records must name.

    def annotate(self, desired: Desired) -> Desired:
        """Adds the problem and the time. The records are the caller's to take away."""
        if not (self.problem or self.pending or self.requeue_at < math.inf):
            return desired
        requeue_at = min(
            self.requeue_at, math.inf if desired.requeue_at is None else desired.requeue_at
        )
        return replace(
            desired,
            problems=(self.problem, *desired.problems) if self.problem else desired.problems,
            waiting=desired.waiting or self.pending,
            requeue_at=requeue_at if requeue_at < math.inf else None,
        )


class NameStatus(NamedTuple):
    """One name as it stands, with what is needed to explain that."""

    name: str
    allocation: Allocation
    owners: Set[str] | None  # From --name-owner.
    refused: Sequence[str]
    rename: str  # How an object gets another name.

    def admission(self, namespace: str) -> NameDecision:
        allocation = self.allocation
        return NameDecision(
            admitted=True,
            problem=self._notice(namespace),
            requeue_at=allocation.expires_at,
            host=allocation.host_of(namespace),
        )

    def refusal(self, namespace: str, *, faulty: bool, has_listing: bool) -> NameDecision:
        name, allocation, owners, refused, rename = self
        if owners is not None:
            return NameDecision(False, problems.not_an_owner(name, namespace, owners, rename))
        if allocation.holders:
            problem = problems.taken(name, namespace, allocation, rename)
            return NameDecision(False, problem, requeue_at=allocation.expires_at)
        if faulty:
            return NameDecision(False)
        if not has_listing:
            return NameDecision(False, pending=True)
        rivals = (each for each in refused if each != namespace)
        return NameDecision(False, problems.contested(name, rivals, rename))

    def _notice(self, namespace: str) -> Problem | None:
        """Tells a holder that another namespace shares or wants its name."""
        name, allocation, owners, refused, rename = self
        if (holder := allocation.holders.get(namespace)) is None:
            return None
        uninvited = (allocation.holders.keys() & allocation.admitted) - holder.allows - {namespace}
        if uninvited and owners is None:
            return problems.shared(name, sorted(uninvited), rename)
        return problems.wanted(name, refused, by_operator=owners is not None) if refused else None
