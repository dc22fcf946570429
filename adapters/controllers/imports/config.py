"""The three ways to import: how services are named, read and written in each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from adapters.controllers.imports.discovery.converter import Selection, ServiceConverter
from adapters.controllers.imports.discovery.labels import bridge_labels, instance_labels
from adapters.controllers.imports.discovery.model import ProtocolPort
from adapters.controllers.imports.naming.address_pool import AddressRanges
from adapters.controllers.imports.naming.names import Naming, ServiceKey
from adapters.controllers.imports.rendering.renderer import Renderer
from adapters.controllers.imports.rendering.service_entries import (
    BridgeRenderer,
    ServiceEntryRenderer,
)
from adapters.controllers.imports.rendering.services import ServiceRenderer
from adapters.core.model import ObjectRef, OwnerMark

KIND = "Import"


@dataclass(frozen=True)
class EntryOptions:
    """The options that only ServiceEntries have."""

    host_template: str
    address_ranges: AddressRanges
    export_to: tuple[str, ...] = ()
    region: str = ""


@dataclass(frozen=True)
class ImportConfig:
    """The import flow's configuration: its converter, its naming and its renderer."""

    mark: OwnerMark
    naming: Naming
    converter: ServiceConverter
    renderer: Renderer
    fixed_ports: frozenset[ProtocolPort]
    address_ranges: AddressRanges = field(default_factory=AddressRanges)

    @classmethod
    def for_entries(
        cls,
        mark: OwnerMark,
        namespace: str,
        selection: Selection,
        ports: frozenset[ProtocolPort],
        options: EntryOptions,
    ) -> Self:
        converter = ServiceConverter(mark.owner, selection, instance_labels)
        naming = Naming(namespace, options.host_template)
        renderer = ServiceEntryRenderer(options.export_to, options.region)
        return cls(mark, naming, converter, renderer, ports, options.address_ranges)

    @classmethod
    def for_bridge(
        cls,
        mark: OwnerMark,
        namespace: str,
        selection: Selection,
        ports: frozenset[ProtocolPort],
        options: EntryOptions,
    ) -> Self:
        converter = ServiceConverter(mark.owner, selection, bridge_labels, unknown_protocol="http")
        naming = Naming(namespace, options.host_template, bridge=True)
        renderer = BridgeRenderer(options.export_to, options.region)
        return cls(mark, naming, converter, renderer, ports, options.address_ranges)

    @classmethod
    def for_services(
        cls, mark: OwnerMark, namespace: str, selection: Selection, ports: frozenset[ProtocolPort]
    ) -> Self:
        converter = ServiceConverter(
            mark.owner, selection, labels=lambda _: (), routable_ips_only=True
        )
        return cls(mark, Naming(namespace), converter, ServiceRenderer(), ports)

    def with_aliases(self, aliases: Mapping[str, str]) -> Self:
        return replace(self, naming=replace(self.naming, aliases=aliases))

    def would_import(self, registry: str, key: ServiceKey, name: str) -> bool:
        """False if the options exclude that service, or give it another name."""
        is_selected = self.converter.selection.exclusion(key) is None
        return is_selected and name in self.naming.candidates(registry, key)

    def ref(self, name: str) -> ObjectRef:
        return ObjectRef(KIND, self.naming.namespace, name)
