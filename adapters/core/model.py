"""What sources, the tree and targets say to one another. Every value here is immutable."""

import enum
import hashlib
import json
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from adapters.core.traffic import TrafficShare

ContentT = TypeVar("ContentT")

MAX_ID_LENGTH = 64
_ID_HASH_LENGTH = 12
_WEIGHT = re.compile(r"[1-9][0-9]{0,4}")
_UNSAFE_IN_ID = re.compile(r"[^A-Za-z0-9_.-]")

# These keys are valid in every registry's metadata. Stored records depend on them.
OWNER_KEY = "svcmirror-owner"
INSTALLATION_KEY = "svcmirror-installation"
FLOW_KEY = "svcmirror-flow"
SOURCE_KEY = "svcmirror-source"
MARK_KEYS = (OWNER_KEY, INSTALLATION_KEY, FLOW_KEY, SOURCE_KEY)
GUEST_KEY = "svcmirror-guest-of"  # The namespace that holds the name, if that is not the source's.
DIGEST_KEY, OMITTED_KEY = "svcmirror-digest", "svcmirror-omitted"  # Only in ServiceComb.

PROTOCOL_KEY = "istio.protocol"

# Where Spring Boot Admin and grpc-spring look for an instance's other ports.
MANAGEMENT_PORT_KEY = "management.port"
MANAGEMENT_SCHEME_KEY = "management.scheme"
MANAGEMENT_PATH_KEY = "management.context-path"
GRPC_PORT_KEY = "gRPC_port"

# The same mark, as labels on a Kubernetes object.
OWNER_LABEL = "svcmirror/owner"
INSTALLATION_LABEL = "svcmirror/installation"
FLOW_LABEL = "svcmirror/flow"


class ObjectRef(NamedTuple):
    """The source object that a record comes from. Each has one endpoint actor."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.namespace}/{self.name}"


class RegistryName(NamedTuple):
    """A service's name, as its registry's `Reader` lists it."""

    registry: str
    app: str
    name: str


class OwnerMark(NamedTuple):
    """Who wrote a record. Each part is a valid Kubernetes label value."""

    owner: str
    installation: str
    flow: str

    def metadata(self, source: ObjectRef) -> dict[str, str]:
        """Merge this in last, so that no label or annotation can forge it."""
        return {
            OWNER_KEY: self.owner,
            INSTALLATION_KEY: self.installation,
            FLOW_KEY: self.flow,
            SOURCE_KEY: str(source),
        }

    def source_of(self, metadata: Mapping[str, Any]) -> ObjectRef | None:
        """The source of a stored record that bears exactly this mark; None for any other."""
        if self != (
            metadata.get(OWNER_KEY),
            metadata.get(INSTALLATION_KEY),
            metadata.get(FLOW_KEY),
        ):
            return None
        parts = str(metadata.get(SOURCE_KEY)).split("/", 2)
        return ObjectRef(*parts) if len(parts) == len(ObjectRef._fields) else None

    def labels(self) -> dict[str, str]:
        return {
            OWNER_LABEL: self.owner,
            INSTALLATION_LABEL: self.installation,
            FLOW_LABEL: self.flow,
        }


def unmarked(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key not in MARK_KEYS}


class Instance(NamedTuple):
    """One address that callers may dial, in no registry's terms."""

    source: ObjectRef
    name: str
    address: str
    port: int
    secure: bool = False
    protocol: str = ""  # Istio's name in lower case, such as "http" or "grpc"; empty if unknown.
    metadata: Mapping[str, str] = MappingProxyType({})
    tags: tuple[str, ...] = ()
    weight: int | None = None
    health_path: str | None = None

    def outline(self) -> "Outline":
        source, name, _, port, secure, protocol, metadata, tags, weight, health_path = self
        entries = tuple(metadata.items())
        return Outline(source, name, port, secure, protocol, entries, tags, weight, health_path)

    def flat_metadata(self) -> dict[str, str]:
        """With the weight and the tags, for a registry that has no field for them."""
        metadata = dict(self.metadata)
        if self.weight is not None:
            metadata["weight"] = str(self.weight)
        if self.tags:
            metadata["tags"] = ",".join(self.tags)
        return metadata

    def with_flat_metadata(self, flat: Mapping[str, str]) -> "Instance":
        """The inverse of `flat_metadata`. Tags stay joined, since each may hold commas."""
        metadata = dict(flat)
        is_weight = _WEIGHT.fullmatch(metadata.get("weight", ""))
        weight = int(metadata.pop("weight")) if is_weight else None
        tags = (metadata.pop("tags"),) if metadata.get("tags") else ()
        return self._replace(metadata=metadata, tags=tags, weight=weight)


class Outline(NamedTuple):
    """An Instance without its address: what like Pods have in common. It can be a cache's key."""

    source: ObjectRef
    name: str
    port: int
    secure: bool
    protocol: str
    entries: tuple[tuple[str, str], ...]
    tags: tuple[str, ...]
    weight: int | None
    health_path: str | None

    def at(self, address: str) -> Instance:
        source, name, port, secure, protocol, entries, tags, weight, path = self
        metadata = dict(entries)
        return Instance(source, name, address, port, secure, protocol, metadata, tags, weight, path)


class Record(NamedTuple, Generic[ContentT]):
    """One thing that a target stores. Each has one instance actor."""

    id: str
    source: ObjectRef
    content: ContentT  # The target's own form: a NamedTuple, a dataclass or plain JSON data.
    address: str = ""  # The endpoint whose life this record follows, if there is one.

    out_of_service: str = ""
    """Only in a listing: the status, which no write of ours changes, that keeps callers away."""

    def as_written(self) -> "Record[ContentT]":
        return self._replace(out_of_service="") if self.out_of_service else self


def why_out_of_service(status: str) -> str:
    return f"takes no traffic: the registry has it as {status}, which svcmirror does not override"


def record_id(mark: OwnerMark, instance: Instance, *fixed: str) -> str:
    """`<name>-<address>-<port>-<hash>`. Stored records depend on every detail of this.

    `fixed` is whatever else the target cannot change in place.
    """
    identity = [*mark, *instance.source, instance.name, instance.address, instance.port, *fixed]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:_ID_HASH_LENGTH]
    readable = _UNSAFE_IN_ID.sub("-", f"{instance.name}-{instance.address}-{instance.port}")
    return f"{readable[: MAX_ID_LENGTH - _ID_HASH_LENGTH - 1]}-{digest}"


class Severity(enum.Enum):
    """How loudly a problem is reported."""

    NOTE = "note"  # Only `explain` says it: the object was never meant to be mirrored.
    NORMAL = "normal"  # Also logged, and sent as an Event.
    WARNING = "warning"


class Problem(NamedTuple):
    """Why an object is not mirrored as its owner may expect."""

    reason: str  # One CamelCase word: the Event's reason.
    cause: str
    mend: str = ""
    severity: Severity = Severity.WARNING

    def with_effect(self, effect: str) -> "Problem":
        return self._replace(cause=f"{self.cause}; {effect}")


class Subject(NamedTuple):
    """The Kubernetes object that an Event is attached to."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str = ""
    refused: str = ""  # For an Event about a refusal: the record's `Target.fingerprint`.


@dataclass(frozen=True, slots=True)
class Desired:
    """All that one source object should have in the target. By default: nothing."""

    records: Mapping[str, Record[Any]] = field(default_factory=dict)
    """By id. Reuse the Record objects that did not change: they are compared by identity first."""

    serving: Set[str] = frozenset()
    """Addresses known to serve, besides those of `records`. A record on a serving address is
    withdrawn only after the records that replace it are registered."""

    dead: Set[str] = frozenset()
    """Addresses known to be unready or terminating. Their removal is never doubted."""

    incomplete: bool = False
    """The object is faulty, so `records` may lack some: those that it has already, stored ones
    included, stay wanted for as long as their address serves."""

    pending: Set[str] = frozenset()
    """Addresses whose records cannot be worked out yet. As `incomplete`, but only for those."""

    waiting: bool = False
    """Something is yet to be read. Nothing is removed, except on a dead address."""

    present: bool = True
    """False when the source has no such object."""

    has_instances: bool | None = None
    """Whether a Service has anything that callers could dial, registered by us or not. None if
    that is not known, or if it is meant to take no calls."""

    requeue_at: float | None = None
    """When to ask again even though nothing has changed."""

    problems: tuple[Problem, ...] = ()
    subject: Subject | None = None

    share: TrafficShare | None = None
    """For an object that asks for a share of traffic. `records` then has only the chosen ones."""

    max_kept: int | None = None
    """How many serving addresses its share lets it keep while it is `incomplete` or `waiting`."""

    names: tuple[RegistryName, ...] = field(default=(), compare=False)
    """The name that it asks for, or those that it is imported from. Only `status` reads this."""

    @property
    def is_drained(self) -> bool:
        """Its owner wants no calls, so the removal of its records is never doubted or delayed."""
        return self.share is not None and self.share.asked == 0


ABSENT = Desired(present=False)
WAITING = Desired(waiting=True)
