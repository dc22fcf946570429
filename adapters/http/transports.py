"""The transport for listings, polls and logins. Only this module subclasses requests."""

import ssl
import time
from http.cookiejar import DefaultCookiePolicy
from typing import Any, cast

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, HTTPConnectionPool

from adapters.core.errors import without_frames
from adapters.http.connections import NO_RETRIES, begin_call
from adapters.http.errors import BAD_HEADER, NETWORK_ERRORS, causes, explain
from adapters.http.reply import Reply, StreamedReply
from adapters.http.request import HttpRequest
from adapters.http.route import HttpRoute

_CLOSED_WHILE_IDLE = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError)


class RequestsTransport:
    """A Transport over a requests Session."""

    def __init__(self, route: HttpRoute, pool: HTTPConnectionPool) -> None:
        self.route = route
        self._session = _Session()
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.mount(route.origin, _Adapter(route, pool))

    def send(self, request: HttpRequest) -> Reply:
        begin_call(request.before_sending or (lambda: None), time.monotonic() + request.deadline)
        try:
            with StreamedReply(self._response(request), request.limits, request.call) as reply:
                return reply.feed(request.consume) if request.consume else reply.read()
        except (*NETWORK_ERRORS, ValueError) as error:
            without_frames(error)  # urllib3 keeps it in a variable of the frame that raises it.
            is_header = isinstance(error, ValueError)
            raise request.failure(BAD_HEADER if is_header else explain(error)) from None

    def _response(self, request: HttpRequest) -> BaseHTTPResponse:
        try:
            return self._open(request)
        except NETWORK_ERRORS as error:
            # A server may close a kept-alive connection just as we write to it.
            was_closed = any(isinstance(cause, _CLOSED_WHILE_IDLE) for cause in causes(error))
            if not (was_closed and request.may_repeat):
                raise
            without_frames(error)
        return self._open(request)

    def _open(self, request: HttpRequest) -> BaseHTTPResponse:
        """Makes one attempt, and leaves the body unread."""
        if request.before_sending:
            request.before_sending()  # A call that is fenced already need not wait or connect.
        prepared = requests.PreparedRequest()
        prepared.prepare_method(request.method)
        # `prepare_url` would drop `..` and undo escapes, and so name another service.
        prepared.url = self.route.origin + request.target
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
