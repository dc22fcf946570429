"""Registers a faulty Service without its faulty settings, where they only describe it.

This is for a Service with no good annotations and no records to follow. Settings that decide its
name, port, address, selection or share of the calls are never guessed.
"""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

from adapters.controllers.services.annotations import Annotations, texts_meant_for
from adapters.controllers.services.config import ServiceConfig, resolve_config
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.record_index import Shape
from adapters.kube.objects import Service

_REFUSABLE = ("tags", "health_path", "meta")  # A registry may refuse a value that we can read.
_OPTIONAL = frozenset({*_REFUSABLE, "weight", "allow_namespaces"})
_MAY_MEAN_DRAIN = re.compile(r"-.*|[0.,\s]+%?")


def without_faults(service: Service, policy: Policy, shape: Shape) -> ServiceConfig | None:
    """The config that leaves out the fewest settings. None if a fault is in any other."""
    asked = policy.annotations_of(service)
    if not _OPTIONAL.issuperset(asked.faults) or _may_drain(service, asked):
        return None
    suspects = [name for name in _REFUSABLE if getattr(asked, name) and name not in asked.faults]
    for count in range(len(suspects) + 1):
        for refused in combinations(suspects, count):
            omitted = (*asked.faults, *refused)
            unset: dict[str, Any] = {name: getattr(Annotations(), name) for name in omitted}
            rest = replace(asked, **unset, faults={}, omitted=omitted)
            if (config := resolve_config(service, policy, shape, rest)).template:
                return config
    return None


def _may_drain(service: Service, asked: Annotations) -> bool:
    weights = texts_meant_for("weight", service.annotations) if "weight" in asked.faults else ()
    return any(map(_MAY_MEAN_DRAIN.fullmatch, weights))
