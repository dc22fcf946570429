"""libcurl, for the calls that are made once for each record. It takes a fraction of urllib3's CPU.

An HttpRequest goes into a CurlHandle, and a Reply comes out. CurlTransport runs one handle and
blocks; multiplexer.py runs many. Replies to these calls are small, so the timeout for a silence
bounds the whole call, and only the headers Content-Type and Location are read. That timeout
includes the lookup of the name, so for a while after a slow lookup calls get their whole deadline.
"""

import contextlib
import os
import queue
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pycurl
from requests.structures import CaseInsensitiveDict
from urllib3.util import parse_url

from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.http import body, errors
from adapters.http.reply import Reply
from adapters.http.request import HttpRequest
from adapters.http.route import HttpRoute
from adapters.http.tls import Tls

MAX_IDLE_SECONDS = 5

_CA_CACHE_TIMEOUT = 321  # An option of libcurl's that pycurl takes, but has no name for.
_GZIP_MAGIC = b"\x1f\x8b"
_SLOW_LOOKUP_MEMORY = 60.0
_NO_HEADERS: Mapping[str, str] = CaseInsensitiveDict()
_OPTIONS: dict[int, Any] = {
    pycurl.NOSIGNAL: True,
    pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
    pycurl.NOPROXY: "",  # The route has decided, so libcurl must not read the environment.
    pycurl.DNS_CACHE_TIMEOUT: 0,
    # The least. A handle that has once sent a body keeps this buffer, of 64 KiB by default.
    pycurl.UPLOAD_BUFFERSIZE: 16 * 1024,
    pycurl.MAXAGE_CONN: MAX_IDLE_SECONDS,  # Closes those that only a burst of calls needed.
    # A rotated CA must take effect, and a resumed session would not be verified.
    _CA_CACHE_TIMEOUT: 1,
    pycurl.SSL_SESSIONID_CACHE: False,
}
_WORDING = {
    pycurl.E_OPERATION_TIMEDOUT: errors.TIMED_OUT,
    pycurl.E_PARTIAL_FILE: errors.CUT_SHORT,
    pycurl.E_GOT_NOTHING: "Remote end closed connection without response",
    pycurl.E_UNSUPPORTED_PROTOCOL: "the reply is not HTTP",
}
_SYSTEM_ERRORS = (pycurl.E_COULDNT_CONNECT, pycurl.E_SEND_ERROR, pycurl.E_RECV_ERROR)


class CurlHandle:
    """A libcurl handle for one route. It carries one request at a time."""

    def __init__(self, route: HttpRoute) -> None:
        self.route = route
        self.curl = pycurl.Curl()
        for option, value in (_OPTIONS | _route_options(route)).items():
            self.curl.setopt(option, value)
        self.curl.setopt(pycurl.WRITEFUNCTION, self._receive)
        self._prefix = route.target_prefix
        self._request: HttpRequest
        self._settings: tuple[object, ...] = ()
        self._patient_until = 0.0
        self._body = bytearray()
        self._abort: Exception | None = None

    def begin(self, request: HttpRequest) -> None:
        """Raises if the request may not be sent."""
        if request.before_sending:
            request.before_sending()  # A call that is fenced already need not connect.
        self._request, self._abort = request, None
        timeout = min(request.read_timeout, request.deadline)
        connect_timeout = request.connect_timeout
        if self._patient_until and time.monotonic() < self._patient_until:
            timeout = connect_timeout = request.deadline
        is_fenced, has_body = request.before_sending is not None, request.body is not None
        settings = (request.method, request.headers, timeout, connect_timeout, is_fenced, has_body)
        if settings != self._settings:  # Most requests differ from the last only in their path.
            self._configure(request, timeout, connect_timeout)
            self._settings = settings
        self.curl.setopt(pycurl.REQUEST_TARGET, self._prefix + request.target)
        if has_body:
            self.curl.setopt(pycurl.POSTFIELDS, request.body)

    def reply(self) -> Reply:
        """Once libcurl has finished without an error."""
        status, request = self.curl.getinfo(pycurl.RESPONSE_CODE), self._request
        if not self._body and not 300 <= status < 400:
            return Reply(status, b"", _NO_HEADERS, request.call)
        content, self._body = bytes(self._body), bytearray()
        # Not libcurl's decoding: it refuses `Content-Encoding: UTF-8`, which some gateways send.
        is_gzip = content.startswith(_GZIP_MAGIC)
        content = body.unpack(content, request.limits, request.call, is_gzip=is_gzip)
        found = {"Content-Type": pycurl.CONTENT_TYPE, "Location": pycurl.REDIRECT_URL}
        values = {name: self.curl.getinfo_raw(info) for name, info in found.items()}
        headers = {name: value.decode("latin-1") for name, value in values.items() if value}
        return Reply(status, content, CaseInsensitiveDict(headers), request.call)

    def error(self, code: int, message: str) -> Exception:
        """With the same words for the same fault, so that a repeat is not logged as new."""
        self._body = bytearray()
        if self._abort:
            return self._abort
        if code == pycurl.E_OPERATION_TIMEDOUT and "resolv" in message.lower():
            # With its first name server down, each lookup takes 5 s and then succeeds.
            self._patient_until = time.monotonic() + _SLOW_LOOKUP_MEMORY
            return self._request.failure("looking up the host timed out")
        # A CA of the right name and the wrong key gives only a general error of OpenSSL's.
        if code == pycurl.E_PEER_FAILED_VERIFICATION or "signature failure" in message:
            message = errors.untrusted(message)
        elif code in _SYSTEM_ERRORS and (number := self.curl.getinfo(pycurl.OS_ERRNO)):
            through_proxy = self.route.proxy and code == pycurl.E_COULDNT_CONNECT
            message = ("the proxy: " if through_proxy else "") + os.strerror(number)
        return self._request.failure(_WORDING.get(code) or printable(redacted(message)[:200]))

    def _configure(self, request: HttpRequest, timeout: float, connect_timeout: float) -> None:
        lines = [f"{name}: {value}" for name, value in request.headers.items()]
        if not all(line.isprintable() and max(line) <= "\xff" for line in lines):
            raise request.failure(errors.BAD_HEADER)
        lines.append("Expect:")
        if self.route.tls.server_name:
            lines.append(f"Host: {parse_url(self.route.origin).netloc}")
        if request.body is None:
            self.curl.setopt(pycurl.HTTPGET, True)
            lines += [] if request.method == "GET" else ["Content-Length: 0"]
        self.curl.setopt(pycurl.CUSTOMREQUEST, request.method)
        self.curl.setopt(pycurl.HTTPHEADER, [line.encode("latin-1") for line in lines])
        self.curl.setopt(pycurl.TIMEOUT_MS, max(1, round(1000 * timeout)))
        self.curl.setopt(pycurl.CONNECTTIMEOUT_MS, max(1, round(1000 * connect_timeout)))
        # Only where it is needed: each callback waits for a turn at the interpreter lock.
        self.curl.setopt(pycurl.PREREQFUNCTION, request.before_sending and self._check_fence)

    def _check_fence(self, *_addresses: object) -> int:
        """Runs once the connection stands, and again if libcurl finds it closed and repeats."""
        try:
            if self._request.before_sending:
                self._request.before_sending()
        except Exception as error:
            self._abort = error
            return pycurl.PREREQFUNC_ABORT
        return pycurl.PREREQFUNC_OK

    def _receive(self, chunk: bytes) -> int | None:
        """Any other result than None ends the transfer."""
        limit = self._request.limits.max_bytes
        if len(self._body) + len(chunk) > limit:
            self._abort = body.too_long(self._request.call, limit)
            return 0
        self._body += chunk
        return None


class CurlTransport:
    """A Transport with up to `connections` handles, each of which keeps its connection."""

    def __init__(self, route: HttpRoute, connections: int, max_wait: float) -> None:
        self.route = route
        self._max_wait = max_wait
        self._idle: queue.LifoQueue[CurlHandle | None] = queue.LifoQueue()
        self._idle.queue = [None] * connections

    def send(self, request: HttpRequest) -> Reply:
        if request.before_sending:
            request.before_sending()  # A call that is fenced already need not wait.
        try:
            handle = self._idle.get(timeout=self._max_wait) or CurlHandle(self.route)
        except queue.Empty:
            raise request.failure(errors.ALL_BUSY) from None
        try:
            handle.begin(request)
            handle.curl.perform()
            return handle.reply()
        except pycurl.error as error:
            raise handle.error(*error.args) from None
        finally:
            self._idle.put(handle)

    def close(self) -> None:
        with contextlib.suppress(queue.Empty):
            while handle := self._idle.get_nowait():
                handle.curl.close()


def _route_options(route: HttpRoute) -> dict[int, Any]:
    tls, server = route.tls, parse_url(route.origin)
    assert isinstance(tls, Tls), "libcurl takes its certificates from files"
    options: dict[int, Any] = {pycurl.URL: route.origin, pycurl.PROXY: ""}
    # Both are set, or libcurl would add the authorities that it was built with.
    authorities = os.fsencode(tls.ca_file) if tls.ca_file else None
    is_folder = tls.ca_file and Path(tls.ca_file).is_dir()
    ca_file, ca_folder = (None, authorities) if is_folder else (authorities, None)
    if route.is_https:
        options |= {pycurl.CAINFO: ca_file, pycurl.CAPATH: ca_folder}
        if tls.cert_file:
            options[pycurl.SSLCERT] = os.fsencode(tls.cert_file)
            options[pycurl.SSLKEY] = os.fsencode(tls.key_file or tls.cert_file)
        if tls.server_name:
            name = f"[{tls.server_name}]" if ":" in tls.server_name else tls.server_name
            options[pycurl.URL] = server._replace(host=name).url
            options[pycurl.CONNECT_TO] = [f"::{server.host}:"]
    if proxy := route.proxy:
        options[pycurl.PROXY] = proxy.url.url
        options[pycurl.PROXYPORT] = proxy.port
        options |= {pycurl.PROXY_CAINFO: ca_file, pycurl.PROXY_CAPATH: ca_folder}
        if proxy.username or proxy.password:
            options[pycurl.PROXYUSERNAME] = proxy.username.encode()
            options[pycurl.PROXYPASSWORD] = proxy.password.encode()
    return options
