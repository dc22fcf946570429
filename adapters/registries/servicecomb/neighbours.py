"""The instances of other writers in one ServiceComb service, of any version."""

from adapters.core.model import OwnerMark
from adapters.core.neighbours import Neighbour, Origin
from adapters.registries.decoding import Json, text, text_map, texts
from adapters.registries.servicecomb.endpoints import parse_endpoint


def neighbours_among(mark: OwnerMark, stored: list[Json]) -> list[Neighbour]:
    """Without programs that only call others: they register without endpoints."""
    neighbours = []
    for instance in stored:
        properties, status = text_map(instance.get("properties")), text(instance["status"])
        endpoint = next(filter(None, map(parse_endpoint, texts(instance.get("endpoints")))), None)
        if endpoint and not mark.source_of(properties):
            host, port = endpoint
            key, origin = text(instance["instanceId"]), Origin.of(properties)
            neighbours.append(Neighbour(key, host, port.number, status, status == "UP", origin))
    return neighbours
