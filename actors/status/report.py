"""The status report: a row for each name in each registry. Its fields are its JSON form.

Texts come from registries and labels, unchecked: whoever shows them must escape them.
"""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from actors.status.pacing import paced
from adapters.core.model import Problem, Severity
from adapters.core.text import unquoted

_WORST_FIRST = (Severity.WARNING, Severity.NORMAL, Severity.NOTE)
_URL = re.compile(r"[a-z][a-z0-9+]*://(?:[^/]*@)?([^/:]+).*")  # Such as Spring's lb://cart.
_OBJECT = re.compile(r"([-a-z0-9]+)/([-.a-z0-9]+)")
_CLUSTER_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc(\..*)?")


class Place(enum.StrEnum):
    """Where an instance runs."""

    CLUSTER = "this-cluster"
    OTHER_CLUSTER = "other-cluster"  # Another owner's svcmirror registered it.
    OUTSIDE = "outside"


class InstanceRow(Struct, frozen=True, gc=False):
    """One instance that a registry lists."""

    id: str
    address: str
    port: int
    status: str  # In the registry's own word.
    healthy: bool  # Callers are sent to it.
    place: Place
    source: str = ""  # This and the next two are empty if it registered itself.
    owner: str = ""
    installation: str = ""
    pod: str = ""  # As NAMESPACE/NAME, if it is known to be a Pod of this cluster.
    duplicate_of: str = ""  # The id of another healthy instance that leads to the same process.

    @property
    def socket(self) -> str:
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{host}:{self.port}" if self.port else host

    @property
    def origin(self) -> str:
        if self.owner:
            writer = f"owner {self.owner}, installation {self.installation}"
            return f"{self.source or 'svcmirror'} ({writer})"
        return f"self-registered (Pod {self.pod})" if self.pod else "self-registered"


class MissingPod(Struct, frozen=True, gc=False):
    """A Pod, or another endpoint of a Service, that callers of the name do not get."""

    source: str
    pod: str  # Empty for an endpoint that is no Pod.
    address: str  # Empty for a Pod that is in no EndpointSlice.
    why: str


class Finding(Struct, frozen=True):
    """A problem, with the source object that it is about, if there is one."""

    source: str
    reason: str
    cause: str
    mend: str = ""
    severity: Severity = Severity.WARNING

    @classmethod
    def of(cls, source: object, problem: Problem) -> "Finding":
        return cls(str(source), *problem)


class ImportedObject(Struct, frozen=True):
    """The ServiceEntry or Service by which the cluster's callers reach a name."""

    source: str
    kind: str
    namespace: str
    name: str
    host: str
    # "written", "written by installation NAME", "out of date" or "missing".
    state: str  # Empty if the cluster was not compared.


class Healthy(Struct, frozen=True):
    """A name's healthy instances, by where they run."""

    this_cluster: int = 0
    other_clusters: int = 0
    outside: int = 0

    @property
    def total(self) -> int:
        return self.this_cluster + self.other_clusters + self.outside


class NameRow(Struct, frozen=True):
    """One name in one registry."""

    registry: str
    app: str  # Empty if the registry does not group its services.
    name: str
    healthy: Healthy
    share: float | None  # This cluster's percentage of the healthy instances; None with none.
    asked_share: int | None  # The percentage that its Services ask for, if they do.
    sources: tuple[str, ...]  # This cluster's objects that have the name, or want it.
    problems: tuple[Finding, ...]  # The worst first.
    instances: tuple[InstanceRow, ...]
    missing: tuple[MissingPod, ...]
    held: tuple[str, ...]  # The ids of records whose removal is held.
    imported: tuple[ImportedObject, ...]

    @property
    def title(self) -> str:
        return f"{self.app}/{self.name}" if self.app not in ("", "default") else self.name

    @property
    def has_warning(self) -> bool:
        return any(each.severity is Severity.WARNING for each in self.problems)

    def spellings(self) -> Iterator[str]:
        """Whatever stands for it, in lower case. An object's bare name does not."""
        yield self.name.lower()
        yield f"{self.app}/{self.name}".lower()
        if self.registry.startswith("consul"):
            yield f"{self.name}.service.consul".lower()
        for source in self.objects():
            yield from _spellings_of(source)[:-1]
        for each in self.imported:
            yield from (f"{each.namespace}/{each.name}", each.host, each.host.removesuffix(".svc"))

    def objects(self) -> set[str]:
        """Its sources, and those of other shards, which are known only by their records."""
        listed = {each.source for each in self.instances if each.place is Place.CLUSTER} - {""}
        return listed.union(self.sources)


class Report(Struct, frozen=True):
    """Every name, trouble first."""

    names: tuple[NameRow, ...]
    problems: tuple[Finding, ...]  # Of objects that have no row, such as those with no valid name.
    unread: tuple[str, ...]  # Why a registry or a source could not be read. It has no rows then.

    def about(self, text: str) -> "Report":
        """Only what concerns a registry's name, NAMESPACE/NAME or a host, however it is typed."""
        wanted = _readings(text)

        def is_named(source: str) -> bool:
            return not wanted.isdisjoint(_spellings_of(source))

        # What callers use comes first: a Service of that name may be registered as another.
        rows = self.listed_as(text) or [
            row for row in paced(self.names) if any(map(is_named, row.objects()))
        ]
        # Once the name's own object is found, it matters little why namesakes are not mirrored.
        objects = {source for row in rows for source in row.objects()}
        is_found = bool(objects) or any(row.imported for row in rows)
        problems = (
            each
            for each in self.problems
            if is_named(each.source)
            and (each.severity is Severity.WARNING or each.source in objects or not is_found)
        )
        return Report(tuple(rows), tuple(problems), self.unread)

    def listed_as(self, text: str) -> list[NameRow]:
        """Unlike `about`, without the rows that only have an object of that bare name."""
        wanted = _readings(text)
        return [row for row in paced(self.names) if not wanted.isdisjoint(row.spellings())]

    @property
    def warnings(self) -> list[Finding]:
        """Of the objects that have no row."""
        return [each for each in self.problems if each.severity is Severity.WARNING]

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda f: _WORST_FIRST.index(f.severity)))


def object_named(text: str) -> tuple[str, str] | None:
    """The namespace and the name that the text may stand for."""
    pairs = (_OBJECT.fullmatch(each) for each in sorted(_readings(text)))
    return next(((pair[1], pair[2]) for pair in pairs if pair), None)


def _spellings_of(source: str) -> tuple[str, ...]:
    """For Service/shop/cart: that, shop/cart and cart."""
    parts = source.lower().split("/")
    return tuple("/".join(parts[start:]) for start in range(len(parts)))


def _readings(text: str) -> set[str]:
    typed = unquoted(text).lower()
    host = url[1] if (url := _URL.fullmatch(typed)) else re.sub(r":[0-9]+$", "", typed)
    readings = {typed, host.removesuffix("."), "/".join(map(str.strip, typed.split("/")))}
    if in_cluster := _CLUSTER_HOST.fullmatch(host):
        readings.add(f"{in_cluster[2]}/{in_cluster[1]}")
    return readings
