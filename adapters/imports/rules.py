"""The three ways to import: how services are named, read and written in each."""

from dataclasses import dataclass
from typing import Self

from adapters.imports.entries import BridgeEntries, Entries
from adapters.imports.form import Form
from adapters.imports.labels import bridge_labels, instance_labels
from adapters.imports.names import Naming, ServiceKey
from adapters.imports.offer import Intake, Port, Selection
from adapters.imports.services import Services
from adapters.model import Mark, ObjectRef

KIND = "Import"


@dataclass(frozen=True)
class Rules:
    mark: Mark
    naming: Naming
    intake: Intake
    form: Form
    fixed_ports: frozenset[Port]

    @classmethod
    def for_entries(
        cls, mark: Mark, namespace: str, selection: Selection, ports: frozenset[Port], host: str
    ) -> Self:
        intake = Intake(mark.owner, selection, instance_labels)
        return cls(mark, Naming(namespace, host), intake, Entries(), ports)

    @classmethod
    def for_bridge(
        cls, mark: Mark, namespace: str, selection: Selection, ports: frozenset[Port], host: str
    ) -> Self:
        intake = Intake(mark.owner, selection, bridge_labels, unknown_protocol="http")
        return cls(mark, Naming(namespace, host, bridge=True), intake, BridgeEntries(), ports)

    @classmethod
    def for_services(
        cls, mark: Mark, namespace: str, selection: Selection, ports: frozenset[Port]
    ) -> Self:
        intake = Intake(mark.owner, selection, labels=lambda _: (), routable_ips_only=True)
        return cls(mark, Naming(namespace), intake, Services(), ports)

    def would_import(self, registry: str, key: ServiceKey, name: str) -> bool:
        """False if the options exclude that service, or give it another name."""
        is_selected = self.intake.selection.objection(key) is None
        return is_selected and name in self.naming.candidates(registry, key)

    def ref(self, name: str) -> ObjectRef:
        return ObjectRef(KIND, self.naming.namespace, name)
