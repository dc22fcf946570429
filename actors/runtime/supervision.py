"""Parent links and restarts: what Pykka leaves to its users."""

import logging
import traceback
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from actors.runtime.dispatcher import Dispatcher
from actors.runtime.pooled import PooledActor, tell
from actors.telemetry import log_writer
from adapters.core.errors import describe

ROOT_PATH = "/"
MAX_RESTARTS = 5
RESTART_WINDOW = 60.0


class System(NamedTuple):
    """What every actor of a tree runs on and logs to."""

    dispatcher: Dispatcher
    log_writer: log_writer.LogWriter


class TooManyRestarts(Exception):
    """A child has used up its budget, so its parent fails in turn."""


class _Exited(NamedTuple):
    child: "SupervisedActor"
    error: Exception | None


def path_segment(text: str) -> str:
    return text.replace("%", "%25").replace("/", "%2F")


class SupervisedActor(PooledActor):
    """An actor with a place in the tree. All of its methods run on the dispatcher's thread."""

    role: ClassVar[str]
    children: Mapping[Any, "SupervisedActor"] = MappingProxyType({})

    system: System
    parent: "Supervisor | None"
    key: Any  # What its parent knows it by.
    started_at: float

    def __init__(self, name: str, state: str) -> None:
        super().__init__()
        self.name = name
        self.state = state
        self.error: str | None = None
        self.restarts = 0
        self._recent_crashes: tuple[float, ...] = ()

    @property
    def path(self) -> str:
        parent = self.parent
        return f"{parent.path}/{self.name}" if parent and parent.parent else self.name

    def receive(self, message: Any) -> None:
        raise NotImplementedError

    def on_receive(self, message: Any) -> None:
        self.receive(message)

    def running_children(self) -> list["SupervisedActor"]:
        """Safe on any thread, unlike the rest: `list` copies under the interpreter lock."""
        return [child for child in list(self.children.values()) if child.actor_ref.is_alive()]

    def now(self) -> float:
        return self.system.dispatcher.clock()

    def tell_parent(self, message: object) -> None:
        if self.parent is not None:
            tell(self.parent.actor_ref, message)

    def log(self, level: int, message: str, **fields: Any) -> None:
        writer = self.system.log_writer
        if level >= writer.level:
            writer.write(level, message, {"path": self.path, "role": self.role, **fields})

    def set_state(self, state: str, error: str | None = None) -> None:
        if state == self.state and error == self.error:
            return
        self.state, self.error = state, error
        if error is None:
            self.log(logging.INFO, log_writer.STATE_CHANGED, state=state)
        else:
            self.log(logging.WARNING, log_writer.STATE_CHANGED, state=state, error=error)

    def launch(self, system: System, parent: "Supervisor | None" = None, key: Any = None) -> None:
        self.system, self.parent, self.key = system, parent, key
        self.started_at = self.now()
        if self.restarts:
            self.log(
                logging.WARNING, log_writer.RESTARTED, state=self.state, restarts=self.restarts
            )
        else:
            self.log(logging.INFO, log_writer.STARTED, state=self.state)
        self.run_on(system.dispatcher)

    def terminate(self, error: Exception | None) -> None:
        if self.actor_ref.is_alive():
            self._end(error)
            self.tell_parent(_Exited(self, error))

    def _end(self, error: Exception | None) -> None:
        self.close_mailbox()
        for child in self.children.values():
            if child.actor_ref.is_alive():
                child._end(None)
        try:
            self.on_stop()
        except Exception as second_error:
            error = error or second_error
        if error is None:
            self.log(logging.INFO, log_writer.STOPPED)
            return
        self.state, self.error = "crashed", describe(error)
        trace = "".join(traceback.format_exception(error))
        self.log(
            logging.ERROR, log_writer.CRASHED, state=self.state, error=self.error, traceback=trace
        )


class Supervisor(SupervisedActor):
    """Restarts a child that crashes, one at a time, and fails if that one keeps crashing."""

    def __init__(self, name: str, state: str) -> None:
        super().__init__(name, state)
        self.children: dict[Any, SupervisedActor] = {}

    def replacement(self, key: Any) -> SupervisedActor:
        """A new child in place of the crashed one, knowing all that it should now do."""
        raise NotImplementedError

    def on_child_finished(self, key: Any) -> None:
        """The child stopped of its own accord."""
        raise NotImplementedError

    def spawn(self, key: Hashable, child: SupervisedActor) -> None:
        self.children[key] = child
        child.launch(self.system, self, key)

    def tell_child(self, key: Hashable, message: object) -> None:
        tell(self.children[key].actor_ref, message)

    def tell_children(self, message: object) -> None:
        for child in self.children.values():
            tell(child.actor_ref, message)

    def stop_child(self, key: Hashable) -> None:
        """At once: whatever is in its mailbox is dropped."""
        child = self.children.pop(key)
        if child.actor_ref.is_alive():
            child._end(None)

    def on_receive(self, message: Any) -> None:
        if type(message) is not _Exited:
            self.receive(message)
        elif self.children.get(message.child.key) is message.child:
            del self.children[message.child.key]
            if message.error is None:
                self.on_child_finished(message.child.key)
            else:
                self._restart(message.child, message.error)

    def _end(self, error: Exception | None) -> None:
        super()._end(error)
        self.children = {}  # They point back at us, and full collections are rare.

    def _restart(self, crashed: SupervisedActor, error: Exception) -> None:
        now = self.now()
        crashes = (*(at for at in crashed._recent_crashes if now - at < RESTART_WINDOW), now)
        if len(crashes) > MAX_RESTARTS:
            raise TooManyRestarts(f"{crashed.path} keeps crashing: {describe(error)}") from error
        child = self.replacement(crashed.key)
        child.restarts, child._recent_crashes = crashed.restarts + 1, crashes
        self.spawn(crashed.key, child)
