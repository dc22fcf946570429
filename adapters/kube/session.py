"""Sends requests to the API server through the `kubernetes` package's ApiClient.

An HttpRoute and the headers that say who we are come in from `credentials`. Responses go out to
`client`. Only this module relies on what the package does not document: the `pool_manager` of its
REST client, and how it treats bodies and TLS errors. setup.cfg bounds its version.
"""

from collections.abc import Mapping, Sequence
from typing import cast

import orjson
from kubernetes.client import ApiClient, ApiException, Configuration
from urllib3 import BaseHTTPResponse, HTTPHeaderDict

from adapters.http.connections import pool_manager
from adapters.http.route import HttpRoute

_CONNECT_TIMEOUT = 5.0
_KEPT_CONNECTIONS = 16


class ApiSession:
    """An ApiClient with one set of credentials. Making one sends nothing. Safe on any thread."""

    def __init__(self, route: HttpRoute, headers: Sequence[tuple[str, str]]) -> None:
        self._headers = HTTPHeaderDict({"User-Agent": "svcmirror"})
        self._headers.extend(headers)
        configuration = Configuration(host=route.origin)
        configuration.proxy = None  # The route has chosen one, by kubectl's rules.
        self._api = ApiClient(configuration)
        # A Configuration can hold neither a TLS context nor a check right before sending.
        self._pools = self._api.rest_client.pool_manager = pool_manager(route, _KEPT_CONNECTIONS)

    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: object, timeout: float
    ) -> BaseHTTPResponse:
        """Makes one attempt, after `begin_call`. No answer raises one of NETWORK_ERRORS."""
        merged = self._headers.copy()
        for name, value in headers.items():
            merged.setdefault(name, value)
        if merged.get("Content-Type", "").endswith("+yaml"):
            # ApiClient would write an emoji as two \u escapes, which YAML does not allow.
            body = orjson.dumps(body)
        timeouts = min(timeout, _CONNECT_TIMEOUT), timeout
        try:
            answer = self._api.call_api(method, url, merged, body, _request_timeout=timeouts)
        except ApiException as error:  # It stands for a TLS error, of which it keeps only the text.
            raise (error.__context__ or error) from None
        return cast(BaseHTTPResponse, answer.response)

    def drop_connections(self) -> None:
        self._pools.clear()
