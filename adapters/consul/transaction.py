"""Many catalog writes in one call, each with an outcome of its own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from adapters.consul.client import ConsulClient, decoded
from adapters.consul.rejections import denial
from adapters.errors import Rejected
from adapters.http import Reply
from adapters.text import printable

MAX_OPERATIONS = 64
_MAX_BYTES = 500 * 1024  # Consul takes 512 KiB; the rest is room for the prelude.

Operation = Mapping[str, Any]


def commit(
    client: ConsulClient, services: Sequence[Operation], prelude: Sequence[Operation] = ()
) -> dict[str, Rejected]:
    """Apply operations on services, and return why any was not applied, by service id.

    `prelude` opens every transaction that this takes. If it fails, Unavailable is raised.
    """
    rejections: dict[str, Rejected] = {}
    batches = list(_batches(services, MAX_OPERATIONS - len(prelude)))
    while batches:
        batch = batches.pop()
        if len(batch) == 1 and _size(batch[0]) > _MAX_BYTES:
            # Consul would hang up on it, and that can pass for an outage.
            rejections[_id(batch[0])] = _too_large()
            continue
        body = [*prelude, *({"Service": operation} for operation in batch)]
        reply = client.request("PUT", "/txn", json=body)
        if reply.status == 200:
            rejections |= _skipped(reply, batch)
        elif reply.status == 409:
            # One failure undoes them all, so the innocent ones go again.
            rejections |= _refused(reply, batch, len(prelude))
            if rest := [operation for operation in batch if _id(operation) not in rejections]:
                batches.append(rest)
        elif reply.status == 413 and len(batch) > 1:  # The limit was lowered, or is a proxy's.
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        elif reply.status == 413:
            rejections[_id(batch[0])] = _too_large()
        else:
            raise reply.unexpected()
    return rejections


def _batches(services: Sequence[Operation], most: int) -> Iterator[Sequence[Operation]]:
    batch: list[Operation] = []
    total = 0
    for operation in services:
        size = _size(operation)
        if batch and (len(batch) == most or total + size > _MAX_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(operation)
        total += size
    if batch:
        yield batch


def _skipped(reply: Reply, batch: Sequence[Operation]) -> dict[str, Rejected]:
    """Consul passes over a service that it finds invalid, and still answers 200."""
    results = decoded(reply, dict).get("Results") or ()
    stored = {result["Service"]["ID"] for result in results if result.get("Service")}
    return {
        _id(operation): Rejected(
            "Consul took the transaction but did not store this record",
            "look for the reason in the Consul server's log",
        )
        for operation in batch
        if operation["Verb"] == "set" and _id(operation) not in stored
    }


def _refused(reply: Reply, batch: Sequence[Operation], offset: int) -> dict[str, Rejected]:
    rejections = {}
    for error in decoded(reply, dict).get("Errors") or ():
        index, what = error.get("OpIndex", -1) - offset, printable(str(error.get("What")))
        denied = "Permission denied" in what
        if not 0 <= index < len(batch):
            raise reply.unexpected(
                'grant the token node_prefix "svcmirror-" write' if denied else ""
            )
        name = batch[index]["Service"]["Service"]
        rejections[_id(batch[index])] = (
            denial(name) if denied else Rejected(f"Consul refused service {name!r}: {what}")
        )
    if not rejections:
        raise reply.unexpected()
    return rejections


def _too_large() -> Rejected:
    return Rejected("the record is too large for a Consul transaction", "shorten its tags")


def _size(operation: Operation) -> int:
    return len(orjson.dumps(operation))


def _id(operation: Operation) -> str:
    return str(operation["Service"]["ID"])
