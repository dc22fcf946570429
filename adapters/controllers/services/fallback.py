"""Which of a Service's addresses serve, for when its records cannot be worked out.

It is the view's answer after a bug has raised. It reads the objects themselves, with the changes
that could not be applied, and does not use the template or the records.
"""

from collections.abc import Iterator, Sequence

from adapters.controllers.services.address_modes.base import (
    AddressMode,
    ServiceContext,
)
from adapters.controllers.services.address_modes.catalog import (
    kinds_for_any,
)
from adapters.controllers.services.backends import GRACE, Backend, PodIndex
from adapters.controllers.services.lazy_cache import LazyCache
from adapters.controllers.services.mirrored_service import MirroredService
from adapters.core.interfaces import Unapplied
from adapters.core.model import ABSENT, Desired, ObjectRef
from adapters.kube.objects import ENDPOINT_SLICES, PODS, SERVICES


def fallback(
    ref: ObjectRef,
    mirrored: MirroredService,
    pods: PodIndex,
    cache: LazyCache,
    modes: Sequence[AddressMode],
    unapplied: Sequence[Unapplied],
    now: float,
) -> Desired:
    changes = {(change.kind, change.key): change for change, _ in unapplied}
    config = mirrored.config
    newer = changes.get((SERVICES.kind, (ref.namespace, ref.name)))
    service = newer.item if newer else mirrored.service
    if service is None:
        return ABSENT
    if service.terminating or not (newer or config.template or config.unresolved):
        return Desired(subject=service.subject)

    def has_ended(backend: Backend) -> bool:
        known = backend.pod or pods.get(backend.pod_key)
        change = changes.get((PODS.kind, backend.pod_key))
        if change and backend.runs_in(change.item):
            return bool(change.item.terminating)
        if known is None or not backend.runs_in(known):
            return False
        return known.terminating or bool(change and (change.announced or change.item))

    mirrored.backends.expire(now)
    listed = list(_backends(ref, mirrored, unapplied, now))
    alive = [each.endpoint for each in listed if each.endpoint.ready and not has_ended(each)]
    serving = {endpoint.address for endpoint in alive}
    own = config.template and config.template.mode
    if alive or (own and not own.needs_endpoints(service) and own.fits(service)):
        latest = cache.with_changes(changes.values())
        context = ServiceContext(service, latest, {endpoint.node for endpoint in alive})
        for mode in modes:
            serving.update(mode.serving(context))
    kinds = config.kinds if config.template else (*config.kinds, *kinds_for_any(modes, service))
    deadlines = [mirrored.backends.next_expiry or now, *(since + GRACE for _, since in unapplied)]
    return Desired(
        serving=serving,
        dead={each.endpoint.address for each in listed} - serving,
        incomplete=True,
        waiting=bool(alive) and not cache.has_synced(kinds, ref.namespace),
        requeue_at=min((time for time in deadlines if time > now), default=None),
        subject=service.subject,
    )


def _backends(
    ref: ObjectRef, mirrored: MirroredService, unapplied: Sequence[Unapplied], now: float
) -> Iterator[Backend]:
    """The entries of its slices as they are now, and those that may be moving between slices."""
    outdated: set[Backend] = set()
    for change, since in unapplied:
        if change.kind != ENDPOINT_SLICES.kind:
            continue
        before = {each.endpoint.address: each for each in mirrored.backends.in_slice(change.key)}
        outdated.update(before.values())
        if (new := change.item) and new.service == ref:
            for endpoint in new.endpoints:
                backend = Backend(ref, endpoint, new.family, new.ports)
                if (twin := before.pop(endpoint.address, None)) and twin.has_pod_of(backend):
                    backend.pod = twin.pod
                yield backend
        if now < since + GRACE:
            yield from before.values()
    yield from (backend for backend in mirrored.backends if backend not in outdated)
