"""Calls to one registry, or to another server that an option names.

A method and a path come in. The client adds credentials, limits and the write fence, and makes an
HttpRequest for one of two transports: requests (transports.py) or libcurl (curl.py).
"""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

import orjson

from adapters.core.write_fence import Access, WriteFence
from adapters.http.body import MIB, Limits
from adapters.http.connections import pool_manager
from adapters.http.curl import CurlTransport
from adapters.http.reply import Reply
from adapters.http.request import HttpRequest
from adapters.http.route import HttpRoute
from adapters.http.tls import Tls
from adapters.http.transports import RequestsTransport
from adapters.http.url import ServerUrl

LISTING_TIMEOUT = 30.0  # A registry builds a whole listing before it sends the first byte.

_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "svcmirror"}


class HttpClient:
    """A client of one server. Safe on any thread.

    Making one sends nothing, and raises BadSetting naming `option`.
    `timeout` bounds connecting and each silence, `deadline` a whole call: by default, three
    timeouts. Blocking calls beyond `connections` on one transport wait for a free one.
    `max_reply_bytes` caps every call's `max_bytes`.
    """

    def __init__(
        self,
        url: str,
        *,
        option: str,
        fence: WriteFence,
        tls: Tls | None = None,
        headers: Mapping[str, str] | None = None,
        connections: int = 8,
        timeout: float = 5.0,
        deadline: float | None = None,
        max_reply_bytes: int = 512 * MIB,
    ) -> None:
        self.url = ServerUrl.parse(url, option)
        self._fence = fence
        self._timeout = timeout
        self._deadline = deadline or 3 * timeout
        self._max_reply_bytes = max_reply_bytes
        self._headers = {**_HEADERS, **(headers or {})}
        if self.url.authorization:
            self._headers["Authorization"] = self.url.authorization
        route = HttpRoute.from_environment(self.url, tls or Tls(), option)
        self._pool = pool_manager(route, connections, timeout).connection_from_url(route.origin)
        self._general = RequestsTransport(route, self._pool)
        self._per_record = CurlTransport(route, connections, timeout)

    def request(self, method: str, path: str, **options: Any) -> Reply:
        """Sends what `prepare` makes, and blocks."""
        return self.prepare(method, path, **options).send()

    def prepare(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        access: Access | None = None,
        timeout: float | None = None,
        deadline: float | None = None,
        max_bytes: int = MIB,
        per_record: bool = False,
        consume: Callable[[Reply], None] | None = None,
    ) -> HttpRequest:
        """Any status is a Reply; no answer raises Unavailable, and a closed write fence Fenced.

        `path` follows the URL's own, starts with a slash and is already percent-encoded. A longer
        `timeout` makes the deadline four times that. The call may be sent twice, so it must be
        safe to repeat. A reply of more than `max_bytes`, or of more JSON values than that allows,
        raises Unavailable.

        Set `per_record` on a read that is made once for each record. Like every write, it then
        goes through libcurl.

        Give `consume` to a read whose reply is too large to hold: see `StreamedReply.feed`.
        """
        target = self.url.path + path
        call = f"{method} {self.url.origin}{target}"
        if query:
            target += "?" + urlencode(query, doseq=True)
        headers = {**self._headers, **headers} if headers else self._headers
        body = None
        if json is not None:
            body = orjson.dumps(json)
            headers = {"Content-Type": "application/json", **headers}
        access = access or Access.of(method)
        connect_timeout = read_timeout = self._timeout
        if timeout:
            connect_timeout, read_timeout = min(timeout, connect_timeout), timeout
            if timeout > self._timeout:
                deadline = deadline or 4 * timeout
        return HttpRequest(
            self._per_record if per_record or access is not Access.READ else self._general,
            method,
            target,
            headers,
            body,
            call,
            Limits.of(min(max_bytes, self._max_reply_bytes)),
            connect_timeout,
            read_timeout,
            deadline or self._deadline,
            self._fence.check_for(access),
            may_repeat=True,
            consume=consume,
        )

    def close(self) -> None:
        self._pool.close()
        self._per_record.close()
