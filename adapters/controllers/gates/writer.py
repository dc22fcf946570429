"""Sets conditions on Pods, in the background and with retries."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

from adapters.controllers.gates.pods import GATE
from adapters.controllers.gates.rules import Condition
from adapters.core.error_log import ErrorLog
from adapters.core.errors import Fenced, MirrorError, describe
from adapters.core.model import Problem, Subject
from adapters.core.retry_queue import RateLimit, RetryQueue
from adapters.kube.client import STRATEGIC_MERGE_PATCH, ApiError, KubeClient
from adapters.kube.objects import PODS

log = logging.getLogger(__name__)

Publish = Callable[[Subject, Problem], None]

_MAX_RETRY_DELAY = 10.0
_RATE_LIMIT = RateLimit(per_second=50, burst=100)


class ConditionWriter:
    """Patches each Pod's status with the condition that was last asked for."""

    def __init__(self, kube: KubeClient, publish: Publish) -> None:
        self._kube = kube
        self._publish = publish
        self._wanted: dict[Subject, Condition] = {}
        self._error_log = ErrorLog(log, "readiness gate not written", "readiness gate written")
        self._queue = RetryQueue(
            "gate-writer",
            self._handle,
            max_delay=_MAX_RETRY_DELAY,
            workers=4,
            rate_limit=_RATE_LIMIT,
        )

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def want(self, pod: Subject, condition: Condition | None) -> None:
        """Does not block, and a repeat sends nothing. None gives up what is not yet written."""
        if condition is None:
            if self._wanted.pop(pod, None):
                self._queue.forget(pod)
        elif condition != self._wanted.get(pod):
            self._wanted[pod] = condition
            self._queue.add(pod)

    def _handle(self, pod: Subject) -> bool:
        if (condition := self._wanted.get(pod)) is None:
            return True
        try:
            self._patch(pod, condition)
        except Fenced:
            return False
        except MirrorError as error:
            status = error.status if isinstance(error, ApiError) else None
            if status == HTTPStatus.NOT_FOUND:
                return True
            self._error_log.failed(describe(error), kind=str(status))
            if status == HTTPStatus.FORBIDDEN:
                self._publish(pod, _forbidden(error))
            return False
        self._error_log.succeeded()
        if condition.type == GATE:
            level = logging.WARNING if condition.warning else logging.INFO
            fields = {"reason": condition.reason, "cause": condition.message}
            log.log(level, "readiness gate opened", extra={"pod": _name_of(pod), **fields})
        if condition.warning:
            self._publish(pod, condition.warning)
        return True

    def _patch(self, pod: Subject, condition: Condition) -> None:
        entry = {
            "type": condition.type,
            "status": "True",
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        # The UID keeps the patch off a new Pod of the same name, as in a StatefulSet. A plain merge
        # patch would replace the kubelet's conditions.
        self._kube.request(
            "PATCH",
            f"{PODS.path(pod.namespace, pod.name)}/status",
            body={"metadata": {"uid": pod.uid}, "status": {"conditions": [entry]}},
            content_type=STRATEGIC_MERGE_PATCH,
        )


def _name_of(pod: Subject) -> str:
    return f"{pod.namespace}/{pod.name}"


def _forbidden(error: MirrorError) -> Problem:
    return Problem(
        "ReadinessGateForbidden",
        f"its gate {GATE} cannot be opened, so it stays unready: {error}",
        "let svcmirror patch pods/status",
    )
