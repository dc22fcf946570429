"""ONAP's gateway routes a name by one protocol, so a Pod may not join a name that has another."""

import re
from collections.abc import Sequence

from adapters.consul.agent_service import AgentService
from adapters.consul.client import ConsulClient, decoded
from adapters.errors import Rejected, Unavailable
from adapters.text import path_segment

_IN_A_TABLE = re.compile(r'"protocol":"([^"]*)"')
_LOOKUP_TIMEOUT = 5.0


def table_protocol(tags: Sequence[str]) -> str | None:
    """The protocol in a Pod's tags."""
    return next((found[1] for tag in tags if (found := _IN_A_TABLE.search(tag))), None)


def check_protocol(client: ConsulClient, service: AgentService, stored_as: str) -> None:
    """Raises Rejected if the first other instance of the name does not speak its protocol."""
    protocol = table_protocol(service.tags)
    if protocol is None:
        return
    try:
        path = f"/catalog/service/{path_segment(service.name)}"
        instances = decoded(client.get(path, timeout=_LOOKUP_TIMEOUT), list)
    except Unavailable:
        return  # An agent that has lost its servers still takes services, and so should we.
    first = next((entry for entry in instances if entry["ServiceID"] != stored_as), None)
    if first is None:
        return
    tags = first.get("ServiceTags") or ()
    if table_protocol(tags) != protocol and f"protocol:{protocol}" not in tags:
        raise Rejected(
            f"service {service.name!r} has the instance {first['ServiceID']!r}, "
            f"whose protocol is not {protocol!r}",
            "declare the same protocol in both, or choose another name",
            "ProtocolConflict",
        )
