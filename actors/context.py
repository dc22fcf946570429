"""A flow, and what all of its actors share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric

from actors.calls.call import Calls
from actors.reconcile.timing import TimingSettings
from actors.telemetry.stats import FlowStats
from adapters.core.informer import Informer
from adapters.core.interfaces import RecordObserver, Source, Target
from adapters.core.model import ObjectRef, Problem, Record, Subject
from adapters.core.write_fence import WriteFence

_MIN_RENEWAL_INTERVAL = 0.25


@dataclass(frozen=True)
class Flow:
    """One source, mirrored into one target."""

    name: str  # The mirror actor's path, and the flow in its records' mark.
    source: Source
    target: Target[Any]

    covers: Callable[[ObjectRef], bool]
    """The records of any other object are neither written nor removed."""

    extra_metrics: Callable[[FlowStats], Iterable[Metric]] | None = None

    in_cluster: bool = False
    """Its records are Kubernetes objects."""

    observer: RecordObserver | None = None

    @property
    def informers(self) -> list[Informer[Any]]:
        """All of its source's, started or not."""
        source = self.source
        return [*source.informers, *source.optional_informers, *source.lazy_informers]


@dataclass(frozen=True)
class Context:
    """A running flow: what its actors call, count and obey."""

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
        return None if interval is None else max(interval, min(heartbeat, _MIN_RENEWAL_INTERVAL))
