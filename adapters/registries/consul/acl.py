"""Asks Consul whether something is gone, or only hidden by an ACL.

Consul removes from a list whatever the token may not read, and still answers 200.
"""

from collections.abc import Iterable
from typing import NamedTuple

from adapters.core.write_fence import Access
from adapters.http import Reply
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.schema import Authorization
from adapters.registries.consul.transaction import MAX_OPERATIONS, decode_response
from adapters.registries.decoding import decode

# ACLs are off; Consul is older than 1.7; a proxy passes only the public API.
_NO_ANSWER = (401, 403, 404, 405)


class InstanceKey(NamedTuple):
    """The catalog's key for an instance: its node and its service id."""

    node: str
    id: str


class TokenRights(NamedTuple):
    """Whether the token has read on the empty prefix. Single names may still be denied."""

    all_nodes: bool
    all_services: bool


def is_filtered(reply: Reply) -> bool:
    """Whether an ACL shortened the reply. Only Consul 1.11+ says so, and not without a token."""
    return reply.headers.get("X-Consul-Results-Filtered-By-ACLs") == "true"


def rights(client: ConsulClient) -> TokenRights | None:
    """Asks the endpoint that Consul's own UI asks. None if there is no sign of ACLs."""
    questions = [
        {"Resource": kind, "Segment": "", "Access": "read"} for kind in ("node", "service")
    ]
    reply = client.request("POST", "/internal/acl/authorize", json=questions, access=Access.READ)
    if reply.status in _NO_ANSWER:
        return None
    nodes, services = decode(reply, tuple[Authorization, Authorization], "a list of rights")
    return TokenRights(nodes.allow, services.allow)


def still_registered(client: ConsulClient, unlisted: Iterable[InstanceKey]) -> set[InstanceKey]:
    """Those of `unlisted` that still exist.

    A read transaction reports each missing instance by name, whatever the token's rights.
    """
    keys = sorted(unlisted)
    found = set(keys)
    for start in range(0, len(keys), MAX_OPERATIONS):
        batch = keys[start : start + MAX_OPERATIONS]
        reads = [
            {"Service": {"Verb": "get", "Node": node, "Service": {"ID": id}}} for node, id in batch
        ]
        reply = client.request(
            "PUT", "/txn", query={"consistent": "true"}, json=reads, access=Access.READ
        )
        for error in decode_response(reply).errors or ():
            if not 0 <= error.op_index < len(batch):
                raise reply.unexpected("that is not a transaction's outcome")
            if "doesn't exist" in error.what:
                found.discard(batch[error.op_index])
    return found
