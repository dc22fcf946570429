"""Keeps the instances that an ACL has taken out of a reader's sight."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from adapters.core.foreign import ForeignInstance, ForeignService, Hidden
from adapters.registries.consul import acl
from adapters.registries.consul.acl import InstanceKey
from adapters.registries.consul.client import ConsulClient
from adapters.registries.polling import service_of


class Lookup(NamedTuple):
    """What Consul showed of one service."""

    name: str
    instances: tuple[ForeignInstance, ...] = ()
    keys: Set[InstanceKey] = frozenset()  # With those that are not imported, such as proxies.
    is_filtered: bool = False


class TokenSight:
    """What the token may not read, as far as Consul lets on."""

    def __init__(self, client: ConsulClient) -> None:
        self.nodes_filtered = self.names_filtered = False  # By the latest lists' headers.
        self._client = client
        self._rights: acl.Rights | None = None

    def refresh(self) -> None:
        self._rights = acl.rights(self._client)

    @property
    def hidden(self) -> Hidden:
        nodes, services = self._rights or (True, True)
        # A Consul that marks the list of nodes also marks each service that this affects.
        return Hidden(self.names_filtered or not services, not (nodes or self.nodes_filtered))

    def completed(
        self, lookups: Iterable[Lookup], before: Mapping[str, ForeignService]
    ) -> dict[str, ForeignService]:
        """Each with the instances that it had and that are only hidden, as they were last seen."""
        lookups = list(lookups)
        shown = {key for lookup in lookups for key in lookup.keys}
        unlisted = {
            lookup.name: [found for found in known.instances if _key(found) not in shown]
            for lookup in lookups
            if (known := before.get(lookup.name))
        }
        hidden: Set[InstanceKey] = frozenset()
        if self._rights or any(self.hidden) or any(lookup.is_filtered for lookup in lookups):
            keys = (_key(found) for instances in unlisted.values() for found in instances)
            hidden = acl.still_registered(self._client, keys)
        services = {}
        for name, instances, _, is_filtered in lookups:
            kept = [found for found in unlisted.get(name, ()) if _key(found) in hidden]
            services[name] = service_of(
                name, (*instances, *kept), before.get(name), is_partial=is_filtered or bool(kept)
            )
        return services


def _key(instance: ForeignInstance) -> InstanceKey:
    return InstanceKey(instance.machine, instance.id.removeprefix(f"{instance.machine}/"))
