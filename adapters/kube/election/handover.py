"""Moves the Lease to a replica that reaches more than its holder does. Does no I/O.

A route is a server that the replicas ping (core/reachability.py). lease.py passes in each Lease
that it reads, and writes the annotations that come back.

The replicas talk through two annotations on the Lease:

1. The leader names the routes that are down for it, in `svcmirror/unreachable`.
2. A standby that steadily reaches all that the leader does, and more, asks for the Lease in
   `svcmirror/successor`. It takes the request back if that stops being true.
3. The leader yields if the request still holds a little later. Otherwise it deletes the request.

Each annotation names the holder that it was written under. A replica that knows nothing of them
carries them over when it takes the Lease, and they are then ignored.
"""

import math
from collections.abc import Mapping, Set
from typing import NamedTuple

import orjson

from adapters.core.reachability import PingStatus
from adapters.kube.resource import Json

UNREACHABLE = "svcmirror/unreachable"
SUCCESSOR = "svcmirror/successor"

Annotations = Mapping[str, str | None]  # None deletes one.

_GRACE = 1 / 3  # Of the pace. Long enough for a standby to take its request back.


class HandoverNote(NamedTuple):
    """One annotation: the routes that `replica` does not reach, or that it does."""

    holder: str
    replica: str
    routes: frozenset[str]

    @classmethod
    def on(cls, lease: Json, key: str) -> "HandoverNote | None":
        """None unless it is well formed, and was written under the present holder."""
        try:
            fields = orjson.loads(lease["metadata"]["annotations"][key])
            note = cls(fields["holder"], str(fields["replica"]), frozenset(fields["routes"]))
        except (KeyError, TypeError, ValueError):
            return None
        return note if note.holder == lease["spec"].get("holderIdentity") else None

    def text(self) -> str:
        return orjson.dumps(self._asdict() | {"routes": sorted(self.routes)}).decode()


class Handover:
    """One replica's side of the exchange, as the leader or as a standby."""

    def __init__(self, identity: str, routes: Mapping[str, PingStatus], pace: float) -> None:
        self._identity = identity
        self._routes = routes
        self._grace = pace * _GRACE
        self._report: HandoverNote | None = None  # The leader's, as last read.
        self._report_seen_at = math.inf
        self._request: HandoverNote | None = None
        self._request_seen_at = math.inf

    def observe(self, lease: Json, now: float) -> None:
        report, request = HandoverNote.on(lease, UNREACHABLE), HandoverNote.on(lease, SUCCESSOR)
        if report != self._report:
            self._report, self._report_seen_at = report, now
        if request != self._request:
            self._request, self._request_seen_at = request, now

    # The leader's side.

    def unreachable(self, now: float) -> frozenset[str]:
        return frozenset(name for name, route in self._routes.items() if route.is_down(now))

    def as_leader(self, now: float) -> Annotations:
        """What to write with each renewal of the Lease."""
        down = self.unreachable(now)
        request = self._valid_request(now)
        return {
            UNREACHABLE: HandoverNote(self._identity, self._identity, down).text()
            if down
            else None,
            SUCCESSOR: request.text() if request else None,
        }

    def successor(self, now: float) -> str | None:
        """The replica to yield to, once it is time."""
        request = self._valid_request(now)
        return request.replica if request and now >= self._request_seen_at + self._grace else None

    def _valid_request(self, now: float) -> HandoverNote | None:
        request = self._request
        if request is None or request.holder != self._identity:
            return None
        return request if self._is_more(request.routes, self.unreachable(now)) else None

    # A standby's side.

    def neglected(self, now: float) -> set[str]:
        """The routes that are down for the leader and up for us."""
        report = self._report
        down = report.routes if report else frozenset()
        return {name for name, route in self._routes.items() if name in down and route.is_up(now)}

    def as_standby(self, now: float) -> Annotations:
        """What to change on another's Lease. Usually nothing."""
        ours = self._own_request(now)
        if self._request is None:
            return {SUCCESSOR: ours.text()} if ours else {}
        return {SUCCESSOR: None} if self._request.replica == self._identity and not ours else {}

    def _own_request(self, now: float) -> HandoverNote | None:
        if (report := self._report) is None:
            return None
        # An answer from before the report proves nothing: the server may be down for everybody.
        reached = frozenset(
            name
            for name, route in self._routes.items()
            if route.is_stable(now) and route.last_success_at >= self._report_seen_at
        )
        is_more = self._is_more(reached, report.routes)
        return HandoverNote(report.holder, self._identity, reached) if is_more else None

    def _is_more(self, standby_reaches: Set[str], leader_lacks: Set[str]) -> bool:
        """Strictly more, so the Lease can never go back and forth."""
        return self._routes.keys() - leader_lacks < self._routes.keys() & standby_reaches
