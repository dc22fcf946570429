"""A service as an agent stores it, and as a record."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from adapters.core.errors import Rejected
from adapters.core.model import GUEST_KEY, ObjectRef, OwnerMark, Record
from adapters.registries.consul import meta
from adapters.registries.consul.rejections import check_identity, check_name
from adapters.registries.consul.schema import NodeService

# An agent does not show how a check is defined, so the definitions are also kept in Meta.
_CHECKS_KEY = "svcmirror-checks-{}"
_SUFFIX_LENGTH = 8
_UNSAFE_IN_PATH = re.compile(r"//|/\.\.?(/|$)")


class Check(NamedTuple):
    """The definition of a health check that the agent runs."""

    kind: str  # "TTL", "HTTP", "TCP" or "Script".
    value: str  # The duration, URL, address or shell command.
    interval: str = ""
    timeout: str = ""

    def definition(self) -> dict[str, Any]:
        if self.kind == "TTL":
            return {"TTL": self.value, "Status": "passing"}
        what = (
            {"Args": ["/bin/sh", "-c", self.value]}
            if self.kind == "Script"
            else {self.kind: self.value}
        )
        timeout = {"Timeout": self.timeout} if self.timeout else {}
        return {**what, "Interval": self.interval, **timeout}


class AgentService(NamedTuple):
    """The content of a record on a Consul agent."""

    id: str  # The one that it has in Consul, unless another service was there first.
    name: str
    address: str
    port: int
    tags: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    intact: bool = True  # False for a stored one that has lost a check, or is there twice.
    guest_of: str = ""  # The namespace that holds its name, if that is not its own.

    def check_ids(self, stored_as: str) -> dict[str, Check]:
        """The checks, by the ids that the agent gives them."""
        if len(self.checks) == 1:
            return {f"service:{stored_as}": self.checks[0]}
        return {f"service:{stored_as}:{n}": check for n, check in enumerate(self.checks, 1)}


AgentRecord = Record[AgentService]


def agent_record(mark: OwnerMark, source: ObjectRef, service: AgentService) -> AgentRecord:
    """Wraps the service in a record whose id is the service id plus a hash of its source.

    Objects of two namespaces may ask for one service id. The later one is then stored in Consul
    under the record's id, so stored records depend on this format.
    """
    return Record(f"{service.id}-{_suffix(mark, source)}", source, service, service.address)


def check_service(service: AgentService) -> None:
    check_identity(service.id, service.name)
    check_name(service.name)
    if _UNSAFE_IN_PATH.search(service.id) or not service.id.isprintable():
        raise Rejected(
            f"Consul could never remove a service with the id {service.id!r}",
            "take slashes and control characters out of the name",
        )


def registration(mark: OwnerMark, record: AgentRecord, stored_as: str) -> dict[str, Any]:
    service = record.content
    check_service(service)
    pairs = mark.metadata(record.source)
    if service.guest_of:
        pairs[GUEST_KEY] = service.guest_of
    text, size = json.dumps(service.checks) if service.checks else "", meta.MAX_VALUE_BYTES
    for start in range(0, len(text), size):
        pairs[_CHECKS_KEY.format(start // size)] = text[start : start + size]
    if not meta.is_valid(pairs):
        raise Rejected(f"the checks of service {service.name!r} are too long", "shorten them")
    return {
        "ID": stored_as,
        "Name": service.name,
        "Address": service.address,
        "Port": service.port,
        "Tags": service.tags,
        "Meta": pairs,
        "Checks": [check.definition() for check in service.checks],
    }


def stored_record(mark: OwnerMark, stored: NodeService) -> AgentRecord | None:
    """None unless the service bears this mark."""
    source = mark.source_of(stored.meta or {})
    if source is None:
        return None
    service = stored_service(stored)
    plain_id = service.id.removesuffix(f"-{_suffix(mark, source)}")
    return agent_record(mark, source, service._replace(id=plain_id))


def stored_service(stored: NodeService) -> AgentService:
    return AgentService(
        id=stored.id,
        name=stored.name,
        address=stored.address,
        port=stored.port,
        tags=stored.tags or (),
        checks=_stored_checks(stored.meta or {}),
        guest_of=(stored.meta or {}).get(GUEST_KEY, ""),
    )


def _stored_checks(pairs: Mapping[str, str]) -> tuple[Check, ...]:
    text = "".join(pairs.get(_CHECKS_KEY.format(n), "") for n in range(len(pairs)))
    try:
        return tuple(Check(*map(str, fields)) for fields in json.loads(text or "[]"))
    except (ValueError, TypeError):  # Edited by hand: it then differs, and is written again.
        return ()


def _suffix(mark: OwnerMark, source: ObjectRef) -> str:
    return hashlib.sha256(json.dumps([*mark, *source]).encode()).hexdigest()[:_SUFFIX_LENGTH]
