"""Reports problems to an object's owner as Kubernetes Events.

Mirror actors call `EventWriter.publish`, and a RetryQueue sends each Event to the API server.
`svcmirror explain` reads them back with `read_events`.
"""

import hashlib
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Container
from datetime import UTC, datetime
from http import HTTPStatus

import orjson

from adapters.core.error_log import ErrorLog
from adapters.core.errors import Fenced, MirrorError, describe
from adapters.core.model import Problem, Severity, Subject
from adapters.core.redaction import redacted
from adapters.core.retry_queue import RateLimit, RetryQueue
from adapters.core.text import printable
from adapters.kube.client import MERGE_PATCH, ApiError, KubeClient
from adapters.kube.resource import Json, Resource

log = logging.getLogger(__name__)

_EVENTS = Resource("v1", "Event", "events", decode=dict)
_COMPONENT = "svcmirror"
_REFUSED = "svcmirror/refused-record"
_MEND_SEPARATOR = " Mend: "

_MAX_MESSAGE = 1024
_MAX_NAME_PREFIX = 200
_MAX_RETRY_DELAY = 30.0
_RATE_LIMIT = RateLimit(per_second=5, burst=25)


class EventWriter:
    """Writes Events in the background. A failure never reaches the caller. Safe on any thread.

    An Event's name follows from its content, so a restart or another replica finds the one
    that exists, and only moves its time forward.
    """

    capacity = 1000  # Waiting to be written. More are dropped.
    remembered = 10_000  # Written Events whose time is kept, to skip repeats.
    repeat_after = 1500.0  # The API server forgets an Event after an hour.

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._waiting: dict[str, tuple[Subject, Problem]] = {}  # By the Event's name.
        self._written: OrderedDict[str, tuple[float, Subject]] = OrderedDict()
        self._lock = threading.Lock()
        self._error_log = ErrorLog(log, "event not written")
        self._queue = RetryQueue(
            "events",
            self._handle,
            max_delay=_MAX_RETRY_DELAY,
            rate_limit=_RATE_LIMIT,
            shared_backoff=True,
        )

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        """Does not block. What is still waiting is dropped."""
        self._queue.stop()

    def publish(self, subject: Subject, problem: Problem) -> None:
        """Does not block. Repeating a problem that lasts keeps its Event from expiring."""
        if problem.severity is Severity.NOTE:
            return
        name = _name_of(subject, problem)
        with self._lock:
            written_at, about = self._written.get(name, (0.0, None))
            is_due = about != subject or time.monotonic() - written_at >= self.repeat_after
            if is_due and name not in self._waiting and len(self._waiting) < self.capacity:
                self._waiting[name] = subject, problem
                self._queue.add(name)

    def _handle(self, name: str) -> bool:
        if not self._attempt(name, *self._waiting[name]):
            return False
        with self._lock:
            self._written[name] = time.monotonic(), self._waiting.pop(name)[0]
            self._written.move_to_end(name)
            if len(self._written) > self.remembered:
                self._written.popitem(last=False)
        return True

    def _attempt(self, name: str, subject: Subject, problem: Problem) -> bool:
        """False if it is worth trying again."""
        try:
            self._write(name, subject, problem)
        except Fenced:
            return False
        except Exception as error:
            # A refusal names its namespace, so comparing texts would log one for each Event.
            status = str(error.status) if isinstance(error, ApiError) else None
            self._error_log.failed(describe(error), kind=status)
            return not _is_transient(error)
        self._error_log.succeeded()
        return True

    def _write(self, name: str, subject: Subject, problem: Problem) -> None:
        namespace = _namespace_of(subject)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        refused = {"annotations": {_REFUSED: subject.refused}} if subject.refused else {}
        event = {
            "apiVersion": _EVENTS.api_version,
            "kind": _EVENTS.kind,
            "metadata": {"namespace": namespace, "name": name, **refused},
            "involvedObject": _reference(subject),
            "type": problem.severity.value.title(),
            "reason": problem.reason,
            "message": _message(problem),
            "source": {"component": _COMPONENT},
            "reportingComponent": _COMPONENT,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._client.request("POST", _EVENTS.path(namespace), body=event)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            path = _EVENTS.path(namespace, name)
            self._client.request(
                "PATCH",
                path,
                body={"lastTimestamp": now, "metadata": refused},
                content_type=MERGE_PATCH,
            )


def read_events(
    client: KubeClient, subject: Subject, refused: Container[str] | None = None
) -> list[Problem]:
    """What any svcmirror has lately said about the object, oldest first. Raises Unavailable.

    With `refused`, only the refusals of records with these fingerprints.
    """
    fields = {"kind": subject.kind, "name": subject.name, "uid": subject.uid}
    terms = [f"involvedObject.{field}={_escaped(text)}" for field, text in fields.items() if text]
    query = {"fieldSelector": ",".join([*terms, f"source={_COMPONENT}"])}
    events = client.request("GET", _EVENTS.path(_namespace_of(subject)), query=query)["items"]
    events = sorted(events or (), key=lambda event: event.get("lastTimestamp") or "")
    return [
        _problem_in(event)
        for event in events
        if refused is None or (event["metadata"].get("annotations") or {}).get(_REFUSED) in refused
    ]


def _is_transient(error: Exception) -> bool:
    if not isinstance(error, ApiError):
        return isinstance(error, MirrorError)
    passing = (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return error.status in passing or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _name_of(subject: Subject, problem: Problem) -> str:
    digest = hashlib.sha256(
        orjson.dumps([*_reference(subject).values(), problem.reason, _message(problem)])
    )
    return f"{subject.name[:_MAX_NAME_PREFIX].rstrip('.-')}.{digest.hexdigest()[:16]}"


def _namespace_of(subject: Subject) -> str:
    return subject.namespace or "default"  # Where Kubernetes keeps those of cluster-wide objects.


def _reference(subject: Subject) -> Json:
    return {
        "apiVersion": subject.api_version,
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
        "uid": subject.uid,
    }


def _message(problem: Problem) -> str:
    """A long cause is cut rather than the advice after it."""
    mend = _safe(_MEND_SEPARATOR + problem.mend)[: _MAX_MESSAGE // 2] if problem.mend else ""
    cause = _safe(problem.cause)[: _MAX_MESSAGE - len(mend) - 1]
    return f"{cause}.{mend}" if mend else cause


def _problem_in(event: Json) -> Problem:
    cause, _, mend = event.get("message", "").partition(f".{_MEND_SEPARATOR}")
    severity = Severity.WARNING if event.get("type") == "Warning" else Severity.NORMAL
    return Problem(event.get("reason", ""), cause, mend, severity)


def _safe(text: str) -> str:
    return printable(redacted(text))


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
