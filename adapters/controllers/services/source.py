"""Chooses the informers of a flow from Kubernetes into a registry."""

from collections.abc import Callable
from functools import partial
from typing import Any

from adapters.controllers.services.policy import Policy
from adapters.controllers.services.view import ExportView
from adapters.core.interfaces import RecordFormat, Source
from adapters.core.neighbours import NeighbourInformer
from adapters.kube.objects import PODS, SERVICES, Pod, slices_within
from adapters.kube.resource import Resource, Watches


def services_source(
    watches: Watches,
    policy: Policy,
    record_format: RecordFormat[Any],
    neighbours: NeighbourInformer,
    pods: Resource[Pod] = PODS,
    view: Callable[..., ExportView] = ExportView,
) -> Source:
    """The default mode's kinds are watched from the start, and the others' once they are needed."""
    namespaces = policy.scope.namespaces
    services = watches.informers(SERVICES, namespaces)
    by_kind = {
        kind: watches.informers(kind, namespaces if kind.namespaced and not kind.shared else ())
        for mode in policy.address_modes
        for kind in mode.kinds
    }
    for_modes = [informer for informers in by_kind.values() for informer in informers]
    for_default = [informer for kind in policy.address_mode.kinds for informer in by_kind[kind]]
    return Source(
        kinds=(SERVICES.kind,),
        new_view=partial(view, policy, record_format, for_modes, services, neighbours),
        informers=[
            *services,
            *watches.informers(slices_within(policy.scope), namespaces),
            *watches.informers(pods, namespaces),
            *for_default,
        ],
        lazy_informers=[
            policy.names.memory,
            neighbours,
            *(informer for informer in for_modes if informer not in for_default),
        ],
    )
