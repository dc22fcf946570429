"""Keeps an imported instance that an ACL hides from the token, so it is not taken for deleted."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from adapters.core.foreign import ForeignInstance, ForeignService, Hidden
from adapters.registries.consul import acl
from adapters.registries.consul.acl import InstanceKey
from adapters.registries.consul.client import ConsulClient
from adapters.registries.polling import service_of


class ServiceLookup(NamedTuple):
    """The instances that Consul listed for one service."""

    name: str
    instances: tuple[ForeignInstance, ...] = ()
    keys: Set[InstanceKey] = frozenset()  # With those that are not imported, such as proxies.
    is_filtered: bool = False


class AclVisibility:
    """What ACLs hide from the token, as far as Consul reveals it."""

    def __init__(self, client: ConsulClient) -> None:
        self.nodes_filtered = self.names_filtered = False  # By the latest lists' headers.
        self._client = client
        self._rights: acl.TokenRights | None = None

    def refresh(self) -> None:
        self._rights = acl.rights(self._client)

    @property
    def hidden(self) -> Hidden:
        nodes, services = self._rights or (True, True)
        # If Consul flags the node list as filtered, it also flags each affected service's reply.
        return Hidden(self.names_filtered or not services, not (nodes or self.nodes_filtered))

    def with_hidden_instances(
        self, lookups: Iterable[ServiceLookup], before: Mapping[str, ForeignService]
    ) -> dict[str, ForeignService]:
        """The services, each with its hidden instances added as they were last seen."""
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
