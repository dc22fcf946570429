"""What one host should be in the cluster, given its offers and its stored objects. Pure."""

from collections.abc import Iterable, Mapping, Sequence, Set

from adapters.controllers.imports.form import Addresses, Host
from adapters.controllers.imports.names import ServiceKey
from adapters.controllers.imports.offer import Offer, Port, Socket
from adapters.controllers.imports.routing import route
from adapters.controllers.imports.rules import Rules
from adapters.controllers.imports.target import Objects, host_record
from adapters.core.model import Desired, ObjectRef, Problem, Record, Severity
from adapters.kube.applied import object_record
from adapters.kube.resource import Json


def offered(
    rules: Rules, name: str, offers: Sequence[Offer], stored: Sequence[Json], addresses: Addresses
) -> Desired:
    """Here and below, the main object is the first that is `stored`."""
    endpoints = [endpoint for offer in offers for endpoint in offer.endpoints]
    # With no instance left it keeps its ports, so that callers are refused, not sent elsewhere.
    ports = {port for offer in offers for port in offer.ports} or _ports(rules, stored)
    if not (ports or rules.naming.bridge):
        cause = f"{offers[0].key} in {offers[0].registry} has no instance with a port yet"
        return Desired(problems=(Problem("NoInstances", cause, "", Severity.NOTE),))
    origins = {offer.registry: offer.key for offer in offers}
    routing = route(endpoints, ports, rules.fixed_ports)
    main = stored[0] if stored else None
    host = Host(rules.naming.namespace, name, rules.naming.host(name), origins, routing, main)
    return _desired(rules, host._replace(addresses=addresses))


def retained(
    rules: Rules,
    name: str,
    origins: Mapping[str, ServiceKey],
    since: int,
    stored: Sequence[Json],
    addresses: Addresses,
) -> Desired:
    """The main object alone, with its ports, its addresses and no endpoint."""
    routing = route((), _ports(rules, stored), rules.fixed_ports)
    namespace, host = rules.naming.namespace, rules.naming.host(name)
    return _desired(
        rules, Host(namespace, name, host, origins, routing, stored[0], since, addresses)
    )


def pruned(rules: Rules, ref: ObjectRef, objects: Objects, live: Set[Socket]) -> Desired:
    """The objects as they are, but for the endpoints that are not live."""

    def prune(found: Json) -> Json:
        if (kept := rules.form.among(found, live)) == rules.form.written(found):
            return found
        return object_record(rules.mark, ref, rules.form.rewritten(found, kept)).content

    record = Record(ref.name, ref, {id: prune(found) for id, found in objects.items()})
    return Desired({record.id: record} if objects else {})


def _ports(rules: Rules, stored: Iterable[Json]) -> set[Port]:
    return {port for found in stored for port in rules.form.ports(found)}


def _desired(rules: Rules, host: Host) -> Desired:
    ref = rules.ref(host.name)
    manifests = rules.form.manifests(host)
    record = host_record(ref, (object_record(rules.mark, ref, found) for found in manifests))
    problems = (*host.routing.problems, *rules.form.problems(host, manifests))
    return Desired({record.id: record}, problems=problems)
