"""The three ways to import: how services are named, read and written in each."""

from dataclasses import dataclass, field
from typing import Self

from adapters.controllers.imports.address_pool import AddressRanges
from adapters.controllers.imports.entries import BridgeEntries, Entries
from adapters.controllers.imports.form import Form
from adapters.controllers.imports.labels import bridge_labels, instance_labels
from adapters.controllers.imports.names import Naming, ServiceKey
from adapters.controllers.imports.offer import Intake, Port, Selection
from adapters.controllers.imports.services import Services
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
class Rules:
    """All that the options decide about an import."""

    mark: OwnerMark
    naming: Naming
    intake: Intake
    form: Form
    fixed_ports: frozenset[Port]
    address_ranges: AddressRanges = field(default_factory=AddressRanges)

    @classmethod
    def for_entries(
        cls,
        mark: OwnerMark,
        namespace: str,
        selection: Selection,
        ports: frozenset[Port],
        options: EntryOptions,
    ) -> Self:
        intake = Intake(mark.owner, selection, instance_labels)
        naming = Naming(namespace, options.host_template)
        form = Entries(options.export_to, options.region)
        return cls(mark, naming, intake, form, ports, options.address_ranges)

    @classmethod
    def for_bridge(
        cls,
        mark: OwnerMark,
        namespace: str,
        selection: Selection,
        ports: frozenset[Port],
        options: EntryOptions,
    ) -> Self:
        intake = Intake(mark.owner, selection, bridge_labels, unknown_protocol="http")
        naming = Naming(namespace, options.host_template, bridge=True)
        form = BridgeEntries(options.export_to, options.region)
        return cls(mark, naming, intake, form, ports, options.address_ranges)

    @classmethod
    def for_services(
        cls, mark: OwnerMark, namespace: str, selection: Selection, ports: frozenset[Port]
    ) -> Self:
        intake = Intake(mark.owner, selection, labels=lambda _: (), routable_ips_only=True)
        return cls(mark, Naming(namespace), intake, Services(), ports)

    def would_import(self, registry: str, key: ServiceKey, name: str) -> bool:
        """False if the options exclude that service, or give it another name."""
        is_selected = self.intake.selection.objection(key) is None
        return is_selected and name in self.naming.candidates(registry, key)

    def ref(self, name: str) -> ObjectRef:
        return ObjectRef(KIND, self.naming.namespace, name)
