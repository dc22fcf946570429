"""The entries of Consul's health API."""

from typing import NamedTuple

from adapters.core.conventions import first_protocol, main_protocol, with_grpc_port
from adapters.core.foreign import ForeignInstance, ForeignPort
from adapters.registries.decoding import Json, integer, objects, text, text_map, texts

_SERVING = ("passing", "warning")  # As in Consul's DNS.
_MESH_ONLY = ("connect-proxy", "mesh-gateway", "terminating-gateway")


class Check(NamedTuple):
    """Enough to tell that it has changed, and whom that concerns."""

    node: str
    id: str
    service: str  # Empty for a check of the whole node.
    modified: int


def checks_in(listed: object) -> set[Check]:
    return {
        Check(
            text(check["Node"]),
            text(check["CheckID"]),
            text(check["ServiceName"]).lower(),
            integer(check["ModifyIndex"]),
        )
        for check in objects(listed)
    }


def instance_of(entry: Json) -> ForeignInstance | None:
    """None for a proxy or gateway that only members of Consul's own mesh can call."""
    node, service = entry["Node"], entry["Service"]
    if service.get("Kind") in _MESH_ONLY:
        return None
    tags = texts(service.get("Tags"))
    pairs = (tag.split("=", 1) for tag in tags if "=" in tag)  # From before there was Meta.
    metadata = dict(pairs) | text_map(service.get("Meta"))
    locality = text_map(service.get("Locality") or node.get("Locality"))
    place = text_map(node.get("Meta")) | metadata
    return ForeignInstance(
        id=f"{text(node['Node'])}/{text(service['ID'])}",
        address=text(service["Address"] or node["Address"]).strip("[]"),
        ports=with_grpc_port(_ports(service, main_protocol(metadata, *tags)), metadata),
        healthy=all(check["Status"] in _SERVING for check in objects(entry["Checks"] or [])),
        version=metadata.get("version", ""),
        metadata=metadata,
        region=locality.get("Region") or place.get("region", ""),
        zone=locality.get("Zone") or place.get("zone", ""),
        machine=node["Node"],
        weight=_weight(entry),
    )


def _weight(entry: Json) -> int | None:
    """As in Consul's DNS. None for Consul's default, so that Spring's Meta `weight` counts."""
    weights = entry["Service"].get("Weights") or {}
    passing, warning = (integer(weights.get(status, 1)) for status in ("Passing", "Warning"))
    if passing == warning == 1:
        return None
    is_passing = all(check["Status"] == "passing" for check in objects(entry["Checks"] or []))
    return passing if is_passing else warning


def _ports(service: Json, protocol: str) -> tuple[ForeignPort, ...]:
    if named := objects(service.get("Ports") or []):  # Since Consul 1.22.
        return tuple(
            ForeignPort(
                integer(port["Port"]),
                first_protocol(text(port["Name"])) or (protocol if port.get("Default") else ""),
            )
            for port in named
        )
    number = integer(service.get("Port", 0))
    return (ForeignPort(number, protocol),) if number else ()
