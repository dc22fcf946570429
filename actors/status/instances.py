"""A registry's instances under one name: where each runs, and what they add up to."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from actors.status.pods import ClusterPods
from actors.status.report import Finding, Healthy, InstanceRow, Place
from adapters.core.conventions import canonical
from adapters.core.foreign import ForeignInstance
from adapters.core.model import INSTALLATION_KEY, OWNER_KEY, SOURCE_KEY, ObjectRef, Severity

_RESTORE = "clear the status if somebody drained them, or see why their health checks fail"


def instance_rows(
    listed: Iterable[ForeignInstance], owner: str, pods: ClusterPods, sources: Collection[ObjectRef]
) -> list[InstanceRow]:
    """`sources` are this cluster's objects that have the name."""
    rows, first_at = [], dict[tuple[str, int], str]()
    for found in sorted(listed, key=lambda each: (OWNER_KEY not in each.metadata, each.id)):
        writer, port = found.metadata.get(OWNER_KEY, ""), next(iter(found.ports), (0,))[0]
        address, pod = _spelled(found.address), ""
        if writer in ("", owner):  # Another cluster may use the same addresses as this one.
            pod = pods.at(address, port, sources)
            if not pod and (pod := pods.at(found.ip, port, sources)):  # It gives a host name.
                address = found.ip
        if writer:
            place = Place.CLUSTER if writer == owner else Place.OTHER_CLUSTER
        else:
            place = Place.CLUSTER if pod or found.is_own_pod else Place.OUTSIDE
        first = first_at.setdefault((address, port), found.id) if found.healthy else found.id
        rows.append(
            InstanceRow(
                id=found.id,
                address=found.address,
                port=port,
                status=found.status,
                healthy=found.healthy,
                place=place,
                source=found.metadata.get(SOURCE_KEY, "") if writer else "",
                owner=writer,
                installation=found.metadata.get(INSTALLATION_KEY, "") if writer else "",
                pod=pod,
                duplicate_of="" if first == found.id else first,
            )
        )
    return sorted(rows, key=lambda row: (row.healthy, not row.duplicate_of, row.place, row.id))


def count_healthy(rows: Iterable[InstanceRow]) -> Healthy:
    counts = Counter(row.place for row in rows if row.healthy)
    return Healthy(counts[Place.CLUSTER], counts[Place.OTHER_CLUSTER], counts[Place.OUTSIDE])


def instance_findings(rows: Sequence[InstanceRow], *, is_wanted: bool) -> Iterator[Finding]:
    """`is_wanted` says that an object of this cluster has the name."""
    down = Counter(row.status or "unhealthy" for row in rows if not row.healthy)
    statuses = ", ".join(f"{count} {status}" for status, count in down.most_common())
    if not rows:
        # ServiceComb keeps the definition of a service that is long gone, or that only calls.
        severity = Severity.WARNING if is_wanted else Severity.NORMAL
        mend = "see why its Pods are missing, or why its VMs have not registered"
        yield Finding("", "NoHealthyInstances", "it has no instance", mend, severity)
    elif down.total() == len(rows):
        yield Finding("", "NoHealthyInstances", f"no instance takes traffic: {statuses}", _RESTORE)
    elif down:
        cause = f"no traffic goes to {down.total()} of its {len(rows)} instances: {statuses}"
        yield Finding("", "UnhealthyInstances", cause, _RESTORE)
    if twice := [row for row in rows if row.duplicate_of]:
        more = f", and {len(twice) - 1} more" if len(twice) > 1 else ""
        cause = f"{twice[0].socket} is listed twice{more}, and so gets a double share of calls"
        yield Finding("", "Duplicates", cause, "stop one of the two that register it")


def _spelled(address: str) -> str:
    """As Kubernetes writes it. Only IPv6 is parsed, which is slow."""
    return canonical(address) if ":" in address else address.strip().lower()
