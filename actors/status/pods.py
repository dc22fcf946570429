"""This cluster's Pods, from the flows' informers: which are instances, and which are not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from actors.context import Flow
from actors.status.pacing import paced
from actors.status.report import MissingPod
from actors.status.state import ObjectState, items_of
from adapters.core.model import ObjectRef, Severity
from adapters.kube.objects import (
    SERVICES,
    Endpoint,
    EndpointSlice,
    Pod,
    Service,
)

_Label = tuple[str, str, str]  # A namespace, a key and a value.


class ClusterPods:
    """Services, their endpoints and their Pods, indexed once for a whole report."""

    def __init__(
        self,
        services: Mapping[tuple[str, str], Service],
        slices: Iterable[EndpointSlice],
        pods: Mapping[tuple[str, str], Pod],
    ) -> None:
        self._services, self._pods = services, pods
        self._endpoints: dict[ObjectRef, list[Endpoint]] = defaultdict(list)
        # By a port or a Service, and then by address.
        self._at: dict[int | ObjectRef, dict[str, str]] = defaultdict(dict)
        for each in paced(slices):
            self._endpoints[each.service] += each.endpoints
            namespace = each.service.namespace
            at = {e.address: f"{namespace}/{e.pod_name}" for e in each.endpoints if e.pod_name}
            self._at[each.service].update(at)
            for _, port in each.ports:
                self._at[port].update(at)
        self._labelled: dict[_Label, set[str]] = {
            (namespace, key, value): set()
            for (namespace, _), service in paced(services.items())
            for key, value in (service.selector or {}).items()
        }
        for (namespace, name), found in paced(pods.items()):
            for key, value in found.labels.items():
                if (names := self._labelled.get((namespace, key, value))) is not None:
                    names.add(name)

    @classmethod
    def of(cls, flows: Sequence[Flow]) -> "ClusterPods":
        slices = items_of(flows, EndpointSlice).values()
        return cls(items_of(flows, Service), slices, items_of(flows, Pod))

    def at(self, address: str, port: int, services: Iterable[ObjectRef]) -> str:
        """The Pod there, as NAMESPACE/NAME, or "".

        A Pod may share its Node's address, so on a port that it is not known to serve, only the
        Pods of these Services count.
        """
        keys: tuple[int | ObjectRef, ...] = (port, *services)
        for key in keys:
            if pod := self._at[key].get(address):
                return pod
        return ""

    def missing(self, ref: ObjectRef, state: ObjectState, listed: Set[str]) -> Iterator[MissingPod]:
        """The Service's Pods that callers do not get. `listed` are the name's addresses."""
        by_pod: dict[str, list[Endpoint]] = defaultdict(list)  # A dual-stack Pod has two.
        for endpoint in self._endpoints.get(ref, ()):
            by_pod[endpoint.pod_name or endpoint.address].append(endpoint)
        wanted = {record.address for record in state.wanted.values()}
        addresses = {each.address for endpoints in by_pod.values() for each in endpoints}
        # Its records are for a load balancer, say, which passes calls to any ready Pod.
        is_shared = bool(wanted - addresses)
        for key, endpoints in sorted(by_pod.items()):
            if not listed.isdisjoint(each.address for each in endpoints) and not is_shared:
                continue
            endpoint = max(endpoints, key=lambda each: (each.address in wanted, each.ready))
            pod = self._pods.get((ref.namespace, key))
            if pod and pod.terminating:
                why = "terminating"
            elif pod and pod.gate and pod.gate.other_gates:
                why = f"waits at its readiness gate {pod.gate.other_gates[0]}"
            elif pod and pod.has_closed_gate and endpoint.address in wanted:
                why = "waits at its readiness gate until the registry lists its record"
            elif not endpoint.ready and not (pod and pod.has_closed_gate):
                why = "not ready"
            elif is_shared:
                continue
            elif endpoint.address in wanted:
                why = "ready, but the registry does not list its record"
            else:
                why = _why_left_out(state)
            yield MissingPod(str(ref), endpoint.pod_name, endpoint.address, why)
        for name in sorted(self._selected(ref) - by_pod.keys()):
            if not self._pods[ref.namespace, name].terminating:
                why = "in no EndpointSlice: it has no address yet, or has finished"
                yield MissingPod(str(ref), name, "", why)

    def _selected(self, ref: ObjectRef) -> set[str]:
        is_service = ref.kind == SERVICES.kind
        service = self._services.get((ref.namespace, ref.name)) if is_service else None
        if not (service and service.selector):
            return set()
        groups = (self._labelled[ref.namespace, *pair] for pair in service.selector.items())
        smallest, *others = sorted(groups, key=len)
        return smallest.intersection(*others)


def _why_left_out(state: ObjectState) -> str:
    if (share := state.desired.share) and share.instances < share.ready:
        return f"ready, but beyond its Service's share of {share.asked}%"
    warnings = (each.reason for each in state.problems if each.severity is Severity.WARNING)
    reason = next(warnings, None)
    return f"ready, but left out: {reason}" if reason else "ready, but left out"
