"""Which flows talk to the same registry server, for a report that shows each server once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from actors.app.flows.kube2consul import ConsulAgentSettings
from actors.app.settings import Settings
from actors.context import Flow
from adapters.controllers.imports.discovery.informer import RegistryInformer
from adapters.registries.consul.descriptor import ConsulDescriptor
from adapters.registries.descriptor import RegistryDescriptor


class RegistryServer(NamedTuple):
    """One registry's server, and the flows that name it."""

    registry: RegistryDescriptor[Any]
    label: str
    url: str
    flag: str  # The first that names it.
    flows: list[str]
    listing: RegistryInformer | None  # The import's, if it is imported.


def registry_servers(settings: Settings, flows: Sequence[Flow]) -> Iterator[RegistryServer]:
    """Flows that give the same URL share a server."""
    for registry in settings.registries:
        named = [(registry.name, registry.export_flag(), registry.export_url)]
        if isinstance(registry, ConsulDescriptor):
            agent = settings[ConsulAgentSettings].consul_agent
            named.append(("consul-agent", "--consul-agent", agent))
        listings: dict[str, RegistryInformer] = {}
        for flow in flows:
            for informer in flow.informers:
                if isinstance(informer, RegistryInformer) and informer.kind == registry.name:
                    named.append((flow.name, registry.import_flag(), registry.import_url))
                    listings[_plain(str(registry.import_url))] = informer
        servers: dict[str, RegistryServer] = {}
        for name, flag, url in named:
            if url:
                label = f"{registry.name} ({flag})" if servers else registry.name
                new = RegistryServer(registry, label, url, str(flag), [], listings.get(_plain(url)))
                servers.setdefault(_plain(url), new).flows.append(name)
        yield from servers.values()


def _plain(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/eureka")
