"""Applies many catalog writes in one call to /txn, and reports each write's outcome."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from adapters.core.errors import Rejected
from adapters.core.text import printable
from adapters.http import Reply
from adapters.registries.consul.client import ConsulClient
from adapters.registries.consul.rejections import denial
from adapters.registries.consul.schema import CatalogNode, TxnResponse, TxnResult
from adapters.registries.decoding import decode

MAX_OPERATIONS = 64
_MAX_BYTES = 500 * 1024  # Consul takes 512 KiB; the rest is room for the prelude.

Operation = Mapping[str, Any]


class Write(NamedTuple):
    """An operation on one service, and perhaps one on its check. They are applied together."""

    service: Operation
    check: Operation | None = None

    @property
    def id(self) -> str:
        return str(self.service["Service"]["ID"])

    @property
    def operations(self) -> list[Operation]:
        return [{"Service": self.service}, *([{"Check": self.check}] if self.check else ())]

    @property
    def size(self) -> int:
        return len(orjson.dumps(self.operations))


def commit(
    client: ConsulClient,
    writes: Sequence[Write],
    prelude: Sequence[Operation] = (),
    saw_node: Callable[[CatalogNode], None] = lambda _: None,
) -> dict[str, Rejected]:
    """Apply the writes, and return why any was not applied, by service id.

    `prelude` opens every transaction that this takes. If it fails, Unavailable is raised.
    `saw_node` gets each node that it sets.
    """
    rejections: dict[str, Rejected] = {}
    batches = list(_batches(writes, MAX_OPERATIONS - len(prelude)))
    while batches:
        batch = batches.pop()
        if len(batch) == 1 and batch[0].size > _MAX_BYTES:
            # Consul would hang up on it, and that can pass for an outage.
            rejections[batch[0].id] = _too_large()
            continue
        body = [*prelude, *(operation for write in batch for operation in write.operations)]
        reply = client.request("PUT", "/txn", json=body)
        if reply.status == 200:
            results = decode_response(reply).results or ()
            rejections |= _skipped(results, batch)
            for node in filter(None, (result.node for result in results)):
                saw_node(node)
        elif reply.status == 409:
            # One failure rolls back the whole transaction, so the other writes are sent again.
            rejections |= _refused(reply, batch, len(prelude))
            if rest := [write for write in batch if write.id not in rejections]:
                batches.append(rest)
        elif reply.status == 413 and len(batch) > 1:  # The limit was lowered, or is a proxy's.
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        elif reply.status == 413:
            rejections[batch[0].id] = _too_large()
        else:
            raise reply.unexpected()
    return rejections


def decode_response(reply: Reply) -> TxnResponse:
    """Consul answers 200 if it applied the transaction, and 409 if it rolled it back."""
    return decode(reply, TxnResponse, "a transaction's outcome", statuses=(200, 409))


def _batches(writes: Sequence[Write], most: int) -> Iterator[Sequence[Write]]:
    batch: list[Write] = []
    total_count = total_size = 0
    for write in writes:
        count, size = len(write.operations), write.size
        if batch and (total_count + count > most or total_size + size > _MAX_BYTES):
            yield batch
            batch, total_count, total_size = [], 0, 0
        batch.append(write)
        total_count += count
        total_size += size
    if batch:
        yield batch


def _skipped(results: Sequence[TxnResult], batch: Sequence[Write]) -> dict[str, Rejected]:
    """Consul passes over a service that it finds invalid, and still answers 200."""
    stored = {result.service.id for result in results if result.service}
    return {
        write.id: Rejected(
            "Consul took the transaction but did not store this record",
            "look for the reason in the Consul server's log",
        )
        for write in batch
        if write.service["Verb"] == "set" and write.id not in stored
    }


def _refused(reply: Reply, batch: Sequence[Write], offset: int) -> dict[str, Rejected]:
    rejections = {}
    by_index = [write for write in batch for _ in write.operations]
    for error in decode_response(reply).errors or ():
        index, what = error.op_index - offset, printable(error.what)
        denied = "Permission denied" in what
        if not 0 <= index < len(by_index):
            raise reply.unexpected(
                'grant the token node_prefix "svcmirror-" write' if denied else ""
            )
        name = by_index[index].service["Service"]["Service"]
        rejections[by_index[index].id] = (
            denial(name) if denied else Rejected(f"Consul refused service {name!r}: {what}")
        )
    if not rejections:
        raise reply.unexpected()
    return rejections


def _too_large() -> Rejected:
    return Rejected("the record is too large for a Consul transaction", "shorten its tags")
