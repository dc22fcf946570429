"""The instances of other writers in one ServiceComb service, of any version."""

from adapters.core.model import OwnerMark
from adapters.core.neighbours import Neighbour, Origin
from adapters.core.traffic import marked_percent
from adapters.registries.decoding import strings_only
from adapters.registries.servicecomb.endpoints import parse_endpoint
from adapters.registries.servicecomb.schema import MicroServiceInstance


def neighbours_among(mark: OwnerMark, stored: list[MicroServiceInstance]) -> list[Neighbour]:
    """Without programs that only call others: they register without endpoints."""
    neighbours = []
    for instance in stored:
        properties, status = strings_only(instance.properties), instance.status
        endpoint = next(filter(None, map(parse_endpoint, instance.endpoints or ())), None)
        if endpoint and not mark.source_of(properties):
            host, port = endpoint
            key, origin = instance.instance_id, Origin.of(properties)
            found = Neighbour(key, host, port.number, status, status == "UP", origin)
            neighbours.append(found._replace(traffic=marked_percent(properties)))
    return neighbours
