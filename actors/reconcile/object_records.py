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
            self.desired.subject,
            changed_at,
        )
