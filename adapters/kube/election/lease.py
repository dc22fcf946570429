"""Leader election on a Lease, by client-go's algorithm.

The Elector's thread reads and writes the Lease. The result leaves in two ways: it opens or closes
the write fence, and it calls `on_change`, which tells the root actor.
"""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from http import HTTPStatus

from adapters.core.error_log import ErrorLog
from adapters.core.errors import MirrorError, describe
from adapters.core.name_memory import HolderMemory
from adapters.core.reachability import PingStatus
from adapters.core.threads import MonitoredThread
from adapters.core.write_fence import Access, WriteFence
from adapters.kube.client import ApiError, KubeClient
from adapters.kube.election.handover import Annotations, Handover
from adapters.kube.resource import Json, Resource

log = logging.getLogger(__name__)

_LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", decode=dict)

# As shares of the duration. At 15 s they are client-go's 10 s, 5 s and 2 s.
_WRITE_WINDOW = 2 / 3
_REQUEST_TIMEOUT = 1 / 3
_RETRY_PERIOD = 2 / 15

_MAX_PACE = 15.0
_RELEASE_TIMEOUT = 2.0
_RELEASE_ATTEMPTS = 3


def pace_of(duration: float) -> float:
    """The base of the retry and ping intervals. It is capped, so a long Lease slows nothing."""
    return min(duration, _MAX_PACE)


class Elector:
    """One replica's side of the election.

    It keeps the write fence open only while no other replica can hold the Lease.

    `on_change` runs on the elector's thread and must not block. It is given True on becoming
    the leader, and False only on seeing a successor: a leader that is merely cut off is fenced
    by the write fence, but must go on renewing its records, since nobody else may be doing so.

    With `routes`, the Lease moves to a replica that reaches more of them: see handover.py. Before
    it does, `drain` is given a number of seconds in which to see the calls in flight end.

    The leader stores `memories` in the Lease with each renewal, and the others read them from it.
    """

    def __init__(
        self,
        client: KubeClient,
        fence: WriteFence,
        *,
        namespace: str,
        name: str,
        identity: str,
        duration: float,
        on_change: Callable[[bool], None],
        routes: Mapping[str, PingStatus] | None = None,
        drain: Callable[[float], None] = lambda _: None,
        memories: Sequence[HolderMemory] = (),
    ) -> None:
        self.holder: str | None = None  # As last seen.
        self._client = client
        self._fence = fence
        self._namespace = namespace
        self._name = name
        self.lease_name = f"{namespace}/{name}"
        self.identity = identity
        self.error_log = ErrorLog(log, "lease unreachable", "lease reachable", **self._fields())
        self._duration = duration
        self._pace = pace_of(duration)
        self._on_change = on_change
        self._handover = Handover(identity, routes or {}, self._pace)
        self._drain = drain
        self._memories = memories
        self._failing_since = time.monotonic()  # Infinite between a good round and the next.
        self._may_be_leaderless = False
        self._leading = False
        self._may_hold_lease = False  # A write that timed out may have been applied.
        self._lease: Json | None = None
        self._expires_at = -math.inf  # By our own clock: the Lease's timestamps are never trusted.
        self._stopping = threading.Event()
        self._fence_lock = threading.Lock()
        self._thread = MonitoredThread("elector", self._run)
        fence.close()

    def start(self) -> None:
        self._thread.start()

    def stop(self, release: bool) -> None:
        """Closes the write fence. Release only once every write that it let through has ended."""
        with self._fence_lock:
            self._stopping.set()
            self._fence.close()
        if release and self._thread.ident is not None:
            self._thread.join(_RELEASE_TIMEOUT)  # A renewal in flight would retake the Lease.
            if self._may_hold_lease:
                self._release()

    def may_be_leaderless(self) -> bool:
        """True from when the election has failed for a while, until a leader is seen at work."""
        if self._leading:
            return False
        if time.monotonic() - self._failing_since >= self._pace:
            self._may_be_leaderless = True
        return self._may_be_leaderless

    def neglected_routes(self) -> set[str]:
        """The servers that this replica reaches, and the leader says that it does not."""
        return set() if self._leading else self._handover.neglected(time.monotonic())

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._failing_since = min(self._failing_since, time.monotonic())
            try:
                self._run_round()
            except MirrorError as error:
                self.error_log.failed(describe(error))
            else:
                self._failing_since = math.inf
                self.error_log.succeeded()
            self._stopping.wait(self._retry_period())

    def _retry_period(self) -> float:
        period = self._pace * _RETRY_PERIOD * random.uniform(0.8, 1.0)
        remaining = self._expires_at - time.monotonic()
        return remaining if 0 < remaining < period else period

    def _run_round(self) -> None:
        if self.holder == self.identity and self._acquire_or_renew():
            # The renewal went through, so the standby has not taken its request back.
            if successor := self._handover.successor(time.monotonic()):
                self._yield_to(successor)
            return
        self._read()
        if self.holder == self.identity or time.monotonic() >= self._expires_at:
            if not self._acquire_or_renew():
                self._read()
        elif self._lease and (annotations := self._handover.as_standby(time.monotonic())):
            self._write({}, annotations)  # The spec stays, so nobody takes it for a renewal.

    def _read(self, timeout: float | None = None) -> None:
        try:
            self._observe(self._send("GET", None, timeout))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            if self._lease and self.holder:
                # Its holder may have renewed it since we last looked, and still be writing.
                self._expires_at = time.monotonic() + self._duration_of(self._lease)
            self._lease = None

    def _acquire_or_renew(self) -> bool:
        """Take or renew the Lease as last read. False if it has changed since."""
        if self._stopping.is_set():
            return True
        claim = self._claim(self.identity, self._duration)
        # Other replicas count from when they see the write, which cannot be before it was sent.
        sent, self._may_hold_lease = time.monotonic(), True
        if not self._write(claim, {**self._handover.as_leader(sent), **self._memory_annotations()}):
            return False
        with self._fence_lock:
            if self._stopping.is_set():
                return True
            self._fence.open_until(sent + self._duration * _WRITE_WINDOW)
        if not self._leading:
            self._leading = True
            log.info("lease acquired", extra=self._fields())
            self._on_change(True)
        self._may_be_leaderless = False
        return True

    def _memory_annotations(self) -> Annotations:
        return dict(memory.annotation() for memory in self._memories)

    def _claim(self, holder: str, duration: float) -> Json:
        spec = self._lease["spec"] if self._lease else {}
        now = _timestamp()
        claim: Json = {
            "holderIdentity": holder,
            "leaseDurationSeconds": math.ceil(duration),
            "renewTime": now,
        }
        if spec.get("holderIdentity") != holder:
            transitions = spec.get("leaseTransitions", 0) + 1 if self._lease else 0
            claim |= {"acquireTime": now, "leaseTransitions": transitions}
        return claim

    def _yield_to(self, successor: str) -> None:
        """Writes the successor in, so that no replica which reaches less can slip in between.

        If the write fails, the next round renews the Lease and opens the write fence again.
        """
        unreachable = ", ".join(sorted(self._handover.unreachable(time.monotonic())))
        log.warning("handing over", extra=self._fields(holder=successor, unreachable=unreachable))
        self._fence.close()
        self._drain(self._pace * _WRITE_WINDOW)  # Twice the margin that an expiry gives a write.
        # Briefly, since the successor may have died since it asked.
        self._write(self._claim(successor, self._pace * _REQUEST_TIMEOUT), {})

    def _release(self) -> None:
        released = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _timestamp()}
        failure = "it kept changing"
        for _ in range(_RELEASE_ATTEMPTS):
            try:
                self._read(_RELEASE_TIMEOUT)
                if self._lease is None or self.holder != self.identity:
                    return
                if self._write(released, self._memory_annotations(), _RELEASE_TIMEOUT):
                    log.info("lease released", extra=self._fields())
                    return
            except MirrorError as error:  # Giving up costs a whole duration with no leader.
                failure = describe(error)
        log.warning("lease not released", extra=self._fields(error=failure))

    def _write(self, spec: Json, annotations: Annotations, timeout: float | None = None) -> bool:
        """The write carries the version that was read, so only one replica's succeeds."""
        lease = self._lease or {
            "apiVersion": _LEASES.api_version,
            "kind": _LEASES.kind,
            "metadata": {"namespace": self._namespace, "name": self._name},
            "spec": {},
        }
        method = "PUT" if self._lease else "POST"
        merged = {**lease["metadata"].get("annotations", {}), **annotations}
        kept = {key: value for key, value in merged.items() if value is not None}
        body = lease | {
            "metadata": lease["metadata"] | {"annotations": kept},
            "spec": lease["spec"] | spec,
        }
        try:
            self._observe(self._send(method, body, timeout))
        except ApiError as error:
            was_deleted = error.status == HTTPStatus.NOT_FOUND and method == "PUT"
            if error.status == HTTPStatus.CONFLICT or was_deleted:
                return False
            raise
        return True

    def _send(self, method: str, body: Json | None, timeout: float | None) -> Json:
        return self._client.request(
            method,
            _LEASES.path(self._namespace, None if method == "POST" else self._name),
            body=body,
            timeout=timeout or self._duration * _REQUEST_TIMEOUT,
            access=Access.READ if body is None else Access.RENEW,
        )

    def _observe(self, lease: Json) -> None:
        spec = lease.setdefault("spec", {})
        holder = spec.get("holderIdentity") or None
        if holder is None:
            self._expires_at = -math.inf
        elif self._lease is None or spec != self._lease["spec"]:
            self._expires_at = time.monotonic() + self._duration_of(lease)
            # A change across an outage may be old. One between two good reads is a sign of life.
            if self._lease and self.error_log.error is None and holder != self.identity:
                self._may_be_leaderless = False
        self._handover.observe(lease, time.monotonic())
        if not (self._leading and holder == self.identity):
            _recall(lease, self._memories)
        previous, self.holder, self._lease = self.holder, holder, lease
        if holder == self.identity:
            return
        if holder is None:
            self._fence.close()
            return
        self._fence.cede()
        if holder == previous or self._stopping.is_set():
            return
        if self._leading:
            self._leading = False
            log.warning("lease lost", extra=self._fields(holder=holder))
            self._on_change(False)
        else:
            log.info("standing by", extra=self._fields(holder=holder))

    def _duration_of(self, lease: Json) -> float:
        return float(lease["spec"].get("leaseDurationSeconds", self._duration))

    def _fields(self, **more: str) -> dict[str, str]:
        return {"lease": self.lease_name, "identity": self.identity, **more}


def recall_from(
    client: KubeClient, namespace: str, name: str, memories: Sequence[HolderMemory]
) -> None:
    """For a command that takes no part in the election. Raises Unavailable."""
    try:
        _recall(client.request("GET", _LEASES.path(namespace, name)), memories)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def _recall(lease: Json, memories: Sequence[HolderMemory]) -> None:
    for memory in memories:
        memory.recall(lease["metadata"].get("annotations") or {})


def _timestamp() -> str:
    """The server refuses a time without six fractional digits."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
