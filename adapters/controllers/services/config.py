"""Whether and how one Service is mirrored, whatever its endpoints.

A Service and its last known good annotations go in. A ServiceConfig comes out, and goes to
mirrored_service.py. A Service with a bad annotation keeps the last good ones.
"""

from dataclasses import replace
from typing import NamedTuple

from adapters.controllers.services.address_modes.catalog import (
    kinds_for_any,
)
from adapters.controllers.services.annotations import Annotations, PortChoice
from adapters.controllers.services.lazy_cache import Kinds
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.record_index import Shape
from adapters.controllers.services.template import InstanceTemplate, build_template
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.model import Problem, Severity
from adapters.core.traffic import TRAFFIC_KEY
from adapters.kube.objects import Service

_SAMPLE_ADDRESS = "192.0.2.1"
_EXTERNAL_NAME = Problem(
    "ExternalName",
    "an ExternalName Service is mirrored only if it opts in, since its health is unknown",
    f'annotate it with {PREFIX}enabled: "true"',
    Severity.NOTE,
)


class ServiceConfig(NamedTuple):
    """How one Service is mirrored, or why it is not."""

    template: InstanceTemplate | None = None  # None if it is not mirrored, or is unresolved.
    problems: tuple[Problem, ...] = ()

    unresolved: bool = False
    """The Service is faulty and has no usable earlier annotations, so its records are unknown."""

    last_known_good: Annotations | None = None
    """The latest annotations that could be used. None if there have been none since the start."""

    kinds: Kinds = ()
    """The lazily watched kinds that must be listed before its records are known."""

    faults: tuple[Problem, ...] = ()
    """Why its own annotations are not used."""

    traffic: int | None = None
    """The share in force, in percent. None if it asks for none, or is not meant to be mirrored."""

    def report(self, *, has_records: bool) -> tuple[Problem, ...]:
        """All its problems, each fault with what it does to the Service."""
        if self.traffic == 0:
            effect = "stays drained"
        elif self.template and self.last_known_good and self.last_known_good.omitted:
            settings = (name.replace("_", "-") for name in self.last_known_good.omitted)
            effect = f"is registered without its {' and '.join(settings)}"
        elif self.last_known_good and not self.unresolved:
            recovered = self.last_known_good.recovered
            effect = "follows its stored records" if recovered else "keeps its last good settings"
        elif has_records:
            effect = "keeps its records while their endpoints are ready, but gets no new one"
        else:
            effect = "is not registered"
        faults = (fault.with_effect(f"the Service {effect}") for fault in self.faults)
        return (*faults, *self.problems)


def resolve_config(
    service: Service, policy: Policy, shape: Shape, good: Annotations | None
) -> ServiceConfig:
    """`good` is the `last_known_good` of the same Service's previous config."""
    if reason := policy.why_not_selected(service):
        return ServiceConfig(problems=(reason,))
    annotations = policy.annotations_of(service)
    faults = tuple(annotations.faults.values())
    try:
        config = _apply(service, annotations, policy, shape)
    except Rejected as rejection:
        faults = faults or (rejection.problem,)
    else:
        if config.template is None:
            return config._replace(last_known_good=good if faults else annotations)
        if not faults:
            return config._replace(problems=annotations.ignored)

    traffic = good.traffic if good else None
    if annotations.traffic == 0:  # A drain is the rollback, so no other fault may block it.
        traffic, good = 0, good and replace(good, traffic=0)
    unresolved = ServiceConfig(
        problems=annotations.ignored,
        unresolved=True,
        last_known_good=good,
        faults=faults,
        traffic=traffic,
    )
    if good is None:
        # To tell which of its stored records still serve, we need the kinds of their mode.
        modes = [annotations.address_mode or policy.address_mode]
        if "address_mode" in annotations.faults:
            modes += policy.address_modes
        return unresolved._replace(kinds=kinds_for_any(modes, service))
    try:
        return _apply(service, good, policy, shape)._replace(
            problems=annotations.ignored, faults=faults
        )
    except Rejected:
        return unresolved


def _apply(
    service: Service, annotations: Annotations, policy: Policy, shape: Shape
) -> ServiceConfig:
    if reason := policy.why_not_wanted(service, annotations):
        return ServiceConfig(problems=(reason,), last_known_good=annotations)
    if policy.mode_of(service, annotations) is None:
        return ServiceConfig(problems=(_EXTERNAL_NAME,), last_known_good=annotations)
    template = build_template(service, annotations, policy)
    if (traffic := annotations.traffic) is not None:
        template = replace(template, meta={**template.meta, TRAFFIC_KEY: str(traffic)})

    # If the registry would refuse every record, report it now, even with no endpoints.
    numbers = {port: port.port for port in (*template.ports, *template.chosen)}
    for instance in template.instances(_SAMPLE_ADDRESS, numbers, labels={}):
        shape(instance)

    if annotations.port and template.chosen[0] in service.ports:
        # Remember the port by number, so that it is still found if someone renames it.
        by_number = PortChoice(f"{PREFIX}port", template.chosen[0].port)
        annotations = replace(annotations, port=by_number)
    return ServiceConfig(
        template, last_known_good=annotations, kinds=template.mode.kinds, traffic=traffic
    )
