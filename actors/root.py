"""The top of the tree: supervises one mirror for each flow."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from actors.context import Context
from actors.messages import Lead, Shutdown, Signal
from actors.mirror import MirrorActor
from actors.runtime.snapshot import SnapshotWriter
from actors.runtime.supervision import ROOT_PATH, Supervisor

# How long a stop waits for deregistrations: those under way, or those that it starts.
_GRACE = 1.0
_DEREGISTER_GRACE = 20.0


class TargetChanged(NamedTuple):
    """Somebody else has changed a flow's target, so it is worth listing again."""

    flow: str


class StandIn(NamedTuple):
    """The flows to drive although this replica does not lead. Its gate lets only renewals out."""

    flows: frozenset[str]


class RootActor(Supervisor):
    """Supervises the mirrors, and passes on leadership, signals and the stop."""

    role = "root"

    def __init__(
        self,
        contexts: Sequence[Context],
        *,
        leading: bool,
        snapshot_interval: float,
        stopped: Callable[[], None],
    ) -> None:
        super().__init__(ROOT_PATH, "running")
        self._contexts = {context.flow.name: context for context in contexts}
        self._leading = leading
        self._standing_in: frozenset[str] = frozenset()
        self._snapshot_interval = snapshot_interval
        self._snapshots = SnapshotWriter(self)
        self._stopped = stopped
        self._shutdown: Shutdown | None = None

    def on_start(self) -> None:
        for name, context in self._contexts.items():
            self.spawn(name, MirrorActor(context, leading=self._leading))
        self.set_timer(self.now() + self._snapshot_interval)

    def on_stop(self) -> None:
        self._stopped()

    def on_timer(self) -> None:
        if self._shutdown:
            self.terminate(None)
        else:
            self._snapshots.request()
            self.set_timer(self.now() + self._snapshot_interval)

    def receive(self, message: Any) -> None:
        match message:
            case Signal.WRITE_SNAPSHOT:
                self._snapshots.request()
            case Signal.RELEASE_HOLDS:
                self.tell_children(message)
            case TargetChanged(flow) if flow in self.children:
                self.tell_child(flow, Signal.TARGET_CHANGED)
            case Lead(leading):
                self._leading = leading
                self._assign_leads()
            case StandIn(flows):
                self._standing_in = flows
                self._assign_leads()
            case Shutdown() if self._shutdown:  # Asked twice: somebody is in a hurry.
                self.terminate(None)
            case Shutdown(deregister):
                self._shutdown = message
                self.set_state("stopping")
                self.set_timer(self.now() + (_DEREGISTER_GRACE if deregister else _GRACE))
                # A standby is fenced, so it would wait in vain for its deregistrations.
                self.receive(StandIn(frozenset()))
                self.tell_children(message)

    def replacement(self, key: str) -> MirrorActor:
        self._contexts[key].stats.restarts[MirrorActor.role] += 1
        return MirrorActor(self._contexts[key], leading=self._drives(key) and not self._shutdown)

    def on_child_finished(self, key: str) -> None:
        if not self.children:
            self.terminate(None)

    def _drives(self, flow: str) -> bool:
        return self._leading or flow in self._standing_in

    def _assign_leads(self) -> None:
        for name in self.children:
            self.tell_child(name, Lead(self._drives(name)))
