"""Which Services a flow mirrors, and the defaults for what their annotations leave unset."""

from dataclasses import dataclass, field

from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.services.address_modes.base import (
    AddressMode,
)
from adapters.controllers.services.address_modes.catalog import (
    ADDRESS_MODES,
    PodMode,
)
from adapters.controllers.services.address_modes.stated import ExternalNameMode
from adapters.controllers.services.annotations import Annotations, parse_name, read_annotations
from adapters.controllers.services.metadata import MetadataFilter
from adapters.core.annotations import PREFIX
from adapters.core.model import FLOW_LABEL, OWNER_LABEL, ObjectRef, Problem, Severity
from adapters.core.scope import Scope, shard_of
from adapters.core.text import unquoted
from adapters.kube.objects import Service
from adapters.kube.selector import Selector

_API_SERVER = ObjectRef("Service", "default", "kubernetes")
_ENABLE = f'annotate it with {PREFIX}enabled: "true"'


@dataclass(frozen=True)
class NameTemplate:
    """The value of `--name-template`, which gives a Service its name in the registry."""

    text: str = "{name}"

    @classmethod
    def parse(cls, text: str) -> "NameTemplate":
        template = cls(unquoted(text))
        try:
            parse_name(template.render("n" * 63, "n" * 63))
        except ValueError:
            raise ValueError(
                f"{text!r} cannot be used: write {{name}} and {{namespace}} with letters, digits "
                "and inner '-', '_' or '.', up to 255 characters in all"
            ) from None
        if "{name}" not in template.text:
            raise ValueError(f"{text!r} would give many Services one name: put {{name}} in it")
        return template

    def render(self, namespace: str, name: str) -> str:
        return self.text.replace("{namespace}", namespace).replace("{name}", name)


@dataclass(frozen=True)
class Policy:
    """The settings of one flow from Kubernetes into a registry."""

    target: str  # The flow's name, as the `targets` annotation spells it.
    scope: Scope = field(default_factory=Scope)
    selector: Selector = field(default_factory=Selector)
    opt_in: bool = False
    name_template: NameTemplate = field(default_factory=NameTemplate)
    address_mode: AddressMode = field(default_factory=PodMode)  # Where a Service names none.
    address_modes: tuple[AddressMode, ...] = ADDRESS_MODES  # Those that a Service may name.
    every_port: bool = False
    consul_annotations: bool = False
    names: NamePolicy = field(default_factory=NamePolicy)
    metadata_filter: MetadataFilter = field(default_factory=MetadataFilter)

    def annotations_of(self, service: Service) -> Annotations:
        return read_annotations(
            service.annotations, consul=self.consul_annotations, modes=self.address_modes
        )

    def name_of(self, service: Service, annotations: Annotations) -> str:
        return annotations.name or self.name_template.render(service.namespace, service.name)

    def mode_of(self, service: Service, annotations: Annotations) -> AddressMode | None:
        """Not yet resolved. None for an ExternalName Service that has not opted in."""
        mode = annotations.address or annotations.address_mode or self.address_mode
        if service.type != "ExternalName" or mode.accepts_external_name(service):
            return mode
        # An invalid annotation may have meant yes.
        if not annotations.enabled and annotations.faults.keys().isdisjoint(("enabled", "address")):
            return None
        return annotations.address_mode or ExternalNameMode()

    def why_out_of_scope(self, ref: ObjectRef) -> Problem | None:
        scope, namespace = self.scope, ref.namespace
        if namespace in scope.excluded:
            return _note(
                "NamespaceExcluded",
                f"namespace {namespace} is excluded",
                f"run without --exclude-namespace {namespace}",
            )
        if not scope.has_namespace(namespace):
            return _note(
                "NamespaceNotWatched",
                f"namespace {namespace} is not watched",
                f"run with --namespace {namespace}, beside the others that are wanted",
            )
        if not scope.covers(ref):
            shard = shard_of(f"{namespace}/{ref.name}", scope.shard.total)
            return _note("OtherShard", f"it belongs to shard {shard}", f"ask with --shard {shard}")
        return None

    def why_not_selected(self, service: Service) -> Problem | None:
        """The reasons that no annotation can overrule."""
        if OWNER_LABEL in service.labels and FLOW_LABEL in service.labels:
            return _note("Imported", "svcmirror imported it, and exporting it would make a loop")
        if service.terminating:
            return _note("Terminating", "it is being deleted")
        if not self.selector.matches(service.labels):
            return _note(
                "NotSelected",
                f"its labels do not match --selector {self.selector.text!r}",
                "label the Service to match",
            )
        return None

    def why_not_wanted(self, service: Service, annotations: Annotations) -> Problem | None:
        """The reasons that annotations decide. An invalid one is none: it may have meant yes."""
        if annotations.enabled is False:
            return _note("Disabled", "an annotation turns mirroring off", _ENABLE)
        if annotations.targets is not None and self.target not in annotations.targets:
            return _note(
                "OtherTargets",
                f"{PREFIX}targets does not name {self.target}",
                f"add {self.target} to it",
            )
        if annotations.enabled or "enabled" in annotations.faults:
            return None
        if self.opt_in:
            return _note("NotOptedIn", "--opt-in is set, and it has not opted in", _ENABLE)
        if service.ref == _API_SERVER:
            return _note("ApiServer", "it is the API server's own Service", _ENABLE)
        return None


def _note(reason: str, cause: str, mend: str = "") -> Problem:
    return Problem(reason, cause, mend, Severity.NOTE)
