"""The loop that opens readiness gates.

In: Pods, Services and Nodes from the exports' own informers, and each export's Progress.
Out: the condition that rules.py gives for each waiting Pod, to the ConditionWriter.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from adapters.controllers.gates.nodes import LostNodes
from adapters.controllers.gates.pods import GATE, KUBELET_TIMEOUT
from adapters.controllers.gates.progress import Progress
from adapters.controllers.gates.rules import WaitingPod, decide
from adapters.controllers.gates.writer import ConditionWriter
from adapters.controllers.services.backends import PodKey
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef, Subject
from adapters.core.scope import Scope, shard_of
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import WriteFence
from adapters.kube.objects import NODES, PODS, SERVICES, Pod, Service

log = logging.getLogger(__name__)

_TICK = 0.2
_TIME_TO_REGISTER = 60.0  # For a Pod whose timeout ran out while svcmirror was down.


class GateController:
    """Opens each Pod's gate once every export is done with the Pod.

    Every replica follows the Pods, but only one whose write fence is open writes. It stores
    nothing: after a restart the delay starts again, and the timeout is read from the Pod.
    """

    def __init__(
        self,
        informers: Sequence[Informer[Any]],
        targets: Sequence[Progress],
        writer: ConditionWriter,
        fence: WriteFence,
        scope: Scope,
        timeout: float,
    ) -> None:
        self._targets = targets
        self._writer = writer
        self._fence = fence
        self._scope = scope
        self._timeout = timeout
        self._min_timeout = min(timeout, max(each.delay for each in targets) + _TIME_TO_REGISTER)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._subscriptions = [
            informer.subscribe(self._woken.set)
            for informer in informers
            if informer.kind in (SERVICES.kind, PODS.kind)
        ]
        self._unlisted = {each.informer for each in self._subscriptions}
        self._service_informers = [each for each in informers if each.kind == SERVICES.kind]
        self._lost_nodes = LostNodes(next(each for each in informers if each.kind == NODES.kind))
        self._selectors: dict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)
        self._waiting: dict[PodKey, WaitingPod] = {}
        self._opened: dict[PodKey, tuple[Informer[Pod], Pod, float]] = {}  # With a deadline.
        self._out_of_scope: dict[PodKey, float] = {}  # With when to warn of it.

    def start(self) -> None:
        self._writer.start()
        MonitoredThread("gates", self._run).start()

    def stop(self) -> None:
        """Does not block."""
        self._stopping.set()
        self._woken.set()
        self._writer.stop()

    def reconcile(self, now: float, wall_time: float) -> None:
        """One round. `wall_time` is the same moment as `now`, for the times that Pods state."""
        # Before reading: a watch that recovers meanwhile has brought changes that we have not read.
        behind = {informer.namespace for informer in self._service_informers if informer.error}
        self._read(now, wall_time)
        if self._lost_nodes.mark_pods():
            self._read(now, wall_time)
        for key, (informer, pod, deadline) in list(self._opened.items()):
            if now >= deadline:  # No watch event marks this moment, so the views get one from us.
                del self._opened[key]
                informer.amend(key, pod, pod._replace(gate=None))
        for key in [key for key, at in self._out_of_scope.items() if now >= at]:
            del self._out_of_scope[key]
            cause = f"its gate {GATE} is still closed, and its namespace is not mirrored"
            fields = {"cause": cause, "mend": "mirror that namespace, or take the gate away"}
            log.warning("readiness gate unattended", extra={"pod": "/".join(key), **fields})
        unlisted = {informer.namespace for informer in self._unlisted}
        for (namespace, _), waiting in self._waiting.items():
            condition = None
            if waiting.gate.is_node_lost or not self._fence.is_open:  # It is not being registered.
                waiting.deadline = max(waiting.deadline, now + self._min_timeout)
            elif unlisted.isdisjoint((None, namespace)):
                if waiting.services is None:
                    waiting.services = self._services_of(namespace, waiting.gate.labels)
                is_behind = None in behind or namespace in behind
                condition = decide(waiting, self._scope.shard, self._targets, now, is_behind)
            self._writer.want(waiting.subject, condition)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            self.reconcile(time.monotonic(), time.time())
            if not (self._waiting or self._opened or self._out_of_scope):
                self._woken.wait()
            self._stopping.wait(_TICK)

    def _read(self, now: float, wall_time: float) -> None:
        changed_namespaces = set()
        for subscription in self._subscriptions:
            informer = subscription.informer
            changes, has_listed = informer.drain(subscription)
            if has_listed:
                self._unlisted.discard(informer)
            for kind, key, item, _ in changes:
                if kind == SERVICES.kind:
                    self._put_service(key, item)
                    changed_namespaces.add(key[0])
                else:
                    self._put_pod(informer, key, item, now, wall_time)
        for (namespace, _), waiting in self._waiting.items():
            if namespace in changed_namespaces:
                waiting.services = None

    def _put_service(self, key: tuple[str, str], service: Service | None) -> None:
        namespace, name = key
        if service and service.selector and service.type != "ExternalName":
            self._selectors[namespace][name] = service.selector
        else:
            self._selectors[namespace].pop(name, None)
            if not self._selectors[namespace]:
                del self._selectors[namespace]

    def _put_pod(
        self, informer: Informer[Pod], key: PodKey, pod: Pod | None, now: float, wall_time: float
    ) -> None:
        self._lost_nodes.put(informer, key, pod if self._scope.has_namespace(key[0]) else None)
        before = self._waiting.pop(key, None)
        self._opened.pop(key, None)
        self._out_of_scope.pop(key, None)
        if before and not (pod and pod.uid == before.subject.uid and pod.has_closed_gate):
            self._writer.want(before.subject, None)
            before = None
        if pod is None or pod.gate is None:
            return
        age = max(0.0, wall_time - (pod.gate.since or wall_time))  # A Node's clock may be ahead.
        deadline = now + max(self._timeout - age, self._min_timeout)
        if pod.gate.is_open:
            self._opened[key] = informer, pod, now + KUBELET_TIMEOUT - age
        elif self._scope.has_namespace(key[0]):
            subject = Subject(PODS.api_version, PODS.kind, *key, pod.uid)
            self._waiting[key] = WaitingPod(
                subject, pod.gate, before.deadline if before else deadline
            )
        else:  # Another installation may serve that namespace, so the Pod is left alone.
            self._out_of_scope[key] = deadline

    def _services_of(self, namespace: str, labels: Mapping[str, str]) -> dict[ObjectRef, int]:
        """By selector: a Pod that is in no slice may be in one a moment later."""
        total = self._scope.shard.total
        return {
            ObjectRef(SERVICES.kind, namespace, name): shard_of(f"{namespace}/{name}", total)
            for name, selector in sorted(self._selectors.get(namespace, {}).items())
            if selector.items() <= labels.items()
        }
