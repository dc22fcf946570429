"""Writes records to a service-center, as ServiceComb instances.

Instance actors' calls come in, and requests go out through ServiceCombClient.
"""

import contextlib
import math
import re
import threading
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from adapters.core.coroutines import run_sync
from adapters.core.errors import Rejected
from adapters.core.interfaces import AsyncTarget, Registry
from adapters.core.model import Instance, OwnerMark, Record, record_id
from adapters.core.neighbours import Neighbour, NeighbourInformer, Neighbours
from adapters.core.text import path_segment
from adapters.core.write_fence import Access
from adapters.http import Reply
from adapters.registries.decoding import decode, strings_only
from adapters.registries.servicecomb.client import ServiceCombClient
from adapters.registries.servicecomb.endpoints import endpoint_of, instance_at, parse_endpoint
from adapters.registries.servicecomb.errors import ErrorCode, accepted, error_code
from adapters.registries.servicecomb.instance_cache import (
    CREATED_BY,
    InstanceCache,
    MicroServiceKey,
    Versions,
)
from adapters.registries.servicecomb.neighbours import neighbours_among
from adapters.registries.servicecomb.properties import metadata_in, properties_of
from adapters.registries.servicecomb.schema import (
    HeartbeatSettings,
    HeartbeatsResponse,
    InstanceIdResponse,
    InstanceResponse,
    MicroServiceInstance,
    ServiceIdResponse,
)

NAME = re.compile(r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,126}[A-Za-z0-9])?")
DEFAULT_VERSION = "0.0.1"
MAX_WORKERS = 64

_MAX_HOST_NAME = 64
_MIN_INTERVAL = 5  # The server raises anything less.
_MISSED_HEARTBEATS = 3

_ABSENT = (ErrorCode.NO_SERVICE, ErrorCode.NO_VERSION, ErrorCode.NO_INSTANCE)
# The server's cache trails its store. A write decided from the cache could miss a new lease.
_UNCACHED = {"noCache": "true"}
_WITHDRAWING = "DOWN"  # An operator set any other status, so it is left alone.
_SET_WITHDRAWING = {"value": _WITHDRAWING, **_UNCACHED}
_SET_UP = {"value": "UP", **_UNCACHED}


class ServiceCombRegistration(NamedTuple):
    """The content of a record in service-center."""

    service: MicroServiceKey
    version: str
    endpoint: str
    interval: int  # Seconds between heartbeats, as promised to the server.
    properties: Mapping[str, str]  # The one part that the server lets us change.
    withdrawing: bool = False  # Its removal was begun, and perhaps never finished.


class ServiceCombRegistry(AsyncTarget[ServiceCombRegistration], Registry[ServiceCombRegistration]):
    """The Registry for a service-center.

    It creates service definitions as needed and never deletes them: others may register under them.
    """

    max_workers = MAX_WORKERS
    renewal_batch_size = 100  # The server renews them all at once, each with a call to its store.
    listing_lag = 3.0  # The server's cache holds each removal back for up to two seconds.

    all_leased = True

    def __init__(
        self,
        client: ServiceCombClient,
        mark: OwnerMark,
        *,
        app: str = "default",
        environment: str = "",
        version: str = DEFAULT_VERSION,
        heartbeat: float = 30.0,
        resync: float = 60.0,
    ) -> None:
        self._client = client
        self._mark = mark
        self._app = app
        self._environment = environment
        self._version = version
        self._interval = max(_MIN_INTERVAL, math.ceil(heartbeat))
        self._service_ids: dict[tuple[MicroServiceKey, str], str] = {}
        # Of all apps and environments, to find what we wrote under earlier settings.
        self._cache = InstanceCache(client, self._ours)
        self._listing = threading.Lock()
        self._instances = InstanceCache(client, lambda _key, _versions, stored: stored)
        self.neighbours = NeighbourInformer(self._look_up, resync)

    def shape(self, instance: Instance) -> Record[ServiceCombRegistration]:
        if not NAME.fullmatch(instance.name):
            raise Rejected(
                f"ServiceComb does not take the name {instance.name!r}",
                "set svcmirror/name to at most 128 letters, digits and inner '-', '_' or '.'",
            )
        service = MicroServiceKey(self._environment, self._app, instance.name)
        endpoint, properties = endpoint_of(instance), properties_of(instance, self._mark)
        content = ServiceCombRegistration(
            service, self._version, endpoint, self._interval, properties
        )
        fixed = (self._environment, self._app, self._version, endpoint, str(self._interval))
        identity = record_id(self._mark, instance, *fixed)
        return Record(identity, instance.source, content, instance.address)

    def instance_of(self, record: Record[ServiceCombRegistration]) -> Instance:
        content = record.content
        instance = instance_at(content.endpoint, record.source, content.service.name)
        return instance.with_flat_metadata(metadata_in(content.properties))

    def listed_as(self, name: str) -> tuple[str, str]:
        return self._app, name

    def matches(
        self, wanted: Record[ServiceCombRegistration], stored: Record[ServiceCombRegistration]
    ) -> bool:
        # A server may add properties of its own. The digest tells those from ones that we dropped.
        return (
            wanted.id == stored.id
            and not stored.content.withdrawing
            and wanted.content.properties.items() <= stored.content.properties.items()
        )

    def renewal_interval(self, record: Record[ServiceCombRegistration], heartbeat: float) -> float:
        return min(heartbeat, record.content.interval)

    async def aregister(self, record: Record[ServiceCombRegistration]) -> None:
        content = record.content
        service_id = self._service_ids.get((content.service, content.version))
        reply = await self._create_instance(service_id, record) if service_id else None
        if not service_id or not reply or error_code(reply) == ErrorCode.NO_SERVICE:
            service_id = await self._define_service(content)
            reply = await self._create_instance(service_id, record)
        decode(accepted(reply), InstanceIdResponse, "a registered instance")
        # For an id that it knows, the server has only renewed the lease, and does not say so.
        path = _instance_path(service_id, record)
        reply = await self._client.arequest("GET", path, query=_UNCACHED, per_record=True)
        stored = decode(accepted(reply), InstanceResponse, "an instance").instance
        if not content.properties.items() <= strings_only(stored.properties).items():
            change = {"properties": dict(content.properties)}
            accepted(
                await self._client.arequest(
                    "PUT", f"{path}/properties", query=_UNCACHED, json=change
                )
            )
        if stored.status == _WITHDRAWING:
            accepted(await self._client.arequest("PUT", f"{path}/status", query=_SET_UP))

    async def arenew(self, record: Record[ServiceCombRegistration]) -> bool:
        return await self._call(record, "PUT", "/heartbeat", {}, Access.RENEW)

    async def arenew_all(self, records: Sequence[Record[ServiceCombRegistration]]) -> Set[str]:
        """A failure here proves nothing: a store's error reads like a missing instance."""
        instances = [
            {"serviceId": service_id, "instanceId": record.id}
            for record in records
            if (
                service_id := self._service_ids.get(
                    (record.content.service, record.content.version)
                )
            )
        ]
        if not instances:
            return frozenset()
        reply = await self._client.arequest(
            "PUT", "/heartbeats", json={"instances": instances}, access=Access.RENEW
        )
        results = decode(reply, HeartbeatsResponse, "the results of heartbeats").instances
        return {result.instance_id for result in results if not result.err_message}

    async def aderegister(self, record: Record[ServiceCombRegistration]) -> None:
        # When most of its instances go at once, the server keeps them listed for a whole lease.
        # A change of status reaches callers even then.
        if await self._call(record, "PUT", "/status", _SET_WITHDRAWING):
            await self._call(record, "DELETE", "", _UNCACHED)

    def records(self) -> Sequence[Record[ServiceCombRegistration]]:
        with self._listing:
            by_service = self._cache.read().values()
            for ours in by_service:
                ours[:] = map(self._reused, ours)  # In place, or the cache would keep its copies.
            return [record for ours in by_service for record in ours]

    async def aping(self) -> None:
        await ping(self._client, self._environment, self._app)

    def deregistered(self, missing: Sequence[Record[ServiceCombRegistration]]) -> Set[str]:
        """Those whose service is still defined: only a loss of data removes a definition too."""
        services = {(record.content.service, record.content.version) for record in missing}
        defined = {service for service in services if run_sync(self._find_service(*service))}
        return {
            record.id
            for record in missing
            if (record.content.service, record.content.version) in defined
        }

    def close(self) -> None:
        super().close()
        self._client.close()

    def _look_up(self, name: str, _known: Neighbours) -> list[Neighbour]:
        stored = self._instances.read_one(MicroServiceKey(self._environment, self._app, name)) or []
        self.neighbours.witness(name, ((each.instance_id, str(each.timestamp)) for each in stored))
        return neighbours_among(self._mark, stored)

    async def _call(
        self,
        record: Record[ServiceCombRegistration],
        method: str,
        action: str,
        query: Mapping[str, str],
        access: Access = Access.CHANGE,
    ) -> bool:
        """False if there is no such instance."""

        async def reaches(service_id: str) -> bool:
            path = _instance_path(service_id, record) + action
            reply = await self._client.arequest(method, path, query=query, access=access)
            if error_code(reply) in _ABSENT:
                return False
            if accepted(reply).body.strip() not in (b"", b"{}"):
                raise reply.unexpected("that is not service-center's answer")
            return True

        known = self._service_ids.get((record.content.service, record.content.version))
        if known and await reaches(known):
            return True
        # A service that was deleted and defined again may have another id.
        current = await self._find_service(record.content.service, record.content.version)
        return current is not None and current != known and await reaches(current)

    async def _create_instance(
        self, service_id: str, record: Record[ServiceCombRegistration]
    ) -> Reply:
        content = record.content
        instance = {
            "instanceId": record.id,
            "hostName": (record.address or content.service.name)[:_MAX_HOST_NAME],
            "endpoints": [content.endpoint],
            "status": "UP",
            "properties": dict(content.properties),
            "healthCheck": {
                "mode": "push",
                "interval": content.interval,
                "times": _MISSED_HEARTBEATS,
            },
        }
        path = f"/microservices/{path_segment(service_id)}/instances"
        return await self._client.arequest(
            "POST", path, query=_UNCACHED, json={"instance": instance}
        )

    async def _define_service(self, content: ServiceCombRegistration) -> str:
        """For a service that exists, the server changes nothing and gives its id."""
        service = {
            "environment": content.service.environment,
            "appId": content.service.app,
            "serviceName": content.service.name,
            "version": content.version,
            "registerBy": "PLATFORM",
            "properties": dict([CREATED_BY]),
        }
        reply = await self._client.arequest("POST", "/microservices", json={"service": service})
        return self._note_service_id(content.service, content.version, reply)

    async def _find_service(self, service: MicroServiceKey, version: str) -> str | None:
        reply = await _ask_for_service(self._client, service, version)
        if error_code(reply) in _ABSENT:
            self._service_ids.pop((service, version), None)
            return None
        return self._note_service_id(service, version, reply)

    def _note_service_id(self, service: MicroServiceKey, version: str, reply: Reply) -> str:
        service_id = self._service_ids[service, version] = _service_id_in(reply)
        return service_id

    def _ours(
        self, key: MicroServiceKey, versions: Versions, stored: list[MicroServiceInstance]
    ) -> list[Record[ServiceCombRegistration]]:
        records = []
        for instance in stored:
            properties = strings_only(instance.properties)
            if (source := self._mark.source_of(properties)) is None:
                continue
            listed = versions.get(instance.service_id)
            version = listed.number if listed else instance.version
            self._service_ids[key, version] = instance.service_id
            endpoint = instance.endpoints[0] if instance.endpoints else ""
            interval = (instance.health_check or HeartbeatSettings()).interval
            withdrawing = instance.status == _WITHDRAWING
            content = ServiceCombRegistration(
                key, version, endpoint, interval, properties, withdrawing
            )
            address, _ = parse_endpoint(endpoint) or ("", None)
            status = "" if withdrawing or instance.status == "UP" else instance.status
            records.append(Record(instance.instance_id, source, content, address, status))
        return records


async def ping(client: ServiceCombClient, environment: str = "", app: str = "default") -> None:
    service = MicroServiceKey(environment, app, "svcmirror")
    reply = await _ask_for_service(client, service, DEFAULT_VERSION)
    # The server may deny the role this name, which also proves that it is up.
    with contextlib.suppress(Rejected):
        if error_code(reply) not in _ABSENT:
            _service_id_in(reply)


async def _ask_for_service(
    client: ServiceCombClient, service: MicroServiceKey, version: str
) -> Reply:
    query = {
        "type": "microservice",
        "env": service.environment,
        "appId": service.app,
        "serviceName": service.name,
        "version": version,
    }
    return await client.arequest("GET", "/existence", query=query | _UNCACHED, per_record=True)


def _service_id_in(reply: Reply) -> str:
    return decode(accepted(reply), ServiceIdResponse, "a service id").service_id


def _instance_path(service_id: str, record: Record[ServiceCombRegistration]) -> str:
    return f"/microservices/{path_segment(service_id)}/instances/{path_segment(record.id)}"
