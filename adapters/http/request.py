"""One HTTP request, and what carries it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from adapters.core.coroutines import Request
from adapters.core.errors import Unavailable
from adapters.http.body import Limits
from adapters.http.reply import Reply
from adapters.http.route import HttpRoute


class Transport(Protocol):
    """Sends requests along one HttpRoute, and blocks. Safe on any thread."""

    route: HttpRoute

    def send(self, request: "HttpRequest") -> Reply:
        """Any status is a Reply, a redirect too. No usable reply raises Unavailable."""


@dataclass(slots=True)
class HttpRequest(Request[Reply]):
    """One request, with every rule that a transport must keep for it. Await it, or `send` it."""

    transport: Transport
    method: str
    target: str  # The path and the query, percent-encoded. It is sent as it is.
    headers: Mapping[str, str]  # Credentials included. Never changed, so that it can be cached.
    body: bytes | None
    call: str  # Names the request in errors, so it holds no secret.
    limits: Limits
    connect_timeout: float
    read_timeout: float  # For each silence.
    deadline: float  # Seconds within which the whole reply must have arrived.
    before_sending: Callable[[], None] | None = None  # The write fence. It may raise.
    may_repeat: bool = False  # Once, if the server closes the connection without an answer.
    consume: Callable[[Reply], None] | None = None  # As in `StreamedReply.feed`. Not for libcurl.

    def send(self) -> Reply:
        return self.transport.send(self)

    def failure(self, cause: str) -> Unavailable:
        return Unavailable(f"{self.call} failed: {cause}")
