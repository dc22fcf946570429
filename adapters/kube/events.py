"""Problems, told to an object's owner as Kubernetes Events."""

import hashlib
import logging
import threading
import time
from collections import OrderedDict
from datetime import UTC, datetime
from http import HTTPStatus

import orjson

from adapters.core import backoff
from adapters.core.errors import Fenced, MirrorError, describe
from adapters.core.model import Problem, Severity, Subject
from adapters.core.redaction import redacted
from adapters.core.text import printable
from adapters.core.threads import MonitoredThread
from adapters.kube.client import MERGE_PATCH, ApiError, KubeClient
from adapters.kube.resource import Json, Resource

log = logging.getLogger(__name__)

_EVENTS = Resource("v1", "Event", "events", decode=dict)
_COMPONENT = "svcmirror"
_MEND_SEPARATOR = " Mend: "

_MAX_MESSAGE = 1024
_MAX_NAME_PREFIX = 200
_MAX_WAIT = 30.0


class EventWriter:
    """Best effort: a failure here never reaches the caller. Safe on any thread.

    An Event's name follows from its content, so a restart or another replica finds the one
    that exists, and only moves its time forward.
    """

    capacity = 1000  # Waiting to be written. More are dropped.
    remembered = 10_000
    repeat_after = 1500.0  # The API server forgets an Event after an hour.
    burst = 25
    per_second = 5.0

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._waiting: OrderedDict[str, tuple[Subject, Problem]] = OrderedDict()
        self._written: OrderedDict[str, float] = OrderedDict()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._error: str | None = None
        self._thread = MonitoredThread("events", self._run)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Does not block. What is still waiting is dropped."""
        with self._changed:
            self._stopping.set()
            self._changed.notify()

    def publish(self, subject: Subject, problem: Problem) -> None:
        """Does not block. Repeating a problem that lasts keeps its Event from expiring."""
        if problem.severity is Severity.NOTE:
            return
        name = _name_of(subject, problem)
        with self._changed:
            written = self._written.get(name)
            is_due = written is None or time.monotonic() - written >= self.repeat_after
            if is_due and len(self._waiting) < self.capacity:
                self._waiting[name] = subject, problem
                self._changed.notify()

    def _run(self) -> None:
        failures, paid_until = 0, 0.0
        while (waiting := self._next()) is not None:
            name, (subject, problem) = waiting
            is_settled = self._attempt(name, subject, problem)
            self._note(name, is_settled=is_settled)
            failures = 0 if is_settled else failures + 1
            now = time.monotonic()
            paid_until = max(paid_until, now - self.burst / self.per_second) + 1 / self.per_second
            wait = backoff.delay(failures, _MAX_WAIT) if failures else 0.0
            self._stopping.wait(max(wait, paid_until - now))

    def _next(self) -> tuple[str, tuple[Subject, Problem]] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopping.is_set())
            return None if self._stopping.is_set() else next(iter(self._waiting.items()))

    def _note(self, name: str, *, is_settled: bool) -> None:
        with self._changed:
            if not is_settled:
                self._waiting.move_to_end(name)
                return
            del self._waiting[name]
            self._written[name] = time.monotonic()
            self._written.move_to_end(name)
            if len(self._written) > self.remembered:
                self._written.popitem(last=False)

    def _attempt(self, name: str, subject: Subject, problem: Problem) -> bool:
        """False if it is worth trying again."""
        try:
            self._write(name, subject, problem)
        except Fenced:
            return False
        except Exception as error:
            # A refusal names its namespace, so comparing texts would log one for each Event.
            cause = str(error.status) if isinstance(error, ApiError) else describe(error)
            if cause != self._error:
                self._error = cause
                log.warning("event not written", extra={"error": describe(error)})
            return not _may_pass(error)
        self._error = None
        return True

    def _write(self, name: str, subject: Subject, problem: Problem) -> None:
        namespace = _namespace_of(subject)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "apiVersion": _EVENTS.api_version,
            "kind": _EVENTS.kind,
            "metadata": {"namespace": namespace, "name": name},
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
                "PATCH", path, body={"lastTimestamp": now}, content_type=MERGE_PATCH
            )


def read_events(client: KubeClient, subject: Subject) -> list[Problem]:
    """What any svcmirror has lately said about the object, oldest first. Raises Unavailable."""
    fields = {"kind": subject.kind, "name": subject.name, "uid": subject.uid}
    terms = [f"involvedObject.{field}={_escaped(text)}" for field, text in fields.items() if text]
    query = {"fieldSelector": ",".join([*terms, f"source={_COMPONENT}"])}
    events = client.request("GET", _EVENTS.path(_namespace_of(subject)), query=query)["items"]
    events = sorted(events or (), key=lambda event: event.get("lastTimestamp") or "")
    return [_problem_in(event) for event in events]


def _may_pass(error: Exception) -> bool:
    if not isinstance(error, ApiError):
        return isinstance(error, MirrorError)
    passing = (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS)
    return error.status in passing or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _name_of(subject: Subject, problem: Problem) -> str:
    digest = hashlib.sha256(orjson.dumps([*subject, problem.reason, _message(problem)]))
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
    """A long cause is cut rather than its mend."""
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
