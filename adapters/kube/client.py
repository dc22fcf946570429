"""Requests to the API server, in raw JSON. The client's models would triple their cost."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import partial
from http import HTTPStatus
from urllib.parse import urlencode

import orjson
import urllib3

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.core.write_fence import Access, WriteFence
from adapters.kube.auth.credentials import Credentials
from adapters.kube.reply import Reply, ReplyTooLarge, object_in
from adapters.kube.resource import Json
from adapters.kube.transport import symptom

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

TIMEOUT = 10.0

_MAX_FAILURE_BYTES = 1024 * 1024
_MAX_MESSAGE = 600
_COLLECTION = re.compile(
    r"/apis/(?P<group>[^/]+)/(?P<version>[^/]+)(?:/namespaces/[^/]+)?/(?P<plural>[^/]+)"
)

Query = Mapping[str, str | int]


class ApiError(Unavailable):
    """The API server answered, with a failure. `failure` is its Status object, if it sent one."""

    def __init__(self, status: int, failure: Json, path: str, retry_after: float = 0.0) -> None:
        self.status = status
        self.retry_after = retry_after
        self.message = printable(redacted(str(failure.get("message") or "")))[:_MAX_MESSAGE]
        details = failure.get("details")
        named = isinstance(details, dict) and details.get("name")
        self.kind_is_missing = status == HTTPStatus.NOT_FOUND and not named
        super().__init__(self._explanation(path))

    def _explanation(self, path: str) -> str:
        if self.kind_is_missing and (kind := _COLLECTION.match(path)):
            return (
                f"the cluster does not serve {kind['plural']}.{kind['group']} at "
                f"{kind['version']}: install that CustomResourceDefinition"
            )
        if self.status == HTTPStatus.UNAUTHORIZED:
            return "the API server refused our credentials (401): renew the token or certificate"
        if self.status == HTTPStatus.FORBIDDEN and " cannot " in self.message:
            # The server's own words name the user, the verb and the resource.
            role = "ClusterRole" if "at the cluster scope" in self.message else "Role"
            return f"{self.message}; grant that right in a {role}"
        return f"the API server answered {self.status}: {self.message or path}"


class KubeClient:
    """Making one sends nothing, and raises BadSetting. Safe on any thread.

    A request makes one attempt, and a second only with new credentials after a 401.
    It raises Fenced, ApiError, or Unavailable when there was no usable answer.
    """

    def __init__(
        self,
        fence: WriteFence,
        *,
        kubeconfig: str | None = None,
        context: str | None = None,
        server: str | None = None,
    ) -> None:
        self._fence = fence
        self._credentials = Credentials(kubeconfig, context, server)
        self.server = self._credentials.host
        self.namespace = self._credentials.namespace

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = TIMEOUT,
        access: Access | None = None,
    ) -> Json:
        """`access` is what the write fence is asked for. By default it follows from the method."""
        headers = {"Accept": accept, "Accept-Encoding": "gzip"}
        if body is not None:
            headers["Content-Type"] = content_type
        data = None if body is None else orjson.dumps(body)
        with self._exchange(method, path, query, headers, data, timeout, access) as reply:
            return self.parse(reply.read())

    def stream(
        self, path: str, query: Query, *, accept: str, timeout: float, compressed: bool = False
    ) -> contextlib.AbstractContextManager[Reply]:
        """A GET that can be interrupted. `timeout` bounds each silence, not the whole."""
        headers = {"Accept": accept, "Accept-Encoding": "gzip" if compressed else "identity"}
        return self._exchange("GET", path, query, headers, None, timeout, Access.READ)

    def parse(self, data: bytes) -> Json:
        if (parsed := object_in(data)) is None:
            raise Unavailable(f"{self.server} did not answer in JSON: is it an API server?")
        return parsed

    @contextlib.contextmanager
    def _exchange(
        self,
        method: str,
        path: str,
        query: Query | None,
        headers: dict[str, str],
        data: bytes | None,
        timeout: float,
        access: Access | None,
    ) -> Iterator[Reply]:
        url = f"{self.server}{path}?{urlencode(query)}" if query else self.server + path
        require = partial(self._fence.require, access or Access.of(method))
        for is_last_try in (False, True):
            require()
            transport = self._credentials.transport(timeout)
            try:
                # The gate may close while we wait for credentials, or for a connection.
                response = transport.send(method, url, headers, data, timeout, require)
                with Reply(response) as reply:
                    if response.status < HTTPStatus.MULTIPLE_CHOICES:
                        yield reply
                        return
                    failure = _failure_in(reply)
            except (urllib3.exceptions.HTTPError, OSError) as error:
                # Idle connections took the same route, and each would cost a timeout of its own.
                transport.drop_connections()
                if isinstance(error, urllib3.exceptions.SSLError):  # A file may have been rotated.
                    self._credentials.expire(transport)
                raise Unavailable(f"the API server at {self.server} {symptom(error)}") from None
            if response.status != HTTPStatus.UNAUTHORIZED or is_last_try:
                wait = response.headers.get("Retry-After", "")
                raise ApiError(
                    response.status, failure, path, float(wait) if wait.isdecimal() else 0.0
                )
            self._credentials.discard(transport)


def cluster_identity(client: KubeClient) -> str:
    """The UID of kube-system, which lasts as long as the cluster."""
    return str(client.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])


def _failure_in(reply: Reply) -> Json:
    """The status says enough, if the body is not the API server's own."""
    with contextlib.suppress(ReplyTooLarge):
        return object_in(reply.read(_MAX_FAILURE_BYTES)) or {}
    return {}
