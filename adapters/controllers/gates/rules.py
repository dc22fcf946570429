"""Decides what to write on a Pod that waits at its gate. Does no I/O.

| The Services that select the Pod    | Then                                                    |
|-------------------------------------|---------------------------------------------------------|
| None                                | The shard that the Pod's name hashes to opens the gate  |
| All of one shard                    | That shard opens it, once its registries are done       |
| Of several shards                   | Each sets a condition of its own, and the last opens it |
| Unknown, since their watch fails    | It waits                                                |
| Any, and the timeout has passed     | It is opened with a warning                             |
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adapters.controllers.gates.pods import GATE, shard_condition
from adapters.controllers.gates.progress import Progress
from adapters.core.model import ObjectRef, Problem, Subject
from adapters.core.scope import Shard, shard_of
from adapters.kube.objects import ReadinessGate

_OTHER_SHARDS_TURN = 30.0  # The shard that is waited for knows why, so it times out first.
_WATCH_FAILING = "the watch of the Services is failing"


class Condition(NamedTuple):
    """A condition to set to True on a Pod. Nothing ever sets one to False."""

    type: str
    reason: str
    message: str
    warning: Problem | None = None


@dataclass
class WaitingPod:
    """A Pod whose containers are ready and whose gate is closed."""

    subject: Subject
    gate: ReadinessGate
    deadline: float
    services: dict[ObjectRef, int] | None = None  # Those that select it, each with its shard.


def decide(
    pod: WaitingPod, shard: Shard, targets: Sequence[Progress], now: float, is_behind: bool
) -> Condition | None:
    """None while this shard has nothing to write. `is_behind`: the Services may have changed."""
    if is_behind:
        return _timed_out(_WATCH_FAILING, pod) if now >= pod.deadline else None

    namespace, name, uid = pod.subject.namespace, pod.subject.name, pod.subject.uid
    services = pod.services or {}
    shards = set(services.values()) or {shard_of(f"{namespace}/{name}", shard.total)}
    ours = [(each, ref) for ref in services if services[ref] == shard.number for each in targets]

    if cause := next(filter(None, (each.why_waiting(ref, uid, now) for each, ref in ours)), None):
        if pod.gate.other_gates:
            cause = f"its gate {pod.gate.other_gates[0]} has kept it from being registered"
        return _timed_out(cause, pod) if now >= pod.deadline else None

    others = sorted(
        number
        for number in shards - {shard.number}
        if shard_condition(Shard(number, shard.total)) not in pod.gate.shards_done
    )
    holders = sorted({target.target for target, ref in ours if target.registers(ref, uid)})
    if others and now >= pod.deadline + _OTHER_SHARDS_TURN:
        return _timed_out(f"shard {others[0]} has not registered it", pod)
    if shard.number not in shards:
        return None
    if others:
        return Condition(shard_condition(shard), "ShardDone", "Waiting for the other shards")
    if len(shards) > 1:
        return Condition(GATE, "Registered", "Every shard has registered it, or is not meant to")
    if holders:
        return Condition(GATE, "Registered", f"Registered in {', '.join(holders)}")
    return Condition(GATE, "NotMirrored", "No registry is meant to hold a record of this Pod")


def _timed_out(cause: str, pod: WaitingPod) -> Condition:
    warning = Problem(
        "ReadinessGateTimeout",
        f"its gate {GATE} was opened by --readiness-gate-timeout although {cause}, so callers "
        "may not find this Pod",
        f"pause the rollout, and run `svcmirror explain {pod.subject.namespace}/SERVICE`",
    )
    return Condition(GATE, "TimedOut", f"Opened although {cause}", warning)
