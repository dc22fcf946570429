"""Reads the readiness gate from a Pod's spec and conditions."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from adapters.core.scope import Shard
from adapters.kube.objects import PODS, Pod, ReadinessGate
from adapters.kube.resource import Json, Resource

GATE = "svcmirror/registered"
_SHARD_CONDITION = "svcmirror/shard-"
_FIELDS = ("metadata.labels", "spec.nodeName", "spec.readinessGates", "status.conditions")

KUBELET_TIMEOUT = 30.0
"""Seconds after a gate opens for the kubelet to make the Pod Ready, and its slices to follow.

Then only the slices count: the Pods of a lost Node say for ever that their containers are ready.
"""


def shard_condition(shard: Shard) -> str:
    """The condition by which a shard tells the others that it has nothing left to wait for."""
    return f"{_SHARD_CONDITION}{shard.number}-of-{shard.total}"


def closed_gates(raw: Json) -> list[str]:
    """The Pod's readiness gates, anybody's, whose condition is not True."""
    met = _true_conditions(raw)
    listed = (each["conditionType"] for each in (raw.get("spec") or {}).get("readinessGates") or ())
    return [name for name in listed if name not in met]


def containers_ready_since(raw: Json) -> float | None:
    """In Unix time, by the Node's clock. None if they are not ready."""
    condition = _true_conditions(raw).get("ContainersReady")
    return None if condition is None else _transition_time(condition) or 0.0


def decode_gate(raw: Json, wall_time: float) -> ReadinessGate | None:
    """None if the Pod lists no gate of ours, its containers are unready, or the gate is history."""
    listed = (raw.get("spec") or {}).get("readinessGates") or ()
    if not any(each["conditionType"] == GATE for each in listed):
        return None
    met = _true_conditions(raw)
    # A lost Node's Pods get `DisruptionTarget` just before they are deleted.
    if "ContainersReady" not in met or "DisruptionTarget" in met:
        return None
    is_open = GATE in met
    since = _transition_time(met[GATE if is_open else "ContainersReady"])
    if is_open and wall_time >= (since or 0) + KUBELET_TIMEOUT:
        return None
    return ReadinessGate(
        is_open=is_open,
        since=since,
        other_gates=tuple(name for name in closed_gates(raw) if name != GATE),
        labels=raw["metadata"].get("labels") or {},
        shards_done=frozenset(name for name in met if name.startswith(_SHARD_CONDITION)),
        node=raw["spec"].get("nodeName") or "",
    )


def with_gates(pods: Resource[Pod]) -> Resource[Pod]:
    """The same Pods, with `gate` set. It is not in their metadata, so they are watched whole."""
    decode, fields = _Decoder(pods.decode), (*pods.fields, *_FIELDS)
    return replace(pods, decode=decode, fields=fields, metadata_only=False, extends=PODS)


@dataclass(frozen=True)
class _Decoder:
    """Adds the gate to what another decoder keeps. Equal ones let flows share a watch."""

    decode: Callable[[Json], Pod | None]

    def __call__(self, raw: Json) -> Pod | None:
        pod = self.decode(raw)
        gate = decode_gate(raw, time.time()) if pod and not pod.terminating else None
        return pod._replace(gate=gate) if pod and gate else pod


def _true_conditions(raw: Json) -> dict[str, Json]:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    return {each["type"]: each for each in conditions if each.get("status") == "True"}


def _transition_time(condition: Json) -> float | None:
    text = condition.get("lastTransitionTime")
    return datetime.fromisoformat(str(text)).timestamp() if text else None
