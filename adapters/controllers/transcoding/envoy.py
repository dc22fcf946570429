"""Envoy's transcoder, as an Istio patch and as a configuration of its own."""

import base64
import copy
import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.channel import Address
from adapters.core.errors import Rejected
from adapters.kube.resource import Json

API_VERSION = "networking.istio.io/v1alpha3"
KIND = "EnvoyFilter"
NAME_SUFFIX = "-transflect"

# etcd takes 1.5 MiB a request by default. Base64 adds a third, and metadata needs some room.
MAX_DESCRIPTOR_BYTES = 1_100_000

_TYPES = "type.googleapis.com/envoy.extensions"
_CONNECTION_MANAGER = "envoy.filters.network.http_connection_manager"
_ROUTER = "envoy.filters.http.router"
_TRANSCODER = "envoy.filters.http.grpc_json_transcoder"
_GRPC_WEB = "envoy.filters.http.grpc_web"


class Api(NamedTuple):
    """The schema that a transcoder needs."""

    descriptors: bytes  # A FileDescriptorSet.
    services: tuple[str, ...]


class Sidecars(NamedTuple):
    """The proxies that get a filter, among those that its selector finds.

    Labels cannot tell `cart` from a canary that has its labels and one more. The owner can.
    """

    owner: str = ""  # Their ISTIO_META_OWNER; empty for any.
    grpc_web: bool = False  # They translate gRPC-Web on the port.


def sidecar_owner(namespace: str, name: str, plural: str = "deployments") -> str:
    """What Istio's injector puts in ISTIO_META_OWNER. It is the same in every revision."""
    return f"kubernetes://apis/apps/v1/namespaces/{namespace}/{plural}/{name}"


def filter_spec(
    api: Api, exposure: Exposure, selector: Mapping[str, str], sidecars: Sidecars
) -> Json:
    if (size := len(api.descriptors)) > MAX_DESCRIPTOR_BYTES:
        raise Rejected(
            f"the descriptors take {size} bytes, and an EnvoyFilter holds {MAX_DESCRIPTOR_BYTES}",
            "expose fewer services with include-grpc-services, or split their .proto files",
            "DescriptorsTooLarge",
        )
    patches = _patches(transcoder(api, exposure), exposure.port, sidecars)
    return {"workloadSelector": {"labels": dict(selector)}, "configPatches": patches}


def _patches(http_filter: Json, port: int, sidecars: Sidecars) -> list[Json]:
    """First in the chain, so that every policy judges the method that the server will run.

    Istio adds its JWT, RBAC and ext_authz filters only where a policy needs them, so a patch that
    named one of those would do nothing elsewhere.
    """
    match: Json = {
        "context": "SIDECAR_INBOUND",
        "listener": {"portNumber": port, "filterChain": {"filter": {"name": _CONNECTION_MANAGER}}},
    }
    if sidecars.owner:
        match["proxy"] = {"metadata": {"OWNER": sidecars.owner}}
    values = [http_filter]
    if sidecars.grpc_web:
        # Istio's own comes too late: the transcoder would take a gRPC-Web call for broken JSON.
        config = {"@type": f"{_TYPES}.filters.http.grpc_web.v3.GrpcWeb"}
        values.append({"name": _GRPC_WEB, "typed_config": config})
    return [
        {
            "applyTo": "HTTP_FILTER",
            "match": copy.deepcopy(match),
            "patch": {"operation": "INSERT_FIRST", "value": value},
        }
        for value in values
    ]


def port_behind_authorization(spec: Json) -> int | None:
    """The port of a transcoder that sits by the router, as transflect and svcmirror once put it."""
    match spec.get("configPatches"):
        case [
            {
                "match": {"listener": {"portNumber": int(port)}},
                "patch": {"operation": "INSERT_BEFORE", "value": {"name": name}},
            },
            *_,
        ] if name == _TRANSCODER:
            return port
    return None


def moved_first(spec: Json, port: int, sidecars: Sidecars) -> Json:
    """Such a spec with the same transcoder, placed as `filter_spec` places it."""
    first, *others = spec["configPatches"]
    return spec | {"configPatches": [*_patches(first["patch"]["value"], port, sidecars), *others]}


def has_grpc_web(spec: Json) -> bool:
    match spec.get("configPatches"):
        case [_, {"patch": {"value": {"name": name}}}, *_]:
            return bool(name == _GRPC_WEB)
    return False


def api_in(spec: Json) -> Api | None:
    """What `filter_spec` was given; None if the spec has lost that shape."""
    try:
        config = spec["configPatches"][0]["patch"]["value"]["typed_config"]
        return Api(base64.b64decode(config["proto_descriptor_bin"]), tuple(config["services"]))
    except (LookupError, TypeError, ValueError):
        return None


def transcoder(api: Api, exposure: Exposure) -> Json:
    config: Json = {
        "@type": f"{_TYPES}.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder",
        "proto_descriptor_bin": base64.b64encode(api.descriptors).decode(),
        "services": list(api.services),
        "print_options": {
            "add_whitespace": False,
            "always_print_primitive_fields": True,
            "always_print_enums_as_ints": False,
            "preserve_proto_field_names": True,
        },
    }
    if exposure.json_errors:
        config["convert_grpc_status"] = True
    if exposure.ignore_unknown_query_parameters:
        config["ignore_unknown_query_parameters"] = True
    if exposure.query_param_unescape_plus:
        config["query_param_unescape_plus"] = True
    return {"name": _TRANSCODER, "typed_config": config}


def bootstrap(http_filter: Json, listen: Address, server: Address) -> Json:
    """A whole Envoy, which puts that filter before one plaintext gRPC server."""
    # No timeout, or Envoy would cut every stream after 15 seconds.
    route = {"match": {"prefix": "/"}, "route": {"cluster": "grpc", "timeout": "0s"}}
    router = {"@type": f"{_TYPES}.filters.http.router.v3.Router"}
    manager = {
        "@type": f"{_TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "grpc_json",
        "route_config": {"virtual_hosts": [{"name": "grpc", "domains": ["*"], "routes": [route]}]},
        "http_filters": [http_filter, {"name": _ROUTER, "typed_config": router}],
    }
    listener = {
        "address": _socket(listen),
        "filter_chains": [{"filters": [{"name": _CONNECTION_MANAGER, "typed_config": manager}]}],
    }
    cluster = {
        "name": "grpc",
        "type": "STATIC" if _is_ip(server.host) else "LOGICAL_DNS",
        "dns_lookup_family": "ALL",
        "typed_extension_protocol_options": {
            "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
                "@type": f"{_TYPES}.upstreams.http.v3.HttpProtocolOptions",
                "explicit_http_config": {"http2_protocol_options": {}},
            }
        },
        "load_assignment": {
            "cluster_name": "grpc",
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": _socket(server)}}]}],
        },
    }
    return {"static_resources": {"listeners": [listener], "clusters": [cluster]}}


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _socket(address: Address) -> Json:
    return {"socket_address": {"address": address.host, "port_value": address.port}}
