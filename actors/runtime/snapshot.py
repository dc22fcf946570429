"""Writes the whole tree to the log, for readers who have missed how it grew."""

import logging
from typing import Any

from actors.runtime.supervision import SupervisedActor
from actors.telemetry import log_writer

# Container runtimes split lines at 16 KiB.
_ROWS_PER_LINE = 100


def write_snapshot(root: SupervisedActor, number: int) -> None:
    """In one turn, so that no other actor's event falls inside it."""
    now, log = root.now(), root.system.log_writer
    level = max(logging.INFO, log.level)  # At a quiet level, this is all that `tree` has.

    def write(message: str, **fields: Any) -> None:
        log.write(level, message, {"snapshot": number, **fields})

    def age(actor: SupervisedActor) -> int:
        return int(now - actor.started_at)

    def write_children(parent: SupervisedActor) -> int:
        children = parent.running_children()
        for start in range(0, len(children), _ROWS_PER_LINE):
            part = children[start : start + _ROWS_PER_LINE]
            rows = [(c.name, c.state, age(c), c.restarts, c.error) for c in part]
            write(log_writer.SNAPSHOT_PART, parent=parent.path, role=part[0].role, children=rows)
        return len(children) + sum(write_children(child) for child in children if child.children)

    write(
        log_writer.SNAPSHOT_STARTED, path=root.path, role=root.role, state=root.state, age=age(root)
    )
    write(log_writer.SNAPSHOT_FINISHED, actors=1 + write_children(root))
