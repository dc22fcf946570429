"""A tree on the real runtime that does as the test says, and the log that it writes."""

import io

from actors.runtime.dispatcher import Dispatcher
from actors.runtime.snapshot import SnapshotWriter
from actors.runtime.supervision import ROOT_PATH, Supervisor, System
from actors.telemetry.log_writer import LogWriter, json_line

ROLES = ["root", "mirror", "endpoint", "instance"]
FIRST_STATES = ["running", "active", "running", "registered"]


class Puppet(Supervisor):
    def __init__(self, name, depth):
        super().__init__(name, FIRST_STATES[depth])
        self.depth, self.role = depth, ROLES[depth]

    def replacement(self, key):
        return Puppet(key, self.depth + 1)


class Puppets:
    """An actor is addressed by the names that lead to it: ("eureka", "shop/cart", "cart-1")."""

    def __init__(self, formatter=json_line):
        self.now = 0.0
        self._stream = io.BytesIO()
        self._dispatcher = Dispatcher(lambda: self.now)
        self.log_writer = LogWriter(self._stream, formatter=formatter)
        self.log_writer.run = "c0ffee00"  # Hypothesis needs lines of the same length each time.
        self.root = Puppet(ROOT_PATH, 0)
        self.root.launch(System(self._dispatcher, self.log_writer))
        self._snapshots = SnapshotWriter(self.root)

    def grow(self, *names):
        actor = self.root
        for name in names:
            if name not in actor.children:
                actor.spawn(name, actor.replacement(name))
            actor = actor.children[name]
        return actor

    def crash(self, *names, error="boom"):
        self.now += 61  # Within every budget of restarts.
        self.grow(*names).terminate(RuntimeError(error))
        self.wait(0)

    def stop(self, *names):
        self.grow(*names).parent.stop_child(names[-1])

    def snapshot(self):
        """Starts one. That of a large tree goes on as time passes."""
        self._snapshots.request()

    def wait(self, seconds):
        self.now += seconds
        while self._dispatcher.turn():
            pass

    def lines(self):
        self.log_writer.flush()
        return self._stream.getvalue().decode().split("\n")[:-1]


def facts(actor):
    """Of a live actor or of a replayed one."""
    found = {actor.path: (actor.role, actor.state, actor.restarts, actor.error)}
    for child in actor.children.values():
        found |= facts(child)
    return found
