"""Lists every instance in a project, and reads again only the services that have changed.

The service list and a batch query with revisions come in. Each changed service goes to the
`convert` function of the reader or the registry, and the results are cached.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from adapters.core.errors import Unavailable
from adapters.core.write_fence import Access
from adapters.http import MIB
from adapters.http.errors import ReplyTooLarge
from adapters.registries.decoding import decode, one_large_reply_at_a_time, strings_only
from adapters.registries.servicecomb.client import ServiceCombClient
from adapters.registries.servicecomb.errors import ErrorCode
from adapters.registries.servicecomb.schema import (
    BatchFindResponse,
    MicroServiceInstance,
    ServicesResponse,
)

EntryT = TypeVar("EntryT")

# On the service definitions that any svcmirror made. Clusters share them, so it names no owner.
CREATED_BY = ("svcmirror-created", "true")

_OWN_SERVICES = frozenset({"SERVICECENTER", "SERVICE-CENTER", "servicecenter-watcher"})
_EMPTY_OBJECT = re.compile(rb"\s*\{\s*\}\s*")
_BATCH_SIZE = 2000  # With the longest names, this is half of the 2 MiB that a request may have.
_MAX_BYTES = 512 * MIB  # For the instances of all services together.


class MicroServiceKey(NamedTuple):
    """The name that all versions of one service share."""

    environment: str
    app: str
    name: str


class Version(NamedTuple):
    """One version of a service, which service-center calls a microservice."""

    number: str
    mirrored: bool  # Some svcmirror defined it.
    defined_at: str  # Its id follows from its name, so only this shows that it was defined anew.


Versions = Mapping[str, Version]  # By service id.


class _CachedService(NamedTuple, Generic[EntryT]):
    revision: str
    versions: Versions
    entry: EntryT
    size: int  # Its share of the reply that it came in.


class InstanceCache(Generic[EntryT]):
    """A cache of what `convert` makes of each service's instances. It is not thread-safe."""

    def __init__(
        self,
        client: ServiceCombClient,
        convert: Callable[[MicroServiceKey, Versions, list[MicroServiceInstance]], EntryT],
        environment: str | None = None,
    ) -> None:
        """Without `environment`, it covers them all."""
        self._client = client
        self._convert = convert
        self._environment = environment
        self._known: dict[MicroServiceKey, _CachedService[EntryT]] = {}
        self._listed: tuple[bytes, dict[MicroServiceKey, dict[str, Version]]] | None = None

    def read(self, *, full: bool = False) -> dict[MicroServiceKey, EntryT]:
        """Raises Unavailable unless every service was answered for."""
        before, self._known = ({} if full else self._known), {}
        services = iter(self._services().items())
        found: dict[MicroServiceKey, _CachedService[EntryT]] = {}
        size = 0
        while batch := list(itertools.islice(services, _BATCH_SIZE)):
            for key, known in self._query_in_parts(batch, before):
                found[key], size = known, size + known.size
                if size > _MAX_BYTES:
                    raise Unavailable(f"service-center lists more than {_MAX_BYTES:,} bytes")
        self._known = found
        return {key: known.entry for key, known in found.items()}

    def read_one(self, key: MicroServiceKey) -> EntryT | None:
        """Converted without its versions, and not kept. None if there is no such service."""
        return next((known.entry for _, known in list(self._query([(key, {})], {}))), None)

    def _services(self) -> Mapping[MicroServiceKey, Versions]:
        reply = self._client.request("GET", "/microservices")
        # The list has no revision, but it seldom changes.
        if self._listed and reply.status == 200 and reply.body == self._listed[0]:
            return self._listed[1]
        services: dict[MicroServiceKey, dict[str, Version]] = {}
        if reply.status == 200 and _EMPTY_OBJECT.fullmatch(reply.body):
            return services
        with one_large_reply_at_a_time(reply):
            for service in decode(reply, ServicesResponse, "a list of services").services:
                key = MicroServiceKey(service.environment, service.app_id, service.service_name)
                if key.name not in _OWN_SERVICES and self._environment in (None, key.environment):
                    mirrored = CREATED_BY in strings_only(service.properties).items()
                    version = Version(service.version, mirrored, str(service.timestamp))
                    services.setdefault(key, {})[service.service_id] = version
        self._listed = reply.body, services
        return services

    def _query_in_parts(
        self,
        batch: list[tuple[MicroServiceKey, Versions]],
        before: Mapping[MicroServiceKey, _CachedService[EntryT]],
    ) -> Iterator[tuple[MicroServiceKey, _CachedService[EntryT]]]:
        """Asks for half of the services at a time if their instances do not fit in one reply."""
        try:
            yield from self._query(batch, before)
        except ReplyTooLarge:
            if not (half := len(batch) // 2):
                raise
            yield from self._query_in_parts(batch[:half], before)
            yield from self._query_in_parts(batch[half:], before)

    def _query(
        self,
        batch: list[tuple[MicroServiceKey, Versions]],
        before: Mapping[MicroServiceKey, _CachedService[EntryT]],
    ) -> Iterator[tuple[MicroServiceKey, _CachedService[EntryT]]]:
        # A revision covers a service's instances, but not its versions.
        current = {
            key: known
            for key, versions in batch
            if (known := before.get(key)) and known.versions == versions
        }
        questions = [
            {
                "service": {"environment": key[0], "appId": key[1], "serviceName": key[2]},
                "rev": current[key].revision if key in current else "",
            }
            for key, _ in batch
        ]
        reply = self._client.request(
            "POST",
            "/instances/action",
            query={"type": "query"},
            json={"services": questions},
            access=Access.READ,
        )
        unanswered = dict(enumerate(batch))
        expected = "an answer to the batch query"
        with one_large_reply_at_a_time(reply):
            answers = decode(reply, BatchFindResponse, expected).services
            count = sum(len(update.instances or ()) for update in answers.updated or ())
            share = len(reply.body) // max(count, 1)
            try:
                for index in answers.not_modified or ():
                    key, _ = unanswered.pop(index)
                    yield key, current[key]
                for update in answers.updated or ():
                    key, versions = unanswered.pop(update.index)
                    entry = self._convert(key, versions, instances := update.instances or [])
                    yield key, _CachedService(update.rev, versions, entry, share * len(instances))
                for failure in answers.failed or ():
                    if (code := failure.error.error_code) != ErrorCode.NO_SERVICE:
                        raise reply.unexpected(
                            f"some services could not be read (error {code!r:.12})"
                        )
                    for index in failure.indexes:  # Deleted since they were listed.
                        del unanswered[index]
            except KeyError:  # It answers a question that was not asked, or answers one twice.
                raise reply.unexpected(f"that is not {expected}") from None
        if unanswered:
            raise reply.unexpected(f"{len(unanswered)} of {len(batch)} services are left out")
