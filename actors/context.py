"""What all the actors of one flow share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from actors.app.settings import TimingSettings
from actors.calls.call import Calls
from actors.flow import Flow
from actors.telemetry.stats import FlowStats
from adapters.core.model import Problem, Record, Subject
from adapters.core.write_fence import WriteFence

_SHORTEST_RENEWAL = 0.25


@dataclass(frozen=True)
class Context:
    flow: Flow
    timing: TimingSettings
    calls: Calls
    stats: FlowStats
    fence: WriteFence
    publish: Callable[[Subject, Problem], None]  # Tells an object's owner. Does not block.

    def renewal_interval(self, record: Record[Any]) -> float | None:
        """A stored record may name any interval, even zero."""
        heartbeat = self.timing.heartbeat_interval
        interval = self.flow.target.renewal_interval(record, heartbeat)
        return None if interval is None else max(interval, min(heartbeat, _SHORTEST_RENEWAL))
