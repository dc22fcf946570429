"""Requests to the API server.

A method, a path and a body come in, pass the write fence, and go to the current ApiSession. Raw
JSON goes back, since the `kubernetes` package's models would triple the cost.
"""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping
from functools import partial
from http import HTTPStatus
from urllib.parse import urlencode

from urllib3.exceptions import SSLError

from adapters.core.errors import Unavailable, without_frames
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.core.write_fence import Access, WriteFence
from adapters.http.body import MIB, Limits
from adapters.http.connections import begin_call
from adapters.http.errors import NETWORK_ERRORS, ReplyTooLarge, explain
from adapters.http.reply import StreamedReply
from adapters.kube.auth.credentials import Credentials
from adapters.kube.resource import Json, json_object

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

TIMEOUT = 10.0
# For a reply, or one event of a watch. etcd stores at most 1.5 MiB for an object, which has no room
# for this many values, and a page of a list is 1 to 10 MB.
LIMITS = Limits(max_bytes=16 * MIB, max_values=1_600_000)

_FAILURE_LIMITS = Limits.of(MIB)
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
    """A client of one API server. Safe on any thread.

    Making one sends nothing, and raises BadSetting.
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
        with self._exchange(
            method, path, query, headers, body, timeout, access, max_seconds=3 * timeout
        ) as reply:
            return self.parse(reply.read().body)

    def stream(
        self, path: str, query: Query, *, accept: str, timeout: float, compressed: bool = False
    ) -> contextlib.AbstractContextManager[StreamedReply]:
        """A GET that can be interrupted. `timeout` bounds each silence, not the whole."""
        headers = {"Accept": accept, "Accept-Encoding": "gzip" if compressed else "identity"}
        return self._exchange("GET", path, query, headers, None, timeout, Access.READ)

    def parse(self, data: bytes) -> Json:
        if (parsed := json_object(data)) is None:
            raise Unavailable(f"{self.server} did not answer in JSON: is it an API server?")
        return parsed

    @contextlib.contextmanager
    def _exchange(
        self,
        method: str,
        path: str,
        query: Query | None,
        headers: dict[str, str],
        body: object,
        timeout: float,
        access: Access | None,
        max_seconds: float = math.inf,
    ) -> Iterator[StreamedReply]:
        url = f"{self.server}{path}?{urlencode(query)}" if query else self.server + path
        require = partial(self._fence.require, access or Access.of(method))
        for is_last_try in (False, True):
            require()
            session = self._credentials.session(timeout)
            # The fence may close while we wait for credentials, or for a connection.
            begin_call(require, time.monotonic() + max_seconds)
            try:
                response = session.send(method, url, headers, body, timeout)
                with StreamedReply(response, LIMITS, f"{method} {self.server}{path}") as reply:
                    if reply.status < HTTPStatus.MULTIPLE_CHOICES:
                        yield reply
                        return
                    failure = _failure_in(reply)
            except NETWORK_ERRORS as error:
                without_frames(error)  # Or its frames would keep the dropped connections open.
                # Idle connections took the same route, and each would cost a timeout of its own.
                session.drop_connections()
                if isinstance(error, SSLError):  # A certificate file may have been rotated.
                    self._credentials.expire(session)
                raise Unavailable(
                    f"a call to the API server at {self.server} failed: {explain(error)}"
                ) from None
            if reply.status != HTTPStatus.UNAUTHORIZED or is_last_try:
                wait = reply.headers.get("Retry-After", "")
                raise ApiError(reply.status, failure, path, float(wait) if wait.isdecimal() else 0)
            self._credentials.discard(session)


def cluster_identity(client: KubeClient) -> str:
    """The UID of kube-system, which lasts as long as the cluster."""
    return str(client.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"])


def _failure_in(reply: StreamedReply) -> Json:
    """The status says enough, if the body is not the API server's own."""
    with contextlib.suppress(ReplyTooLarge):
        return json_object(reply.read(_FAILURE_LIMITS).body) or {}
    return {}
