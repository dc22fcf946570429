"""What a report is made from: immutable copies of what flows and registries hold.

Nothing here blocks or sends a message, so any thread may copy a running flow's state.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from actors.context import Flow
from actors.messages import Records
from actors.reconcile.planner import Planner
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
            for ref, each in planner.objects.copy().items()
        }
        return cls(flow, objects, stored)


class RegistryState(NamedTuple):
    """One registry's services, and the names of the flows that write to it or import it."""

    name: str  # As in its descriptor.
    services: Sequence[ForeignService] | None  # None if it could not be read.
    flows: Sequence[str]
    label: str = ""  # Shown in place of `name`, to tell two servers of one kind apart.


def exported_services(state: FlowState, mark: OwnerMark) -> list[ForeignService] | None:
    """An export's names as its last listing and its neighbours show them.

    This is all that a daemon knows of a registry that it does not import. `state.stored` must be
    fresh: a record that was written or withdrawn since then is reported as a problem.
    """
    registry = state.flow.target
    if state.stored is None or not isinstance(registry, Registry):
        return None
    found: dict[tuple[str, str], list[ForeignInstance]] = defaultdict(list)
    for record in state.stored.values():
        found[registry.listed_as(registry.instance_of(record).name)].append(
            _own_instance(registry, mark, record)
        )
    for app, name in {key[1:] for each in state.objects.values() for key in each.desired.names}:
        found[app, name] += map(_other_instance, registry.neighbours.of(name))
    return [ForeignService(name, tuple(each), app) for (app, name), each in found.items()]


def items_of(flows: Iterable[Flow], form: type[T]) -> dict[Any, T]:
    """What the flows' informers hold in this form. Some flows decode a kind in their own way."""
    informers = {each for flow in flows for each in flow.informers if each.kind == form.__name__}
    items = (pair for each in informers for pair in each.items().items())
    return {key: item for key, item in items if isinstance(item, form)}


def _own_instance(registry: Registry[Any], mark: OwnerMark, record: Record[Any]) -> ForeignInstance:
    instance = registry.instance_of(record)
    return ForeignInstance(
        record.id,
        record.address or instance.address,
        (ForeignPort(instance.port),),
        healthy=not record.out_of_service,
        metadata=mark.metadata(record.source),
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
