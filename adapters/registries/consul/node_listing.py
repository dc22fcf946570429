"""Reads a node's services and checks as they arrive: one node holds all records of an owner."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import msgspec

from adapters.http import Reply
from adapters.registries.consul.schema import CatalogNode, HealthCheck, NodeService
from adapters.registries.cursor import JsonCursor, walk

T = TypeVar("T")


def read_services(reply: Reply, take: Callable[[NodeService], None]) -> CatalogNode | None:
    """Reads /catalog/node-services/<node>. Returns the node, unless it is missing or hidden."""
    is_empty, names_node, node = True, False, None
    with walk(reply, "a node's services") as cursor:
        for key in () if cursor.null() else cursor.members():
            is_empty, names_node = False, names_node or key == "Node"
            if key == "Services":
                for service in _objects(cursor, NodeService):
                    take(service)
            elif key == "Node":
                node = msgspec.convert(cursor.value(), CatalogNode | None, strict=False)
            else:
                cursor.value()
        if not (is_empty or names_node):  # It is some other JSON.
            raise TypeError
    return node


def read_checks(reply: Reply, take: Callable[[HealthCheck], None]) -> None:
    """Reads /health/node/<node>."""
    with walk(reply, "a list of checks") as cursor:
        for check in _objects(cursor, HealthCheck):
            take(check)


def _objects(cursor: JsonCursor, kind: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(kind, strict=False)
    return cursor.objects(decoder, partial(msgspec.convert, type=kind, strict=False))
