"""The two ways to send an HttpRequest and get a Reply.

Listings, polls and logins go through requests. Calls that are made once for each record go straight
to urllib3, which takes much less CPU. Only this module subclasses requests.
"""

import abc
import functools
import ssl
from collections.abc import Callable, Mapping
from http.cookiejar import DefaultCookiePolicy
from typing import Any, NamedTuple, Protocol, cast

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, HTTPConnectionPool, Timeout

from adapters.core.errors import Unavailable
from adapters.http.body import Limits
from adapters.http.connections import NO_RETRIES, begin_call
from adapters.http.errors import NETWORK_ERRORS, causes, explain
from adapters.http.reply import Reply, StreamedReply
from adapters.http.route import HttpRoute

_CLOSED_WHILE_IDLE = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError)

_timeout = functools.lru_cache(Timeout)  # urllib3 copies it for each request.


class HttpRequest(NamedTuple):
    """One request, with every rule that a transport must keep for it."""

    method: str
    target: str  # The path and the query, percent-encoded. It is sent as it is.
    headers: Mapping[str, str]  # Credentials included.
    body: bytes | None
    call: str  # Names the request in errors, so it holds no secret.
    limits: Limits
    connect_timeout: float
    read_timeout: float  # For each silence.
    deadline: float  # The `time.monotonic()` by which the whole reply must have arrived.
    before_sending: Callable[[], None] = lambda: None  # The write fence. It may raise.
    may_repeat: bool = False  # Once, if the server closes the connection without an answer.
    consume: Callable[[Reply], None] | None = None  # As in `StreamedReply.feed`.


class Transport(Protocol):
    """Sends requests along one HttpRoute. Safe on any thread."""

    def send(self, request: HttpRequest) -> Reply:
        """Any status is a Reply, a redirect too. No usable reply raises Unavailable."""


class _PooledTransport(abc.ABC):
    def send(self, request: HttpRequest) -> Reply:
        begin_call(request.before_sending, request.deadline)
        try:
            with StreamedReply(self._response(request), request.limits, request.call) as reply:
                return reply.feed(request.consume) if request.consume else reply.read()
        except (*NETWORK_ERRORS, ValueError) as error:
            # A ValueError's text would quote the header, which may be a token.
            is_header = isinstance(error, ValueError)
            cause = "a header holds a forbidden character" if is_header else explain(error)
            raise Unavailable(f"{request.call} failed: {cause}") from None

    def _response(self, request: HttpRequest) -> BaseHTTPResponse:
        request.before_sending()  # A call that is fenced already need not wait or connect.
        try:
            return self._open(request)
        except NETWORK_ERRORS as error:
            # A server may close a kept-alive connection just as we write to it.
            was_closed = any(isinstance(cause, _CLOSED_WHILE_IDLE) for cause in causes(error))
            if not (was_closed and request.may_repeat):
                raise
        return self._response(request._replace(may_repeat=False))

    @abc.abstractmethod
    def _open(self, request: HttpRequest) -> BaseHTTPResponse:
        """Makes one attempt, and leaves the body unread."""


class Urllib3Transport(_PooledTransport):
    """The transport for calls that are made once for each record."""

    def __init__(self, route: HttpRoute, pool: HTTPConnectionPool) -> None:
        self._prefix = route.target_prefix
        self._pool = pool

    def _open(self, request: HttpRequest) -> BaseHTTPResponse:
        return self._pool.urlopen(
            request.method,
            self._prefix + request.target,
            request.body,
            request.headers,
            retries=NO_RETRIES,
            redirect=False,
            assert_same_host=False,
            timeout=_timeout(connect=request.connect_timeout, read=request.read_timeout),
            preload_content=False,
            decode_content=False,
        )


class RequestsTransport(_PooledTransport):
    """The transport for all other calls: a requests Session."""

    def __init__(self, route: HttpRoute, pool: HTTPConnectionPool) -> None:
        self._origin = route.origin
        self._session = _Session()
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.mount(route.origin, _Adapter(route, pool))

    def _open(self, request: HttpRequest) -> BaseHTTPResponse:
        prepared = requests.PreparedRequest()
        prepared.prepare_method(request.method)
        # `prepare_url` would drop `..` and undo escapes, and so name another service.
        prepared.url = self._origin + request.target
        prepared.prepare_headers(request.headers)
        prepared.prepare_body(request.body, None)
        response = self._session.send(
            prepared,
            stream=True,
            timeout=(request.connect_timeout, request.read_timeout),
            proxies={},  # The pool goes through the route's proxy already.
        )
        return cast(BaseHTTPResponse, response.raw)


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even with `allow_redirects=False`, requests reads a redirect's body without a limit."""


class _Adapter(HTTPAdapter):
    """Sends through the route's pool, which has the proxy and the certificates."""

    def __init__(self, route: HttpRoute, pool: HTTPConnectionPool) -> None:
        super().__init__(max_retries=NO_RETRIES)
        self._route = route
        self._pool = pool

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> HTTPConnectionPool:
        return self._pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The default would add requests' own CAs to those that the route trusts."""

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        return self._route.target_prefix + str(request.url).removeprefix(self._route.origin)
