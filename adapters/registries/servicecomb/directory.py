"""Every instance in a project, from the service list and a batch query with revisions."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from adapters.core.write_fence import Access
from adapters.registries.decoding import Json, decoding, integer, objects, text, text_map
from adapters.registries.servicecomb.client import ErrorCode, ServiceCombClient

EntryT = TypeVar("EntryT")

# On the service definitions that any svcmirror made. Clusters share them, so it names no owner.
CREATED_BY = ("svcmirror-created", "true")

_OWN_SERVICES = frozenset({"SERVICECENTER", "SERVICE-CENTER", "servicecenter-watcher"})
_BATCH_SIZE = 2000  # With the longest names, this is half of the 2 MiB that a request may have.


class ServiceKey(NamedTuple):
    """Names all versions of one service."""

    environment: str
    app: str
    name: str


class Version(NamedTuple):
    """What service-center calls a microservice."""

    number: str
    mirrored: bool  # Some svcmirror defined it.
    defined_at: str  # Its id follows from its name, so only this shows that it was defined anew.


Versions = Mapping[str, Version]  # By service id.


class _Known(NamedTuple, Generic[EntryT]):
    revision: str
    versions: Versions
    entry: EntryT


class Directory(Generic[EntryT]):
    """Keeps what `convert` makes of each service and its instances. For one thread at a time."""

    def __init__(
        self,
        client: ServiceCombClient,
        convert: Callable[[ServiceKey, Versions, list[Json]], EntryT],
        environment: str | None = None,
    ) -> None:
        """Without `environment`, it covers them all."""
        self._client = client
        self._convert = convert
        self._environment = environment
        self._known: dict[ServiceKey, _Known[EntryT]] = {}
        self._listed: tuple[bytes, dict[ServiceKey, dict[str, Version]]] | None = None

    def read(self, *, full: bool = False) -> dict[ServiceKey, EntryT]:
        """Raises Unavailable unless every service was answered for."""
        before, self._known = ({} if full else self._known), {}
        services = iter(self._services().items())
        found: dict[ServiceKey, _Known[EntryT]] = {}
        while batch := list(itertools.islice(services, _BATCH_SIZE)):
            found.update(self._query(batch, before))
        self._known = found
        return {key: known.entry for key, known in found.items()}

    def read_one(self, key: ServiceKey) -> EntryT | None:
        """Converted without its versions, and not kept. None if there is no such service."""
        return next((known.entry for _, known in list(self._query([(key, {})], {}))), None)

    def _services(self) -> Mapping[ServiceKey, Versions]:
        reply = self._client.request("GET", "/microservices")
        # The list has no revision, but it seldom changes.
        if self._listed and reply.status == 200 and reply.body == self._listed[0]:
            return self._listed[1]
        services: dict[ServiceKey, dict[str, Version]] = {}
        with decoding(reply, "a list of services") as body:
            for service in objects([] if body == {} else body["services"]):
                key = ServiceKey(
                    text(service.get("environment", "")),
                    text(service["appId"]),
                    text(service["serviceName"]),
                )
                if key.name not in _OWN_SERVICES and self._environment in (None, key.environment):
                    mirrored = CREATED_BY in text_map(service.get("properties")).items()
                    version = Version(
                        text(service["version"]), mirrored, str(service.get("timestamp"))
                    )
                    services.setdefault(key, {})[text(service["serviceId"])] = version
        self._listed = reply.body, services
        return services

    def _query(
        self, batch: list[tuple[ServiceKey, Versions]], before: Mapping[ServiceKey, _Known[EntryT]]
    ) -> Iterator[tuple[ServiceKey, _Known[EntryT]]]:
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
        with decoding(reply, "an answer to the batch query") as body:
            answers = body["services"]
            for index in answers.get("notModified") or ():
                key, _ = unanswered.pop(index)
                yield key, current[key]
            for update in objects(answers.get("updated") or []):
                key, versions = unanswered.pop(integer(update["index"]))
                entry = self._convert(key, versions, objects(update.get("instances") or []))
                yield key, _Known(text(update["rev"]), versions, entry)
            for failure in objects(answers.get("failed") or []):
                if (code := failure["error"]["errorCode"]) != ErrorCode.NO_SERVICE:
                    raise reply.unexpected(f"some services could not be read (error {code!r:.12})")
                for index in failure["indexes"]:  # Deleted since they were listed.
                    del unanswered[index]
        if unanswered:
            raise reply.unexpected(f"{len(unanswered)} of {len(batch)} services are left out")
