"""Serves /healthz, /readyz and /metrics."""

import logging
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import prometheus_client

from actors.telemetry.http_server import HttpServer, Limits, Request, Response
from actors.telemetry.listen_address import ListenAddress

log = logging.getLogger(__name__)

MAX_CLIENTS = 256
_CLIENT_TIMEOUT = 10.0
_METRICS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Pages(NamedTuple):
    """What the probe server shows. Each `why_not` returns None when all is well."""

    why_not_live: Callable[[], str | None]
    why_not_ready: Callable[[], str | None]
    metrics: prometheus_client.CollectorRegistry


class ProbeServer:
    """The server behind one `--listen`. Slow clients cannot keep a probe out."""

    def __init__(self, address: ListenAddress, pages: Pages) -> None:
        limits = Limits(MAX_CLIENTS, _CLIENT_TIMEOUT)
        self._server = HttpServer(address, "--listen", partial(_response, pages), limits)

    def start(self) -> None:
        self._server.start("probes")
        log.info("listening", extra={"port": self._server.port})


def _response(pages: Pages, request: Request) -> Response:
    # The paths with an underscore are transflect's.
    match request.path:
        case "/healthz" | "/_liveness":
            return _probe_answer(pages.why_not_live())
        case "/readyz" | "/_readiness":
            return _probe_answer(pages.why_not_ready())
        case "/metrics":
            text = prometheus_client.generate_latest(pages.metrics).decode()
            return Response.text(HTTPStatus.OK, text, _METRICS_TEXT)
        case _:
            return Response.text(HTTPStatus.NOT_FOUND, "try /healthz, /readyz or /metrics\n")


def _probe_answer(why_not: str | None) -> Response:
    if why_not is None:
        return Response.text(HTTPStatus.OK, "OK")
    return Response.text(HTTPStatus.SERVICE_UNAVAILABLE, f"{why_not}\n")
