"""Serves the page at /, and its JSON at /status and /tree."""

import contextlib
import functools
import ipaddress
import logging
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib import resources
from urllib.parse import parse_qsl

from actors.page import render
from actors.page.budget import SHARE, CpuBudget
from actors.page.selection import MAX_SEARCH_LENGTH, BadQuery, Query
from actors.page.snapshot import Snapshot
from actors.status.pacing import Pacer, paced
from actors.telemetry.http_server import HttpServer, Limits, Request, Response
from actors.telemetry.listen_address import ListenAddress
from adapters.core.error_log import ErrorLog
from adapters.core.errors import describe

log = logging.getLogger(__name__)

LIMITS = Limits(clients=32, timeout=30.0)
_MIN_SNAPSHOT_AGE = 1.0

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([-\w.]+))(?::[0-9]*)?")
_HTML, _JSON = "text/html; charset=utf-8", "application/json"
_ASSETS = {
    "/page.css": "text/css; charset=utf-8",
    "/page.js": "text/javascript; charset=utf-8",
    "/icon.svg": "image/svg+xml",
}
_HEADERS = (
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy: same-origin",
    "X-Content-Type-Options: nosniff",
    "Referrer-Policy: no-referrer",
    "Cache-Control: no-store",
)


class _Cached:
    """One snapshot, and the large answers that have been made from it."""

    def __init__(self, take_snapshot: Callable[[], Snapshot]) -> None:
        began = time.thread_time()
        self.snapshot = take_snapshot()
        # Snapshots may use half of the budget, so a large one is kept for longer.
        lifetime = (time.thread_time() - began) / (SHARE / 2)
        self.expires_at = time.monotonic() + max(_MIN_SNAPSHOT_AGE, lifetime)

    @functools.cached_property
    def status(self) -> bytes:
        return render.status_json(self.snapshot, self.snapshot.report)

    @functools.cached_property
    def tree(self) -> bytes:
        return render.tree_json(self.snapshot)

    def parts(self) -> list[object]:
        """The many small things that most of its memory hangs from."""
        mirrors = self.snapshot.root.children if self.snapshot.root else ()
        return [*self.snapshot.report.names, *(each for m in mirrors for each in m.children)]


class PageServer:
    """The server behind `--admin-listen`. It does no work while nobody asks.

    `take_snapshot` is called on the server's thread.
    """

    def __init__(self, address: ListenAddress, take_snapshot: Callable[[], Snapshot]) -> None:
        self._host = address.host
        self._take_snapshot = take_snapshot
        self._cached: _Cached | None = None
        self._budget, self._pacer = CpuBudget(), Pacer()
        self._error_log = ErrorLog(log, "status page failed")
        self._server = HttpServer(address, "--admin-listen", self._respond, LIMITS, self._expire)

    def start(self) -> None:
        self._server.start("status page")
        log.info("serving the status page", extra={"port": self._server.port})

    def _respond(self, request: Request) -> Response:
        try:
            with self._budget.spending(), self._pacer.pacing():
                response = self._route(request)
        except BadQuery as error:
            response = Response.text(HTTPStatus.BAD_REQUEST, f"{error}\n")
        except Exception as error:
            self._error_log.failed(describe(error), exc_info=error)
            text = "svcmirror failed to make this page, and has logged why: report it as a bug\n"
            response = Response.text(HTTPStatus.INTERNAL_SERVER_ERROR, text)
        return response._replace(headers=_HEADERS)

    def _route(self, request: Request) -> Response:
        if not is_own_host(request, self._host):
            text = "this Host is refused: use localhost, or the address of --admin-listen\n"
            return Response.text(HTTPStatus.FORBIDDEN, text)
        match request.path:
            case "/":
                query = Query.parse(**_parameters(request, *Query._fields))
                return Response(HTTPStatus.OK, render.page_html(self._now().snapshot, query), _HTML)
            case "/status":
                return Response(HTTPStatus.OK, self._status(**_parameters(request, "name")), _JSON)
            case "/tree":
                _parameters(request)
                return Response(HTTPStatus.OK, self._now().tree, _JSON)
            case path if path in _ASSETS:
                asset = resources.files("actors.page").joinpath(f"static{path}")
                return Response(HTTPStatus.OK, asset.read_bytes(), _ASSETS[path])
            case _:
                return Response.text(HTTPStatus.NOT_FOUND, "try /, /status or /tree\n")

    def _status(self, name: str = "") -> bytes:
        if len(name) > MAX_SEARCH_LENGTH:
            raise BadQuery(f"name is longer than {MAX_SEARCH_LENGTH} characters")
        if not name:
            return self._now().status
        snapshot = self._now().snapshot
        return render.status_json(snapshot, snapshot.report.about(name))

    def _now(self) -> _Cached:
        self._expire()  # First, so that two are never held at once.
        self._cached = self._cached or _Cached(self._take_snapshot)
        return self._cached

    def _expire(self) -> float | None:
        """Frees the snapshot if it is too old. Otherwise, returns the seconds that it has left."""
        if self._cached is None:
            return None
        if (left := self._cached.expires_at - time.monotonic()) > 0:
            return left
        parts, self._cached = self._cached.parts(), None
        with self._pacer.pacing():  # Freed at once, they would hold the interpreter lock.
            for _ in paced(range(len(parts))):
                parts.pop()
        return None


def is_own_host(request: Request, listen_host: str) -> bool:
    """Any web site can point its own name at 127.0.0.1, and then read us through a browser.

    The port is not compared, since `kubectl port-forward` may change it.
    """
    if not (match := _HOST.fullmatch(request.host.lower())):
        return False
    host = (match[1] or match[2]).removesuffix(".")
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        local = ipaddress.ip_address(request.local_address.removeprefix("::ffff:"))
        if address.is_loopback or address == local:
            return True
    return bool(host) and host in ("localhost", listen_host.lower())


def _parameters(request: Request, *known: str) -> dict[str, str]:
    given = dict(parse_qsl(request.query))
    if given.keys() - known:
        raise BadQuery(f"{request.path} takes only: {', '.join(known) or 'its path'}")
    return given
