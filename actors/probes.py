"""Serves /healthz, /readyz and /metrics."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

import prometheus_client

from actors.settings import ListenAddress
from adapters.errors import BadSetting

log = logging.getLogger(__name__)

_PLAIN_TEXT = "text/plain; charset=utf-8"
_METRICS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Pages(NamedTuple):
    why_not_live: Callable[[], str | None]
    why_not_ready: Callable[[], str | None]
    metrics: prometheus_client.CollectorRegistry


class ProbeServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: ListenAddress, pages: Pages) -> None:
        self.pages = pages
        host = address.host or ("::" if socket.has_dualstack_ipv6() else "")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, address.port), _Handler)
        except OSError as error:
            raise BadSetting(
                f"--listen {address.host}:{address.port} cannot be used: "
                f"{error.strerror or error}; choose another address or port"
            ) from None

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[3600], name="probes", daemon=True).start()
        log.info("listening", extra={"port": self.socket.getsockname()[1]})

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a probe's request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: ProbeServer
    timeout = 10

    def do_GET(self) -> None:
        pages = self.server.pages
        # The paths with an underscore are transflect's.
        match self.path.partition("?")[0]:
            case "/healthz" | "/_liveness":
                self._answer_probe(pages.why_not_live())
            case "/readyz" | "/_readiness":
                self._answer_probe(pages.why_not_ready())
            case "/metrics":
                body = prometheus_client.generate_latest(pages.metrics)
                self._answer(HTTPStatus.OK, body, _METRICS_TEXT)
            case _:
                self._answer(HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n")

    def log_message(self, format: str, *args: Any) -> None:
        return

    def _answer_probe(self, why_not: str | None) -> None:
        if why_not is None:
            self._answer(HTTPStatus.OK, b"OK")
        else:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{why_not}\n".encode())

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = _PLAIN_TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
