"""A flow: one source, mirrored into one target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric

from actors.telemetry.stats import FlowStats
from adapters.core.interfaces import Source, Target
from adapters.core.model import ObjectRef


@dataclass(frozen=True)
class Flow:
    name: str  # The mirror actor's path, and the flow in its records' mark.
    source: Source
    target: Target[Any]

    covers: Callable[[ObjectRef], bool]
    """The records of any other object are neither written nor removed."""

    extra_metrics: Callable[[FlowStats], Iterable[Metric]] | None = None

    in_cluster: bool = False
    """Its records are Kubernetes objects."""
