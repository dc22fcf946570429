"""Sends calls to a Eureka cluster: to every node, or to one node with failover."""

import logging
import re
from collections.abc import Awaitable, Callable, Container, Mapping
from concurrent import futures
from functools import partial
from typing import TypeVar, TypeVarTuple

from adapters.core.coroutines import run_sync
from adapters.core.errors import BadSetting, Unavailable, without_frames
from adapters.core.text import unquoted
from adapters.core.threads import thread_pool
from adapters.core.write_fence import WriteFence
from adapters.http import Reply, SecretFile, ServerUrl, Tls
from adapters.registries.eureka.listing import parse_listing
from adapters.registries.eureka.node import EurekaNode
from adapters.registries.eureka.schema import InstanceInfo

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

log = logging.getLogger(__name__)

# Not every comma: a password may hold one.
_BETWEEN_URLS = re.compile(r",[\s,]*(?=https?://)", re.IGNORECASE)


class EurekaClient:
    """A client for a list of Eureka nodes. It stays with the node that answered last.

    It is thread-safe. The constructor sends nothing, and raises BadSetting naming `option`. `urls`
    is a Spring `defaultZone` value. `credentials` holds `user:password`, for the URLs that have
    none of their own.
    """

    def __init__(
        self,
        urls: str,
        *,
        option: str,
        fence: WriteFence,
        tls: Tls | None = None,
        credentials: SecretFile | None = None,
        connections: int = 2,
        timeout: float = 5.0,
    ) -> None:
        self.nodes = [
            EurekaNode(url, option, fence, tls, credentials, connections, timeout)
            for url in _parse_urls(urls, option)
        ]
        self._current = self.nodes[0]
        self._straggler_timeout = timeout / 5

    @property
    def current(self) -> EurekaNode:
        """The node that answered last."""
        return self._current

    def request(self, method: str, path: str, *, expect: Container[int]) -> Reply:
        """`path` follows the base path, as in `/apps/CART`.

        A node that answers with a status outside `expect` is passed over like one that is down.
        """
        return self.on_any_node(lambda node: node.request(method, path, expect))

    def instances(
        self,
        convert: Callable[[InstanceInfo], T | None],
        metadata_of: Callable[[T], Mapping[str, str]],
    ) -> list[T]:
        """What `parse_listing` makes of the instances that one node lists."""
        parse = partial(parse_listing, convert=convert, metadata_of=metadata_of)
        return self.on_any_node(lambda node: node.listing(parse))

    def ping(self) -> None:
        run_sync(self.fail_over(EurekaNode.aping))

    def on_any_node(self, call: Callable[[EurekaNode], T]) -> T:
        """As `fail_over`, for a call that blocks."""

        async def on(node: EurekaNode) -> T:
            return call(node)

        return run_sync(self.fail_over(on))[1]

    async def fail_over(
        self, call: Callable[[EurekaNode, *Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> tuple[EurekaNode, T]:
        """The first node that answers, and its result."""
        failures: list[str] = []
        for node in self._in_order():
            try:
                result = await call(node, *arguments)
            except Unavailable as failure:
                failures.append(str(failure))
                continue
            if failures:
                self._change_to(node, failures[0])
            return node, result
        raise Unavailable("; ".join(failures))

    def on_each_node(
        self, call: Callable[[EurekaNode], T]
    ) -> tuple[dict[EurekaNode, T], dict[EurekaNode, str]]:
        """The results and the failures. Raises Unavailable if there is no result.

        The nodes take turns, so that only one large reply is in memory. All are contacted first,
        so that a silent one can be passed over while another works.
        """
        if len(self.nodes) == 1:
            return {self._current: call(self._current)}, {}
        nodes = self._in_order()
        pool = thread_pool("eureka-contact", len(nodes))
        contacts = {node: pool.submit(node.contact) for node in nodes}
        pool.shutdown(wait=False)
        futures.wait(contacts.values(), self._straggler_timeout)
        results: dict[EurekaNode, T] = {}
        failures: dict[EurekaNode, str] = {}
        for node in sorted(nodes, key=lambda each: not contacts[each].done()):
            if results and not contacts[node].done():
                failures[node] = f"{node.origin} is silent after {self._straggler_timeout:g}s"
                continue
            try:
                contacts[node].result()
                results[node] = call(node)
            except Unavailable as failure:
                failures[node] = str(without_frames(failure))  # Its future keeps it.
        if not results:
            raise Unavailable("; ".join(failures.values()))
        if nodes[0] in failures:
            self._change_to(next(iter(results)), failures[nodes[0]])
        return results, failures

    def close(self) -> None:
        for node in self.nodes:
            node.close()

    def _in_order(self) -> list[EurekaNode]:
        first = self.nodes.index(self._current)
        return self.nodes[first:] + self.nodes[:first]

    def _change_to(self, node: EurekaNode, cause: str) -> None:
        if self._current is not node:
            self._current = node
            log.warning("eureka node changed", extra={"url": node.origin, "error": cause})


def _parse_urls(text: str, option: str) -> list[ServerUrl]:
    parts = _BETWEEN_URLS.split(unquoted(text).strip(", "))
    if any("," in part.rpartition("@")[2] for part in parts):
        raise BadSetting(f"{option} cannot be used: start each URL with http:// or https://")
    return list(dict.fromkeys(ServerUrl.parse(part, option) for part in parts))
