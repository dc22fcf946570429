"""Reports a Pod that stays unready behind a gate which this svcmirror will not open.

Without --readiness-gates only the Pods' metadata is watched, and gates are not in it. So a Pod is
read once, and only after a slice has shown it unready for a while.
"""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from adapters.controllers.gates.pods import GATE, closed_gates, containers_ready_since
from adapters.controllers.gates.writer import Publish
from adapters.core.errors import MirrorError
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef, Problem, Subject
from adapters.core.retry_queue import RateLimit, RetryQueue
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.objects import ENDPOINT_SLICES, PODS, EndpointSlice
from adapters.kube.resource import Json

log = logging.getLogger(__name__)

_TICK = 1.0
_UNREADY_FOR = 10.0
_REPUBLISH_INTERVAL = 300.0  # Events expire.
_MAX_RETRY_DELAY = 30.0
_RATE_LIMIT = RateLimit(per_second=2, burst=10)
_MAX_PODS_EXPLAINED = 10
_POD_NAME = re.compile(r"[-.a-z0-9]+")  # A hand-written slice may hold any text.


class GateFinder:
    """Reads unready Pods, to find the gates that are meant for svcmirror and left closed."""

    def __init__(
        self, informers: Sequence[Informer[Any]], kube: KubeClient, *, opens_gates: bool
    ) -> None:
        self.slices = [each for each in informers if each.kind == ENDPOINT_SLICES.kind]
        self._pods = [each for each in informers if each.kind == PODS.kind]
        self._kube = kube
        self._opens_gates = opens_gates

    def read(self, pod: Subject) -> Json | None:
        """None if it is gone, or the watch shows that it needs no look. Raises Unavailable."""
        watched = (informer.get((pod.namespace, pod.name)) for informer in self._pods)
        if any(each and (each.terminating or each.gate) for each in watched):
            return None
        query = {"fieldSelector": f"metadata.name={pod.name}"}  # We may list Pods, but not get one.
        found = self._kube.request("GET", PODS.path(pod.namespace), query=query).get("items")
        return next((raw for raw in found or () if raw["metadata"].get("uid") == pod.uid), None)

    def problem(self, raw: Json) -> Problem | None:
        stuck = f"Pod {raw['metadata']['name']} cannot become Ready"
        for gate in closed_gates(raw):
            if gate == GATE and not self._opens_gates:
                return Problem(
                    "ReadinessGateUnattended",
                    f"{stuck}: it lists the gate {GATE}, and svcmirror runs without "
                    "--readiness-gates",
                    "add that option, or take the gate out of the Pod's template",
                )
            if gate != GATE and gate.lower().startswith("svcmirror"):
                cause = f"{stuck}: svcmirror knows no gate {gate}"
                return Problem("ReadinessGateUnknown", cause, f"write {GATE} in the Pod's template")
        return None

    def problems_of(self, services: Iterable[ObjectRef]) -> dict[ObjectRef, list[Problem]]:
        """For the commands: those of each Service's first few unready Pods. Raises Unavailable."""
        unready: dict[ObjectRef, set[Subject]] = {service: set() for service in services}
        for informer in self.slices:
            for each in informer.items().values():
                if each.service in unready:
                    unready[each.service].update(_unready_pods(each))
        return {service: self._problems_among(pods) for service, pods in unready.items()}

    def _problems_among(self, pods: Iterable[Subject]) -> list[Problem]:
        read = filter(None, map(self.read, sorted(pods)[:_MAX_PODS_EXPLAINED]))
        return list(filter(None, map(self.problem, read)))


class UnattendedGates:
    """Gives such a Pod a warning, in the log and as an Event. Only the leader reads and reports.

    Another installation may open the gate, so it first gets `cache_lag` and a little more to do so.
    """

    def __init__(
        self, finder: GateFinder, fence: WriteFence, publish: Publish, cache_lag: float
    ) -> None:
        self._finder = finder
        self._fence = fence
        self._publish = publish
        self._timeout = cache_lag + _UNREADY_FOR
        self._stopping = threading.Event()
        self._subscriptions = [each.subscribe(lambda: None) for each in finder.slices]
        self._by_slice: dict[Any, set[Subject]] = {}
        self._read_at: dict[Subject, float | None] = {}  # Each unready Pod. None once it is queued.
        self._found: dict[Subject, tuple[Problem, float]] = {}  # With when to publish it again.
        self._queue = RetryQueue(
            "gate-finder", self._check, max_delay=_MAX_RETRY_DELAY, rate_limit=_RATE_LIMIT
        )

    def start(self) -> None:
        MonitoredThread("unattended-gates", self._run).start()

    def stop(self) -> None:
        """Does not block."""
        self._stopping.set()
        self._queue.stop()

    def reconcile(self, now: float) -> None:
        self._follow_slices(now)
        if not self._fence.is_open:
            return
        for pod, read_at in self._read_at.items():
            if read_at is not None and now >= read_at:
                self._read_at[pod] = None
                self._queue.add(pod)
                self._queue.start()
        for pod, (problem, publish_at) in self._found.copy().items():
            if pod not in self._read_at:
                del self._found[pod]
            elif now >= publish_at:
                self._found[pod] = problem, now + _REPUBLISH_INTERVAL
                self._publish(pod, problem)

    def _run(self) -> None:
        while not self._stopping.wait(_TICK):
            self.reconcile(time.monotonic())

    def _follow_slices(self, now: float) -> None:
        changes = [c for each in self._subscriptions for c in each.informer.drain(each)[0]]
        for change in changes:
            self._by_slice.pop(change.key, None)
            if change.item and (pods := set(_unready_pods(change.item))):
                self._by_slice[change.key] = pods
        if changes:
            unready = set().union(*self._by_slice.values())
            for pod in self._read_at.keys() - unready:
                self._queue.forget(pod)
            self._read_at = {pod: self._read_at.get(pod, now + _UNREADY_FOR) for pod in unready}

    def _check(self, pod: Subject) -> bool:
        # The watch of the Pods reports whatever keeps us from listing them.
        with contextlib.suppress(MirrorError):
            if not ((raw := self._finder.read(pod)) and (problem := self._finder.problem(raw))):
                return True
            since = containers_ready_since(raw)
            if since is not None and time.time() >= since + self._timeout:
                fields = {"cause": problem.cause, "mend": problem.mend}
                name = f"{pod.namespace}/{pod.name}"
                log.warning("readiness gate unattended", extra={"pod": name, **fields})
                self._found[pod] = problem, 0.0
                return True
        return False


def _unready_pods(endpoint_slice: EndpointSlice) -> Iterator[Subject]:
    namespace = endpoint_slice.service.namespace
    for each in endpoint_slice.endpoints:
        if not each.ready and each.pod_uid and _POD_NAME.fullmatch(each.pod_name):
            yield Subject(PODS.api_version, PODS.kind, namespace, each.pod_name, each.pod_uid)
