"""Turns what the flows count into Prometheus metrics, at the time of a scrape."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from actors.telemetry.stats import VERBS, FlowStats, Histogram
from adapters.core.informer import Informer
from adapters.core.write_fence import WriteFence

_OUTCOMES = ("ok", "unknown", "rejected", "unavailable", "fenced")
_ROLES = ("mirror", "endpoint", "instance")


_GAUGES: dict[str, tuple[str, Callable[[FlowStats], float]]] = {
    "records_wanted": ("Records that the source asks for.", lambda s: s.wanted),
    "records_registered": (
        "Records that the target holds for us.",
        lambda s: max(0, s.registered - s.lapsed),
    ),
    "held_removals": ("Removals that are held as doubtful.", lambda s: s.held),
    "faulty_objects": ("Source objects with a warning.", lambda s: s.faulty_objects),
    "emptied_services": (
        "Services that had instances, and have none.",
        lambda s: s.emptied_services,
    ),
    "queued_calls": ("Calls that wait for a worker.", lambda s: s.queued_calls),
    "synced": ("1 once the source has listed in full.", lambda s: s.synced),
    "target_overloaded": (
        "1 while heartbeats are an interval late.",
        lambda s: s.overloaded and s.leading,
    ),
    "concurrency_limit": ("Calls that may be in flight.", lambda s: s.call_limit),
    "target_up": ("0 while the target fails calls or listings.", lambda s: s.target_up),
}
_HISTOGRAMS: dict[str, tuple[str, Callable[[FlowStats], Histogram]]] = {
    "change_delay_seconds": (
        "From hearing of a change to the target taking it.",
        lambda s: s.change_delay,
    ),
    "heartbeat_lateness_seconds": (
        "From when a renewal was due to when it was sent.",
        lambda s: s.heartbeat_lateness,
    ),
}


class MonitoredFlow(NamedTuple):
    """What a scrape reads of one flow."""

    name: str
    stats: FlowStats
    informers: Sequence[Informer[Any]]
    extra_metrics: Callable[[FlowStats], Iterable[Metric]] | None


class Metrics(Collector):
    """The Prometheus collector. `flows` gives those that run now."""

    def __init__(
        self, flows: Callable[[], Sequence[MonitoredFlow]], fence: WriteFence, version: str
    ) -> None:
        self._flows = flows
        self._fence = fence
        self._version = version
        self._started_at = time.monotonic()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        flows = self._flows()
        yield from self._of_process(flows)
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"svcmirror_{name}", meaning, labels=["flow"])
            for flow in flows:
                gauge.add_metric([flow.name], read(flow.stats))
            yield gauge
        yield from _histograms(flows)
        yield from _counters(flows)
        yield from self._of_sources(flows)
        for flow in flows:
            if flow.extra_metrics:
                yield from flow.extra_metrics(flow.stats)

    def _of_process(self, flows: Sequence[MonitoredFlow]) -> Iterator[Metric]:
        build = GaugeMetricFamily("svcmirror_build_info", "Always 1.", labels=["version"])
        build.add_metric([self._version], 1)
        yield build
        leading = any(flow.stats.leading for flow in flows)
        yield GaugeMetricFamily("svcmirror_leader", "1 on the replica that renews.", leading)
        fenced = leading and not self._fence.is_open
        yield GaugeMetricFamily("svcmirror_fenced", "1 on a leader cut off from its Lease.", fenced)

    def _of_sources(self, flows: Sequence[MonitoredFlow]) -> Iterator[Metric]:
        labels, now = ["flow", "source"], time.monotonic()
        age = GaugeMetricFamily(
            "svcmirror_source_contact_age_seconds",
            "Since a watched or polled server last answered.",
            labels=labels,
        )
        up = GaugeMetricFamily("svcmirror_source_up", "0 while reading it fails.", labels=labels)
        for flow in flows:
            for name, informer in {i.name: i for i in flow.informers if i.started}.items():
                age.add_metric([flow.name, name], now - (informer.last_contact or self._started_at))
                up.add_metric([flow.name, name], informer.error is None)
        yield from (age, up)


def _histograms(flows: Sequence[MonitoredFlow]) -> Iterator[Metric]:
    for name, (meaning, histogram_of) in _HISTOGRAMS.items():
        family = HistogramMetricFamily(f"svcmirror_{name}", meaning, labels=["flow"])
        for flow in flows:
            histogram = histogram_of(flow.stats)
            family.add_metric([flow.name], histogram.buckets(), histogram.sum)
        yield family


def _counters(flows: Sequence[MonitoredFlow]) -> Iterator[Metric]:
    """Every series starts at zero, or `increase` would miss its first event."""
    calls = CounterMetricFamily(
        "svcmirror_calls",
        "Calls to the target. A batch counts once for each record.",
        labels=["flow", "verb", "outcome"],
    )
    restarts = CounterMetricFamily(
        "svcmirror_actor_restarts", "Actors restarted after a crash.", labels=["flow", "role"]
    )
    translation_errors = CounterMetricFamily(
        "svcmirror_translation_errors",
        "Attempts to translate a source object that ended at a bug of ours.",
        labels=["flow"],
    )
    for flow, stats, *_ in flows:
        translation_errors.add_metric([flow], stats.translation_errors)
        for verb, outcome in itertools.product(VERBS, _OUTCOMES):
            calls.add_metric([flow, verb, outcome], stats.calls[verb, outcome])
        for role in _ROLES:
            restarts.add_metric([flow, role], stats.restarts[role])
    yield from (calls, restarts, translation_errors)
