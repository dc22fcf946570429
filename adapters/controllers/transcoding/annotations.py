"""What a Deployment's annotations ask for."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from adapters.core.annotations import (
    PREFIX,
    AnnotationSpec,
    IfEmpty,
    InvalidValue,
    closest_name,
    parse_annotations,
)
from adapters.core.errors import Rejected
from adapters.core.text import parse_bool

TRANSFLECT = "transflect.cash.squareup.com/"
_PREFIXES = (PREFIX, TRANSFLECT)  # The first that is present wins.

_MAX_PORT = 65535
_MAX_TYPES = 200  # Each is a request to the server.
_PATH_SEGMENT = re.compile(r"(?!\.\.?$)[A-Za-z0-9._~-]+")
_FULL_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


class Exposure(NamedTuple):
    """Which of a gRPC server's methods answer in JSON, and how."""

    port: int
    prefix: str = ""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    json_errors: bool = False
    ignore_unknown_query_parameters: bool = False
    query_param_unescape_plus: bool = False
    any_types: tuple[str, ...] = ()


def relevant(annotations: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in annotations.items() if key.startswith(_PREFIXES)}


def read_exposure(annotations: Mapping[str, str], default_prefix: str) -> Exposure | None:
    """None if transcoding is not asked for. Raises Rejected, naming the annotation."""
    values, invalid, keys = parse_annotations(annotations, _TABLE)
    if "port" in invalid:
        raise _rejection(invalid["port"])
    port = values.get("port")
    # Ignoring a misspelled key would remove the filter, or expose what it was meant to hide.
    for key in sorted(annotations.keys() - _TABLE.keys()):
        name = closest_name(key, _SPECS)
        if name and (port or name == "port") and _SPECS[name].field not in keys:
            raise Rejected(
                f"annotation {key} is not one that svcmirror knows",
                f"rename it {key.partition('/')[0]}/{name}",
                "BadAnnotation",
            )
    if not port:
        return None
    if values.get("exclude"):  # It overrides the include list, even an invalid one.
        values.pop("include", None)
        invalid.pop("include", None)
    if invalid:
        raise _rejection(next(iter(invalid.values())))
    return Exposure(**{"prefix": default_prefix, **values})


def port_of_revision(deployment: Mapping[str, str], revision: Mapping[str, str]) -> int:
    """The port that a ReplicaSet's Pods listen on; 0 if it does not say.

    Kubernetes copies annotations to the current ReplicaSet alone, so while a rollout moves the
    port, the old one still names the old port. It never removes a copy, so only the key that the
    Deployment uses counts, and no other setting is read from there.
    """
    key = parse_annotations(deployment, _TABLE).keys.get("port")
    copied = {key: revision[key]} if key and key in revision else {}
    return int(parse_annotations(copied, _TABLE).values.get("port", 0))


def _rejection(invalid: InvalidValue) -> Rejected:
    cause = f"annotation {invalid.key}: {invalid.error}"
    return Rejected(cause, "correct the annotation", "BadAnnotation")


def parse_port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > _MAX_PORT:
        raise ValueError(f"{text!r} is not a port number")
    return int(text)


def parse_prefix(text: str) -> str:
    """`api`, `/api` and `/api/` all give `/api`; `/` gives none. Envoy takes no other form."""
    segments = [segment for segment in text.split("/") if segment]
    if not all(map(_PATH_SEGMENT.fullmatch, segments)):
        raise ValueError(
            f"{text!r} is not a path prefix like /api/v1, made of letters, digits and '-._~'"
        )
    return "".join(f"/{segment}" for segment in segments)


def parse_services(text: str) -> tuple[str, ...]:
    return _full_names(text, "a service's full name, like shop.v1.Cart")


def parse_types(text: str) -> tuple[str, ...]:
    """Takes a type's URL too, since that is what Envoy's error and `@type` show."""
    bare = text.replace("type.googleapis.com/", "")
    names = _full_names(bare, "a message's full name, like shop.v1.Coupon")
    if len(names) > _MAX_TYPES:
        raise ValueError(f"{len(names)} types are over the limit of {_MAX_TYPES}: name one a file")
    return names


def _full_names(text: str, what: str) -> tuple[str, ...]:
    names = sorted(set(text.replace(",", " ").split()))
    for name in names:
        if not _FULL_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not {what}")
    return tuple(names)


_SPECS = {
    # An empty port may be a mistake in a template, and must not take the API away as 0 does.
    "port": AnnotationSpec("port", parse_port, IfEmpty.PARSE),
    "exclude-grpc-services": AnnotationSpec("exclude", parse_services, IfEmpty.DEFAULT),
    "http-path-prefix": AnnotationSpec("prefix", parse_prefix, IfEmpty.DEFAULT),
    "include-grpc-services": AnnotationSpec("include", parse_services, IfEmpty.DEFAULT),
    "json-errors": AnnotationSpec("json_errors", parse_bool, IfEmpty.DEFAULT),
    "ignore-unknown-query-parameters": AnnotationSpec(
        "ignore_unknown_query_parameters", parse_bool, IfEmpty.DEFAULT
    ),
    "query-param-unescape-plus": AnnotationSpec(
        "query_param_unescape_plus", parse_bool, IfEmpty.DEFAULT
    ),
    "any-types": AnnotationSpec("any_types", parse_types, IfEmpty.DEFAULT),
}
_TABLE = {prefix + name: spec for name, spec in _SPECS.items() for prefix in _PREFIXES}
