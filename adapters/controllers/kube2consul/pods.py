"""The records that a Pod declares in its containers' environment."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from adapters.controllers.kube2consul import tables
from adapters.controllers.kube2consul.checks import pod_checks
from adapters.controllers.kube2consul.collector import RecordCollector
from adapters.controllers.kube2consul.keys import (
    KEY,
    POD_ATTRIBUTES,
    TOO_LARGE,
    Declaration,
    is_too_large,
    read_declarations,
)
from adapters.controllers.names.problems import ALLOW_ANNOTATION
from adapters.core.errors import Rejected
from adapters.core.model import Desired, OwnerMark, Problem, Severity, Subject
from adapters.kube.resource import Json, Resource
from adapters.registries.consul.agent_service import AgentService


class Container(NamedTuple):
    """A container that has SERVICE_ variables."""

    id: str  # Without the runtime's prefix.
    ports: frozenset[int]
    variables: tuple[tuple[str, str | None], ...]  # Only the declarations; None for `valueFrom`.


class DeclaringPod(NamedTuple):
    """The fields that we read of a Pod that has SERVICE_ variables."""

    subject: Subject
    ip: str
    ready: bool
    containers: tuple[Container, ...]
    too_large: bool = False  # Its declarations are over the limit, so `containers` is left empty.
    allowed_namespaces: str = ""  # The annotation, as written.


def decode_pod(raw: Json) -> DeclaringPod | None:
    """None for a Pod that declares nothing, so that it takes no memory."""
    metadata, status = raw["metadata"], raw.get("status") or {}
    ids = {
        entry["name"]: (entry.get("containerID") or "").rpartition("://")[2]
        for entry in status.get("containerStatuses") or ()
    }
    containers = []
    for container in (raw.get("spec") or {}).get("containers") or ():
        variables = tuple(
            (variable["name"], None if variable.get("valueFrom") else variable.get("value") or "")
            for variable in container.get("env") or ()
            if KEY.fullmatch(variable["name"])
        )
        if variables:
            ports = frozenset(port["containerPort"] for port in container.get("ports") or ())
            containers.append(Container(ids.get(container.get("name"), ""), ports, variables))
    if not containers:
        return None
    too_large = is_too_large(pair for each in containers for pair in each.variables)
    ip = status.get("podIP") or ""
    conditions = {entry["type"]: entry["status"] for entry in status.get("conditions") or ()}
    ending = metadata.get("deletionTimestamp") or status.get("phase") in ("Succeeded", "Failed")
    return DeclaringPod(
        Subject("v1", "Pod", metadata["namespace"], metadata["name"], metadata.get("uid") or ""),
        ip=ip,
        ready=bool(ip) and conditions.get("Ready") == "True" and not ending,
        containers=() if too_large else tuple(containers),
        too_large=too_large,
        allowed_namespaces=(metadata.get("annotations") or {}).get(ALLOW_ANNOTATION, ""),
    )


_FIELDS = (
    *(f"metadata.{name}" for name in ("uid", "annotations", "deletionTimestamp")),
    *(f"spec.containers.{name}" for name in ("name", "env", "ports")),
    *(f"status.{name}" for name in ("phase", "podIP", "conditions")),
    *(f"status.containerStatuses.{name}" for name in ("name", "containerID")),
)
DECLARING_PODS = Resource("v1", "Pod", "pods", decode_pod, _FIELDS)


def pod_names(pod: DeclaringPod) -> Iterator[str]:
    """The names that it asks for, whether or not it is ready."""
    for container in pod.containers:
        declarations, _ = read_declarations(container.variables, container.ports, POD_ATTRIBUTES)
        yield from map(_name_of, declarations)


def _name_of(declaration: Declaration) -> str:
    return "-".join(filter(None, (declaration.name, declaration["NAMESPACE"])))


@dataclass(frozen=True)
class PodRules:
    """Translates a Pod's declarations into records."""

    mark: OwnerMark
    allow_scripts: bool = False

    def desired(
        self,
        pod: DeclaringPod,
        planes: Mapping[str, str] | None = None,
        former_addresses: Set[str] = frozenset(),
    ) -> Desired:
        """`planes` holds the Pod's address on each network plane; None when PDM is not in use."""
        collector = RecordCollector(self.mark, pod.subject)
        if pod.too_large:
            collector.refuse(TOO_LARGE)
        for container in pod.containers:
            declarations, problems = read_declarations(
                container.variables, container.ports, POD_ATTRIBUTES
            )
            collector.problems += problems
            for declaration in declarations:
                try:
                    services = self._services(
                        pod, container, declaration, planes, collector.problems
                    )
                    collector.add(declaration, services if pod.ready else ())
                except Rejected as rejection:
                    collector.refuse(rejection.problem)
        if pod.ready:
            return collector.desired(serving={pod.ip, *(planes or {}).values()})
        collector.problems.append(
            Problem("NotReady", "the Pod is not ready", severity=Severity.NOTE)
        )
        return collector.desired(dead={pod.ip, *former_addresses} - {""})

    def _services(
        self,
        pod: DeclaringPod,
        container: Container,
        declaration: Declaration,
        planes: Mapping[str, str] | None,
        problems: list[Problem],
    ) -> list[AgentService]:
        if not any(declaration.tag_values("protocol")[:1]):
            raise declaration.fault("TAGS", "names no protocol", "add an item like protocol:REST")
        checks, check_items = pod_checks(declaration, pod.ip, container.id)
        if not self.allow_scripts:
            checks = [check for check in checks if check.kind != "Script"]
            problems += _skipped_scripts(declaration)
        problems += _dropped_items(declaration)
        name = _name_of(declaration)
        service = AgentService(
            id=f"{pod.subject.name}-{declaration.port}-{name}",
            name=name,
            address=pod.ip,
            port=declaration.port,
            tags=tables.pod_tags(declaration, check_items),
            checks=tuple(checks),
        )
        if planes is None:
            return [service]
        services = []
        for plane in _wanted_planes(declaration):
            if plane in planes:
                tags = tables.pod_tags(declaration, check_items, plane)
                services.append(
                    service._replace(id=f"{service.id}-{plane}", address=planes[plane], tags=tags)
                )
            elif pod.ready:
                cause = f"{declaration.key('TAGS')} names the plane {plane!r}, where it has no IP"
                problems.append(Problem("NoPlaneAddress", cause, "attach the Pod to that plane"))
        return services


def _wanted_planes(declaration: Declaration) -> list[str]:
    values = declaration.tag_values(tables.PLANE_KEY)
    if not values:
        mend = f"with --pdm-url, add an item like {tables.PLANE_KEY}:net_api"
        raise declaration.fault("TAGS", "names no network plane", mend)
    return [plane for value in values for plane in value.split("|")]


def _skipped_scripts(declaration: Declaration) -> list[Problem]:
    return [
        Problem(
            "ScriptCheckSkipped",
            f"{declaration.key(attribute)} is skipped: it would run on the Consul agent's host",
            "use another kind of check, or start svcmirror with --allow-script-checks",
        )
        for attribute in ("CHECK_CMD", "CHECK_SCRIPT")
        if declaration[attribute]
    ]


def _dropped_items(declaration: Declaration) -> list[Problem]:
    return [
        Problem(
            "TagItemDropped",
            f"{declaration.key(attribute)} has the item {item!r}, which is left out of the tags",
            "write it as key:value, with one colon",
        )
        for attribute in ("TAGS", "ROUTE_LABELS", "META_DATA")
        for item in tables.dropped_items(declaration[attribute])
    ]
