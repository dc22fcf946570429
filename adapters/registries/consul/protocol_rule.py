"""ONAP's gateway routes a name by one protocol, so a Pod may not join a name that has another."""

import re
import time
from collections.abc import Callable, Sequence

from adapters.core.errors import Rejected, Unavailable
from adapters.core.text import path_segment
from adapters.registries.consul.agent_service import AgentService
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.schema import CatalogEntry
from adapters.registries.decoding import decode

_IN_A_TABLE = re.compile(r'"protocol":"([^"]*)"')
_LOOKUP_TIMEOUT = 5.0
# A lookup returns every instance of the name, so a lookup for each replica would be quadratic.
_CACHE_SECONDS = 10


def table_protocol(tags: Sequence[str]) -> str | None:
    """The protocol in the JSON tags that kube2consul writes for a Pod."""
    return next((found[1] for tag in tags if (found := _IN_A_TABLE.search(tag))), None)


class ProtocolRule:
    """Refuses a service whose name is already registered with another protocol.

    It is thread-safe as long as the caller serialises the calls for each name.
    """

    def __init__(self, client: ConsulClient, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._period = 0.0
        self._admitted: dict[str, str] = {}  # The protocol, by name, in this period.

    def check(self, service: AgentService, stored_as: str) -> None:
        """Raises Rejected if the first other instance of the name does not speak its protocol."""
        protocol = table_protocol(service.tags)
        if (period := self._clock() // _CACHE_SECONDS) != self._period:
            self._period, self._admitted = period, {}
        if protocol is None or self._admitted.get(service.name) == protocol:
            return
        if other := self._conflicting_id(service.name, protocol, stored_as):
            raise Rejected(
                f"service {service.name!r} has the instance {other!r}, "
                f"whose protocol is not {protocol!r}",
                "declare the same protocol in both, or choose another name",
                "ProtocolConflict",
            )
        self._admitted[service.name] = protocol

    def _conflicting_id(self, name: str, protocol: str, stored_as: str) -> str | None:
        try:
            path = f"/catalog/service/{path_segment(name)}"
            reply = self._client.get(path, timeout=_LOOKUP_TIMEOUT)
            instances = decode(reply, list[CatalogEntry], "a list of instances")
        except Unavailable:
            return None  # An agent that has lost its servers still takes services.
        first = next((entry for entry in instances if entry.id != stored_as), None)
        if first is None:
            return None
        tags = first.tags or ()
        agrees = table_protocol(tags) == protocol or f"protocol:{protocol}" in tags
        return None if agrees else first.id
