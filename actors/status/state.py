"""What a report is made from: immutable copies of what flows and registries hold.

Nothing here blocks or sends a message, so any thread may copy a running flow's state.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from actors.context import Flow
from actors.messages import Records
from actors.reconcile.planner import Planner
from actors.status.pacing import paced
from adapters.core.foreign import ForeignInstance, ForeignPort, ForeignService
from adapters.core.interfaces import Registry
from adapters.core.model import (
    INSTALLATION_KEY,
    OWNER_KEY,
    Desired,
    ObjectRef,
    OwnerMark,
    Problem,
    Record,
)
from adapters.core.neighbours import Neighbour, Origin

T = TypeVar("T")


class ObjectState(NamedTuple):
    """What the planner has made of one source object."""

    desired: Desired
    wanted: Records
    held: Records  # No longer asked for, but kept by the deletion guard.
    problems: tuple[Problem, ...]


class FlowState(NamedTuple):
    """One flow's objects, and its target's last listing."""

    flow: Flow
    objects: Mapping[ObjectRef, ObjectState]
    stored: Records | None  # None if the target has not been listed.
    holders: Mapping[str, Origin] = MappingProxyType({})  # Who else has a record, where known.

    @classmethod
    def of(cls, flow: Flow, planner: Planner, stored: Records | None) -> "FlowState":
        """Safe while the mirror runs: `dict.copy` is atomic, and the other fields are immutable."""
        objects = {
            ref: ObjectState(each.desired, each.wanted, each.kept.copy(), each.problems)
            for ref, each in paced(planner.objects.copy().items())
        }
        return cls(flow, objects, stored)


class RegistryState(NamedTuple):
    """One registry's services, and the names of the flows that write to it or import it."""

    name: str  # As in its descriptor.
    services: Iterable[ForeignService] | None  # Read once for a report. None if it is not known.
    flows: Sequence[str]
    label: str = ""  # Shown in place of `name`, to tell two servers of one kind apart.


class _Stored(Struct, gc=False):
    """A record of ours, and where it sends callers."""

    record: Record[Any]
    address: str
    port: int


def exported_services(state: FlowState, mark: OwnerMark) -> Iterator[ForeignService] | None:
    """An export's names as its last listing and its neighbours show them.

    This is all that a daemon knows of a registry that it does not import. `state.stored` must be
    fresh: a record that was written or withdrawn since then is reported as a problem.
    """
    registry = state.flow.target
    if state.stored is None or not isinstance(registry, Registry):
        return None
    ours: dict[tuple[str, str], list[_Stored]] = defaultdict(list)
    for record in paced(state.stored.values()):
        instance = registry.instance_of(record)
        stored = _Stored(record, record.address or instance.address, instance.port)
        ours[registry.listed_as(instance.name)].append(stored)
    wanted = {key[1:] for each in paced(state.objects.values()) for key in each.desired.names}

    def service(key: tuple[str, str]) -> ForeignService:
        app, name = key
        others = registry.neighbours.of(name) if key in wanted else ()
        instances = (*_own_instances(mark, ours.pop(key, ())), *map(_other_instance, others))
        return ForeignService(name, instances, app)

    # One at a time: all at once would bring on a full garbage collection, which stops every thread.
    return map(service, ours.keys() | wanted)


def items_of(flows: Iterable[Flow], form: type[T]) -> dict[Any, T]:
    """What the flows' informers hold in this form. Some flows decode a kind in their own way."""
    informers = {each for flow in flows for each in flow.informers if each.kind == form.__name__}
    items = (pair for each in informers for pair in each.items().items())
    return {key: item for key, item in paced(items) if isinstance(item, form)}


def _own_instances(mark: OwnerMark, stored: Iterable[_Stored]) -> Iterator[ForeignInstance]:
    marks: dict[ObjectRef, dict[str, str]] = {}
    for each in stored:
        record = each.record
        if record.source not in marks:
            marks[record.source] = mark.metadata(record.source)
        yield ForeignInstance(
            record.id,
            each.address,
            (ForeignPort(each.port),),
            healthy=not record.out_of_service,
            metadata=marks[record.source],
            status=record.out_of_service or "registered",
        )


def _other_instance(neighbour: Neighbour) -> ForeignInstance:
    marks: dict[str, str] = {}
    if origin := neighbour.origin:
        marks = {OWNER_KEY: origin.owner, INSTALLATION_KEY: origin.installation}
    return ForeignInstance(
        neighbour.id,
        neighbour.host,
        (ForeignPort(neighbour.port),),
        healthy=neighbour.healthy,
        metadata=marks,
        ip=neighbour.ip,
        status=neighbour.status,
    )
