"""Calls to a Eureka cluster: whichever of its nodes answers, and the same one next time."""

import logging
import re
from collections.abc import Callable, Container
from typing import Any, TypeVar

from adapters.errors import BadSetting, Unavailable
from adapters.eureka.listing import parse_listing
from adapters.eureka.node import Node
from adapters.gate import Access, Gate
from adapters.http import Reply, SecretFile, ServerUrl, Tls
from adapters.text import unquoted

T = TypeVar("T")

log = logging.getLogger(__name__)

# A large registry builds its whole listing before it sends the first byte.
_LISTING_SILENCE, _LISTING_DEADLINE = 30.0, 120.0
# Not every comma: a password may hold one.
_BETWEEN_URLS = re.compile(r",[\s,]*(?=https?://)", re.IGNORECASE)


class EurekaClient:
    """Safe on any thread. Making one sends nothing, and raises BadSetting naming `option`.

    `urls` is a Spring `defaultZone` value. `credentials` holds `user:password`, for the URLs that
    have none of their own.
    """

    def __init__(
        self,
        urls: str,
        *,
        option: str,
        gate: Gate,
        tls: Tls | None = None,
        credentials: SecretFile | None = None,
        connections: int = 2,
        timeout: float = 5.0,
    ) -> None:
        self._nodes = [
            Node(url, option, gate, tls, credentials, connections, timeout)
            for url in _parse_urls(urls, option)
        ]
        self._current = self._nodes[0]

    def request(
        self,
        method: str,
        path: str,
        *,
        expect: Container[int],
        json: Any = None,
        access: Access | None = None,
    ) -> Reply:
        """`path` follows the base path, as in `/apps/CART`.

        A node that answers with a status outside `expect` is passed over like one that is down.
        """
        return self._on_any_node(
            lambda node: node.request(method, path, expect, json=json, access=access)
        )

    def instances(self, convert: Callable[[dict[str, Any]], T | None]) -> list[T]:
        """What `convert` makes of each instance in the registry; None leaves one out."""

        def read(node: Node) -> list[T]:
            reply = node.request(
                "GET", "/apps", (200,), timeout=_LISTING_SILENCE, deadline=_LISTING_DEADLINE
            )
            return parse_listing(reply, convert)

        return self._on_any_node(read)

    def ping(self) -> None:
        self._on_any_node(Node.ping)

    def close(self) -> None:
        for node in self._nodes:
            node.close()

    def _on_any_node(self, call: Callable[[Node], T]) -> T:
        first = self._nodes.index(self._current)
        failures: list[str] = []
        for node in self._nodes[first:] + self._nodes[:first]:
            try:
                result = call(node)
            except Unavailable as failure:
                failures.append(str(failure))
                continue
            if failures and self._current is not node:
                self._current = node
                log.warning("eureka node changed", extra={"url": node.origin, "error": failures[0]})
            return result
        raise Unavailable("; ".join(failures))


def _parse_urls(text: str, option: str) -> list[ServerUrl]:
    parts = _BETWEEN_URLS.split(unquoted(text).strip(", "))
    if any("," in part.rpartition("@")[2] for part in parts):
        raise BadSetting(f"{option} cannot be used: start each URL with http:// or https://")
    return list(dict.fromkeys(ServerUrl.parse(part, option) for part in parts))
