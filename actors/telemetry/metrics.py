"""Turns what the flows count into Prometheus metrics, at the time of a scrape."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from actors.app.flows.assembly import all_informers
from actors.context import Context
from actors.telemetry.stats import VERBS, Histogram
from adapters.core.write_fence import WriteFence

_OUTCOMES = ("ok", "unknown", "rejected", "unavailable", "fenced")
_ROLES = ("mirror", "endpoint", "instance")


_GAUGES: dict[str, tuple[str, Callable[[Context], float]]] = {
    "records_wanted": ("Records that the source asks for.", lambda c: c.stats.wanted),
    "records_registered": ("Records that the target holds for us.", lambda c: c.stats.registered),
    "held_removals": ("Removals that are held as doubtful.", lambda c: c.stats.held),
    "faulty_objects": ("Source objects with a warning.", lambda c: c.stats.faulty_objects),
    "queued_calls": ("Calls that wait for a worker.", lambda c: c.stats.queued_calls),
    "synced": ("1 once the source has listed in full.", lambda c: c.stats.synced),
    "target_up": ("0 while the target fails calls or listings.", lambda c: c.stats.target_up),
}
_HISTOGRAMS: dict[str, tuple[str, Callable[[Context], Histogram]]] = {
    "change_delay_seconds": (
        "From hearing of a change to the target taking it.",
        lambda c: c.stats.change_delay,
    ),
    "heartbeat_lateness_seconds": (
        "From when a renewal was due to when it was sent.",
        lambda c: c.stats.heartbeat_lateness,
    ),
}


class Metrics(Collector):
    def __init__(self, contexts: Sequence[Context], fence: WriteFence, version: str) -> None:
        """`contexts` is filled in later, once the flows exist."""
        self._contexts = contexts
        self._fence = fence
        self._version = version
        self._started_at = time.monotonic()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        contexts = {context.flow.name: context for context in self._contexts}
        yield from self._of_process()
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"svcmirror_{name}", meaning, labels=["flow"])
            for flow, context in contexts.items():
                gauge.add_metric([flow], read(context))
            yield gauge
        for name, (meaning, histogram_of) in _HISTOGRAMS.items():
            family = HistogramMetricFamily(f"svcmirror_{name}", meaning, labels=["flow"])
            for flow, context in contexts.items():
                histogram = histogram_of(context)
                bounds = [*map(str, histogram.bounds), "+Inf"]
                buckets = list(zip(bounds, itertools.accumulate(histogram.counts), strict=True))
                family.add_metric([flow], buckets, histogram.total)
            yield family
        yield from _counters(contexts)
        yield from self._of_sources(contexts)
        for context in contexts.values():
            if context.flow.extra_metrics:
                yield from context.flow.extra_metrics(context.stats)

    def _of_process(self) -> Iterator[Metric]:
        build = GaugeMetricFamily("svcmirror_build_info", "Always 1.", labels=["version"])
        build.add_metric([self._version], 1)
        yield build
        leading = any(context.stats.leading for context in self._contexts)
        yield GaugeMetricFamily("svcmirror_leader", "1 on the replica that renews.", leading)
        fenced = leading and not self._fence.is_open
        yield GaugeMetricFamily("svcmirror_fenced", "1 on a leader cut off from its Lease.", fenced)

    def _of_sources(self, contexts: dict[str, Context]) -> Iterator[Metric]:
        labels, now = ["flow", "source"], time.monotonic()
        age = GaugeMetricFamily(
            "svcmirror_source_contact_age_seconds",
            "Since a watched or polled server last answered.",
            labels=labels,
        )
        up = GaugeMetricFamily("svcmirror_source_up", "0 while reading it fails.", labels=labels)
        for flow, context in contexts.items():
            for name, informer in {
                f.name: f for f in all_informers([context.flow]) if f.started
            }.items():
                age.add_metric([flow, name], now - (informer.last_contact or self._started_at))
                up.add_metric([flow, name], informer.error is None)
        yield from (age, up)


def _counters(contexts: dict[str, Context]) -> Iterator[Metric]:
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
    for flow, context in contexts.items():
        translation_errors.add_metric([flow], context.stats.translation_errors)
        for verb, outcome in itertools.product(VERBS, _OUTCOMES):
            calls.add_metric([flow, verb, outcome], context.stats.calls[verb, outcome])
        for role in _ROLES:
            restarts.add_metric([flow, role], context.stats.restarts[role])
    yield from (calls, restarts, translation_errors)
