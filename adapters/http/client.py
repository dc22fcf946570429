"""Calls to one server.

requests works out the proxy and the certificates once. Calls then go straight to the urllib3 pool
of its adapter, which costs a fraction of the CPU of a `Session` call.
"""

import re
import ssl
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlencode, urljoin

import orjson
import requests
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy
from urllib3 import BaseHTTPResponse, HTTPConnectionPool, Retry, Timeout, exceptions

from adapters.core.errors import BadSetting, Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.core.write_fence import Access, WriteFence
from adapters.http import deadline as deadlines
from adapters.http import sending, trust
from adapters.http.body import MIB, read_body
from adapters.http.reply import Reply
from adapters.http.settings import ServerUrl, Tls

_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "svcmirror"}
_SCHEME = re.compile(r"^\w+://")
_NO_RETRIES = Retry(total=False)
_REDIRECTS = frozenset({301, 302, 307, 308})
_CLOSED_WHILE_IDLE = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError)


class HttpClient:
    """Safe on any thread. Making one sends nothing, and raises BadSetting naming `option`.

    `timeout` bounds connecting and each silence, `deadline` a whole call: by default, three
    timeouts. Calls beyond `connections` wait for a free one. `max_reply_bytes` caps every call's
    `max_bytes`.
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
        max_reply_bytes: int = 256 * MIB,
    ) -> None:
        self.url = ServerUrl.parse(url, option)
        self._fence = fence
        self._timeout = timeout
        self._deadline = deadline or 3 * timeout
        self._max_reply_bytes = max_reply_bytes
        self._headers = {**_HEADERS, **(headers or {})}
        if self.url.authorization:
            self._headers["Authorization"] = self.url.authorization
        self._pool, self._prefix = _connect(self.url, option, tls or Tls(), connections)

    def request(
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
        redirects: int = 0,
        max_bytes: int = MIB,
    ) -> Reply:
        """Any status is a Reply; no answer raises Unavailable, and a closed write fence Fenced.

        `path` follows the URL's own, starts with a slash and is already percent-encoded. A longer
        `timeout` extends the deadline with it. Up to `redirects` are followed, on this server
        only. The call may be sent twice, so it must be safe to repeat. A reply of more than
        `max_bytes`, or of more JSON values than that allows, raises Unavailable: see `read_body`.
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
        timeout = timeout or self._timeout
        deadlines.start(deadline or self._deadline + max(0, timeout - self._timeout))
        try:
            while True:
                response = self._send(method, target, body, headers, access, timeout)
                reply = self._receive(response, call, min(max_bytes, self._max_reply_bytes))
                if not redirects or not (moved := self._redirected(reply, target)):
                    return reply
                target, redirects = moved, redirects - 1
        except (exceptions.HTTPError, OSError) as error:
            raise Unavailable(f"{call} failed: {_cause(error)}") from None
        except ValueError:  # Its text would quote the header, which may be a token.
            raise Unavailable(f"{call} failed: a header holds a forbidden character") from None

    def close(self) -> None:
        self._pool.close()

    def _send(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        access: Access,
        timeout: float,
        *,
        last_try: bool = False,
    ) -> BaseHTTPResponse:
        self._fence.require(access)  # A call that is fenced already need not wait or connect.
        sending.check_first(partial(self._fence.require, access))
        try:
            return self._pool.urlopen(
                method,
                self._prefix + target,
                body,
                headers,
                retries=_NO_RETRIES,
                redirect=False,
                assert_same_host=False,
                timeout=Timeout(connect=min(timeout, self._timeout), read=timeout),
                pool_timeout=self._timeout,  # type: ignore[arg-type]
                preload_content=False,
                decode_content=False,
            )
        except (exceptions.ProtocolError, exceptions.SSLError) as error:
            # A server may close a kept-alive connection just as we write to it.
            if last_try or not isinstance(error.args[-1], _CLOSED_WHILE_IDLE):
                raise
        return self._send(method, target, body, headers, access, timeout, last_try=True)

    def _receive(self, response: BaseHTTPResponse, call: str, max_bytes: int) -> Reply:
        try:
            body = read_body(response, max_bytes, call)
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()
        return Reply(response.status, body, response.headers, call)

    def _redirected(self, reply: Reply, target: str) -> str | None:
        if reply.status not in _REDIRECTS or "Location" not in reply.headers:
            return None
        origin = self.url.origin
        location = urljoin(origin + target, reply.headers["Location"])
        return location.removeprefix(origin) if location.startswith(f"{origin}/") else None


def _connect(url: ServerUrl, option: str, tls: Tls, size: int) -> tuple[HTTPConnectionPool, str]:
    """The pool, and what precedes each path: a plain proxy is sent whole URLs."""
    tls.check()
    cert = (tls.cert_file, tls.key_file) if tls.cert_file and tls.key_file else tls.cert_file
    adapter = HTTPAdapter(pool_maxsize=size, pool_block=True)
    try:
        request = requests.Request("GET", url.origin).prepare()
        found = requests.Session().merge_environment_settings(
            url.origin, {}, None, tls.ca_file or True, cert or None
        )
        verify, proxies = found["verify"], found["proxies"]
        _check_proxy(select_proxy(url.origin, proxies), url)
        pool: Any = adapter.get_connection_with_tls_context(request, verify, proxies, found["cert"])
        adapter.cert_verify(pool, url.origin, verify, found["cert"])  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise BadSetting(
            f"{option} {url} cannot be used: {printable(redacted(str(error)))}; check the URL, "
            "HTTP_PROXY, HTTPS_PROXY and REQUESTS_CA_BUNDLE"
        ) from None
    if url.origin.startswith("https:"):
        trust.apply_to(pool)
        if tls.server_name:
            pool.conn_kw["server_hostname"] = tls.server_name
    deadlines.enforce_on(pool)
    sending.apply_to(pool)
    return pool, adapter.request_url(request, proxies).rstrip("/")


def _check_proxy(proxy: str | None, url: ServerUrl) -> None:
    """requests would take what precedes a # in the password for the host, and quote or call it."""
    if proxy:
        variable = f"{url.origin.partition(':')[0].upper()}_PROXY"
        ServerUrl.parse(f"http://{_SCHEME.sub('', proxy)}", variable)


def _cause(error: BaseException) -> str:
    """What the system said, without urllib3's wrappers around it."""
    if isinstance(error, exceptions.EmptyPoolError):
        return "every connection is busy"
    if isinstance(error, exceptions.ProxyError):
        return f"the proxy: {_cause(error.original_error)}"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}): check the CA and the host"
    inner = [part for part in (*error.args, error.__cause__) if isinstance(part, BaseException)]
    if inner:
        return _cause(inner[0])
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return printable(redacted(text)[:200])
