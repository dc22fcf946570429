"""Writes kube2consul's records to one Consul agent, which runs their checks.

Instance actors' calls come in, and requests to the agent's HTTP API go out. Users choose the
service ids, so another writer may hold one: every call first reads what is stored under it.
"""

import logging
import re
import threading
from collections.abc import Callable, Sequence

from adapters.core.errors import Rejected
from adapters.core.interfaces import Target
from adapters.core.model import OwnerMark
from adapters.core.neighbours import Neighbour, Origin
from adapters.core.text import go_seconds, path_segment
from adapters.core.write_fence import Access
from adapters.http import Reply
from adapters.registries.consul.agent_service import (
    AgentRecord,
    AgentService,
    registration,
    stored_record,
    stored_service,
)
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.health import FailingChecks
from adapters.registries.consul.protocol_rule import ProtocolRule, table_protocol
from adapters.registries.consul.rejections import check_identity, denial
from adapters.registries.consul.schema import AgentCheck, NodeService
from adapters.registries.consul.stranded import StrandedRecords
from adapters.registries.decoding import decode, strings_only

log = logging.getLogger(__name__)

_RENEWALS_PER_TTL = 3
_LOCKS = 64
_UNKNOWN = re.compile(rb"unknown (service|check)|does not have associated TTL", re.IGNORECASE)
_INVALID = re.compile(rb"invalid|not valid|decode failed|too large", re.IGNORECASE)


class ConsulAgent(Target[AgentService]):
    """The Target for the services of one Consul agent."""

    def __init__(
        self,
        client: ConsulClient,
        mark: OwnerMark,
        *,
        allow_scripts: bool = False,
        stranded: StrandedRecords | None = None,
    ) -> None:
        self._client = client
        self._mark = mark
        self._allow_scripts = allow_scripts
        self._stranded = stranded
        self._protocols = ProtocolRule(client)
        # Records of one name may compete for an id or for the name's protocol, so they lock.
        self._name_locks = [threading.Lock() for _ in range(_LOCKS)]

    def register(self, record: AgentRecord) -> None:
        record = self._as_written(record)
        service = record.content
        check_identity(service.id, service.name)
        with self._name_locks[hash(service.name) % _LOCKS]:
            stored_as, previous = self._place(record)
            body = registration(self._mark, record, stored_as)
            if previous is None or table_protocol(previous.tags) != table_protocol(service.tags):
                self._protocols.check(service, stored_as)
            if previous is not None:
                self._remove_outdated_checks(previous, service)
            reply = self._client.request("PUT", "/agent/service/register", json=body)
        if reply.status != 200:
            raise _failure(reply, service)
        if previous is not None:  # The agent keeps a check's status, even if it had lapsed.
            self._pass_ttl(service, stored_as)
        elif stored_as != service.id:
            log.warning(
                "service id taken",
                extra={"object": str(record.source), "wanted": service.id, "used": stored_as},
            )

    def renewal_interval(self, record: AgentRecord, heartbeat: float) -> float | None:
        for check in record.content.checks:
            if check.kind == "TTL" and (ttl := go_seconds(check.value)):
                return min(heartbeat, ttl / _RENEWALS_PER_TTL)
        return None

    def renew(self, record: AgentRecord) -> bool:
        for stored_as in (record.content.id, record.id):
            if self._holds(self._read(stored_as, record), record):
                return self._pass_ttl(record.content, stored_as)
        return False

    def deregister(self, record: AgentRecord) -> None:
        for stored_as in (record.content.id, record.id):
            if self._holds(self._read(stored_as, record), record):
                self._put(f"/agent/service/deregister/{path_segment(stored_as)}", record.content)

    def records(self) -> Sequence[AgentRecord]:
        reply = self._client.get("/agent/services")
        services = decode(reply, dict[str, NodeService], "a list of services")
        if not services:
            self._client.require_visible_services()
        ours = {
            stored_as: record
            for stored_as, stored in services.items()
            if (record := stored_record(self._mark, stored))
        }
        if ours:
            reply = self._client.get("/agent/checks")
            running = decode(reply, dict[str, AgentCheck], "a list of checks")
            failing = FailingChecks(running.values())
            for stored_as, record in ours.items():
                checks = record.content.check_ids(stored_as)
                status = failing.status(stored_as, ours=checks)
                found_as = record if checks.keys() <= running.keys() else _needing_rewrite(record)
                ours[stored_as] = found_as._replace(out_of_service=status)
        found: dict[str, AgentRecord] = {}
        for record in ours.values():
            found[record.id] = _needing_rewrite(record) if record.id in found else record
        return list(found.values())

    def ping(self) -> None:
        reply = self._client.request("GET", "/agent/service/svcmirror-ping")
        if not _is_unknown(reply):
            raise reply.unexpected()

    def matches(self, wanted: AgentRecord, stored: AgentRecord) -> bool:
        return super().matches(self._as_written(wanted), stored)

    def counterpart(self, record: AgentRecord) -> Neighbour | None:
        service = record.content
        stored = self._read(service.id, record)
        if not stored or (stored.address, stored.port) != (service.address, service.port):
            return None
        origin = Origin.of(strings_only(stored.meta))
        return origin and Neighbour(stored.id, stored.address, stored.port, "", True, origin)

    def open(self, changed: Callable[[], None]) -> None:
        if self._stranded:
            self._stranded.start()

    def close(self) -> None:
        if self._stranded:
            self._stranded.stop()
        self._client.close()

    def _as_written(self, record: AgentRecord) -> AgentRecord:
        """The record as we would write it now.

        One that was read back may lack a check, or date from when scripts were allowed.
        """
        checks = tuple(
            check
            for check in record.content.checks
            if self._allow_scripts or check.kind != "Script"
        )
        return record._replace(content=record.content._replace(checks=checks, intact=True))

    def _place(self, record: AgentRecord) -> tuple[str, AgentService | None]:
        """The id to store the record under, and the service that it replaces. Ids never change."""
        service = record.content
        plain, suffixed = self._read(service.id, record), self._read(record.id, record)
        if plain and self._holds(plain, record):
            if self._holds(suffixed, record):  # Two writers raced. The copy would go stale.
                self._put(f"/agent/service/deregister/{path_segment(record.id)}", service)
            return service.id, stored_service(plain)
        if suffixed and self._holds(suffixed, record):
            return record.id, stored_service(suffixed)
        if plain is None:
            return service.id, None
        if _is_left_by_kube2consul(plain, service):
            return service.id, stored_service(plain)
        if suffixed is None:
            return record.id, None
        raise Rejected(
            f"other services hold the ids {service.id!r} and {record.id!r} on the Consul agent",
            "remove one of them, or choose another name",
            "IdTaken",
        )

    def _holds(self, stored: NodeService | None, record: AgentRecord) -> bool:
        found = stored and stored_record(self._mark, stored)
        return bool(found and found.id == record.id)

    def _read(self, stored_as: str, record: AgentRecord) -> NodeService | None:
        check_identity(stored_as, record.content.name)
        path = f"/agent/service/{path_segment(stored_as)}"
        reply = self._client.request("GET", path, per_record=True)
        if reply.status == 200:
            return decode(reply, NodeService, "a service")
        if _is_unknown(reply) or reply.status == 301:  # 301: no service can be reached by that id.
            return None
        raise _failure(reply, record.content)

    def _remove_outdated_checks(self, previous: AgentService, service: AgentService) -> None:
        """One by one: `replace-existing-checks` would also end an operator's maintenance mode."""
        wanted = service.check_ids(previous.id)
        outdated = {
            check_id
            for check_id, check in previous.check_ids(previous.id).items()
            if check_id not in wanted or wanted[check_id].kind != check.kind
        }
        if not previous.checks and not wanted:  # kube2consul's -checks left no trace in Meta.
            outdated.add(f"service:{previous.id}")
        for check_id in outdated:
            self._put(f"/agent/check/deregister/{path_segment(check_id)}", service)

    def _pass_ttl(self, service: AgentService, stored_as: str) -> bool:
        return all(
            self._put(f"/agent/check/pass/{path_segment(check_id)}", service, Access.RENEW)
            for check_id, check in service.check_ids(stored_as).items()
            if check.kind == "TTL"
        )

    def _put(self, path: str, service: AgentService, access: Access = Access.CHANGE) -> bool:
        """False if the agent does not know what the path names."""
        reply = self._client.request("PUT", path, access=access)
        if reply.status != 200 and not _is_unknown(reply):
            raise _failure(reply, service)
        return reply.status == 200


def _needing_rewrite(record: AgentRecord) -> AgentRecord:
    return record._replace(content=record.content._replace(intact=False))


def _is_left_by_kube2consul(stored: NodeService, service: AgentService) -> bool:
    """kube2consul wrote no Meta, so a service is adopted only if that changes nothing in it."""
    plain = not (stored.meta or stored.kind)
    return plain and stored_service(stored) == service._replace(checks=())


def _is_unknown(reply: Reply) -> bool:
    """Consul 1.7 says so with 500, newer ones with 404. A proxy's 404 does not count."""
    return reply.status in (404, 500) and bool(_UNKNOWN.search(reply.body))


def _failure(reply: Reply, service: AgentService) -> Exception:
    if reply.status == 403 and b"Permission denied" in reply.body:
        return denial(service.name)
    if b"Scripts are disabled" in reply.body:
        return Rejected(
            f"the Consul agent refuses the script check of service {service.name!r}",
            "set enable_script_checks on the agent, or drop --allow-script-checks",
        )
    if reply.status in (400, 413, 500) and _INVALID.search(reply.body):
        return Rejected(f"Consul refused service {service.name!r}: {reply.excerpt}")
    return reply.unexpected()
