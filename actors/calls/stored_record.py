"""What an instance actor believes its target to hold."""

import math
from dataclasses import dataclass
from typing import Any

from adapters.core.model import Record, why_out_of_service


@dataclass(slots=True)
class StoredRecord:
    """One record in the target, as far as calls and listings have shown it."""

    record: Record[Any] | None = None  # The one whose lease the heartbeats renew.
    is_up_to_date: bool = False  # It matches the desired record.
    written_at: float = -math.inf
    renewed_at: float = -math.inf  # When its lease last began.
    missed_by_listing: bool = False  # A listing has lacked it since it was written.
    out_of_service: str = ""  # The registry's status, if that keeps callers away.

    @property
    def why_no_traffic(self) -> str | None:
        """The instance shows this as its error, while it has no other."""
        return why_out_of_service(self.out_of_service) if self.out_of_service else None

    def with_status(self) -> Record[Any] | None:
        record, status = self.record, self.out_of_service
        return record._replace(out_of_service=status) if record and status else record

    def written(self, record: Record[Any], now: float) -> None:
        self.record, self.is_up_to_date = record, True
        self.written_at = self.renewed_at = now
        self.missed_by_listing = False
