"""What the page shows: an immutable copy of what the daemon holds at one moment."""

from typing import NamedTuple

from msgspec import Struct

from actors.runtime.supervision import SupervisedActor
from actors.status.pacing import paced
from actors.status.report import Report
from actors.telemetry.log_writer import HEALTHY_STATES


class ActorNode(Struct, gc=False):
    """One actor and those below it. Up to `children`, as in `svcmirror tree -o json`."""

    name: str
    path: str
    role: str
    state: str
    healthy: bool
    age: int
    restarts: int
    error: str | None
    children: tuple["ActorNode", ...]
    troubled: int = 0  # How many need attention, of this actor and those below it.

    def __post_init__(self) -> None:
        self.troubled = 0 if self.healthy else 1
        for child in self.children:
            self.troubled += child.troubled

    @classmethod
    def of(cls, actor: SupervisedActor, now: float) -> "ActorNode":
        """Safe on any thread. Each actor is read on its own, so the whole may be a moment apart."""
        state, error = str(actor.state), actor.error
        children: tuple[ActorNode, ...] = ()
        if actor.children:
            running = sorted(actor.running_children(), key=lambda child: child.name)
            children = tuple(cls.of(child, now) for child in paced(running))
        return cls(
            name=actor.name,
            path=actor.path,
            role=actor.role,
            state=state,
            healthy=state in HEALTHY_STATES and error is None,
            age=max(0, int(now - actor.started_at)),
            restarts=actor.restarts,
            error=error,
            children=children,
        )


class Hold(NamedTuple):
    """The removals that one deletion guard is holding back."""

    source: str
    held: int
    seconds_left: int  # Until the first may go. At 0, it waits for its source to be readable.


class Replica(NamedTuple):
    """This process, and who leads."""

    version: str
    owner: str  # Empty until the cluster has said who it is.
    installation: str
    shard: int
    shards: int
    leading: bool  # It may write.
    lease: str | None = None  # This and the next two are None without --leader-elect.
    identity: str | None = None
    leader: str | None = None  # The Lease's holder, as last seen.


class Snapshot(NamedTuple):
    """Everything that the page and its JSON are made from."""

    taken_at: float  # Seconds since the epoch.
    replica: Replica
    report: Report
    holds: tuple[Hold, ...] = ()
    notes: tuple[str, ...] = ()  # Why names may be missing, though nothing is wrong.
    root: ActorNode | None = None  # None until the actors have started.
