"""The instances of other writers under one name in Consul's catalog."""

from adapters.core.model import INSTALLATION_KEY, OwnerMark
from adapters.core.neighbours import Neighbour, Origin
from adapters.core.text import path_segment
from adapters.core.traffic import marked_percent
from adapters.registries.consul import acl
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.health import instance_of
from adapters.registries.consul.schema import ServiceEntry
from adapters.registries.decoding import decode, one_large_reply_at_a_time


def look_up(
    client: ConsulClient, mark: OwnerMark, node: str, name: str, *, is_counted: bool = False
) -> list[Neighbour]:
    """`node` is ours. Consul leaves our own records out, so the reply does not grow with them.

    For a counted name, "none is healthy" lifts a cap, so it raises if an ACL may be the reason.
    """
    others = f'Node.Node != "{node}" or Service.Meta["{INSTALLATION_KEY}"] != "{mark.installation}"'
    # Every exported name is looked up, so by the cheaper transport, which hides the ACL's header.
    path = f"/health/service/{path_segment(name)}"
    reply = client.get(path, query={"filter": others}, per_record=not is_counted)
    with one_large_reply_at_a_time(reply):
        entries = decode(reply, list[ServiceEntry], "a list of instances")
        neighbours = [
            Neighbour(
                id=found.id,
                host=found.address,
                port=found.ports[0].number if found.ports else 0,
                status="passing" if found.healthy else "critical",
                healthy=found.healthy,
                origin=Origin.of(found.metadata),
                traffic=marked_percent(found.metadata),
            )
            for found in map(instance_of, entries)
            if found and not mark.source_of(found.metadata)
        ]
    if is_counted and not any(each.healthy for each in neighbours):
        rights = None if neighbours else acl.rights(client)
        if acl.is_filtered(reply) or (rights and not rights.all_nodes):
            raise client.acl_error("other nodes", 'read on node_prefix ""')
    return neighbours
