"""The planner's record of one source object."""

from dataclasses import dataclass, field
from typing import Any

from actors.messages import DesiredRecords, Records, Withdrawal
from adapters.core.model import WAITING, Desired, Problem, Record


@dataclass(slots=True)
class ObjectRecords:
    """One source object's records, in three groups: wanted, kept and leaving.

    An id is in one group, of one object. `DesiredRecords` says what each group means.
    """

    desired: Desired = WAITING
    wanted: Records = field(default_factory=dict)  # Replaced whole, so it can be sent as it is.
    kept: dict[str, Record[Any]] = field(default_factory=dict)
    leaving: dict[str, Withdrawal] = field(default_factory=dict)
    found: dict[str, Record[Any]] = field(default_factory=dict)  # Until an endpoint is told.
    problems: tuple[Problem, ...] = ()
    had_instances: bool = False

    @property
    def is_emptied(self) -> bool:
        """It had instances and is still meant to take calls, but has none, not even held ones."""
        has_none = self.desired.has_instances is False and not (self.wanted or self.kept)
        return self.had_instances and has_none

    def set_desired(self, desired: Desired, *, announced: bool) -> None:
        """Also remembers whether the object has had instances since it was meant to take calls."""
        if desired.has_instances is not None:
            # We did not see how it came to this. Its Pods are there, so assume that they served:
            # a restart of ours must not end the alert for a Service that is in a crash loop.
            was_found_unready = self.desired.waiting and not announced and bool(desired.dead)
            self.had_instances |= desired.has_instances or bool(self.kept) or was_found_unready
        elif not desired.waiting:
            self.had_instances = False
        self.desired = desired

    @property
    def is_empty(self) -> bool:
        """An object that is mirrored keeps its endpoint actor even while it has no records."""
        if self.wanted or self.kept or self.leaving or self.problems:
            return False
        return not self.desired.present or self.desired.waiting or bool(self.desired.problems)

    def take_message(self, changed_at: float | None = None) -> DesiredRecords:
        """The message for its endpoint actor. `found` is sent only once."""
        found, self.found = self.found, {}
        return DesiredRecords(
            self.wanted,
            dict(self.kept),
            dict(self.leaving),
            found,
            self.desired.serving,
            self.problems,
            self.is_emptied,
            self.desired.subject,
            changed_at,
        )
