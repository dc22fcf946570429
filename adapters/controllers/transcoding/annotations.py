"""What a Deployment's annotations ask for."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from adapters.core.errors import Rejected
from adapters.core.text import parse_bool, unquoted

ValueT = TypeVar("ValueT")

OURS = "svcmirror/"
TRANSFLECT = "transflect.cash.squareup.com/"
_PREFIXES = (OURS, TRANSFLECT)  # The first that is present wins.

_NAMES = (
    "port",
    "http-path-prefix",
    "include-grpc-services",
    "exclude-grpc-services",
    "json-errors",
    "any-types",
    "ignore-unknown-query-parameters",
    "query-param-unescape-plus",
)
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

    def read(name: str, parse: Callable[[str], ValueT], default: ValueT) -> ValueT:
        key = _key(annotations, name)
        # An empty port may be a mistake in a template, and must not remove the filter as 0 does.
        if key is None or (name != "port" and not unquoted(annotations[key])):
            return default
        try:
            return parse(unquoted(annotations[key]))
        except ValueError as error:
            raise Rejected(
                f"annotation {key}: {error}", "correct the annotation", "BadAnnotation"
            ) from None

    port = read("port", parse_port, 0)
    _check_spelling(annotations, _NAMES if port else ["port"])
    if not port:
        return None
    exclude: tuple[str, ...] = read("exclude-grpc-services", parse_services, ())
    return Exposure(
        port=port,
        prefix=read("http-path-prefix", parse_prefix, default_prefix),
        include=() if exclude else read("include-grpc-services", parse_services, ()),
        exclude=exclude,
        json_errors=read("json-errors", parse_bool, False),
        ignore_unknown_query_parameters=read("ignore-unknown-query-parameters", parse_bool, False),
        query_param_unescape_plus=read("query-param-unescape-plus", parse_bool, False),
        any_types=read("any-types", parse_types, ()),
    )


def port_of_revision(deployment: Mapping[str, str], revision: Mapping[str, str]) -> int:
    """The port that a ReplicaSet's Pods listen on; 0 if it does not say.

    Kubernetes copies annotations to the current ReplicaSet alone, so while a rollout moves the
    port, the old one still names the old port. It never removes a copy, so only the key that the
    Deployment uses counts, and no other setting is read from there.
    """
    try:
        return parse_port(unquoted(revision.get(_key(deployment, "port") or "", "0")))
    except ValueError:
        return 0


def _check_spelling(annotations: Mapping[str, str], names: Sequence[str]) -> None:
    """Ignoring a misspelled key would remove the filter, or expose what it was to hide."""
    for key in sorted(annotations):
        prefix, _, typed = key.partition("/")
        close = difflib.get_close_matches(typed.lower(), _NAMES, n=1, cutoff=0.74)
        if close and close[0] in names and _key(annotations, close[0]) is None:
            raise Rejected(
                f"annotation {key} is not one that svcmirror knows",
                f"rename it {prefix}/{close[0]}",
                "BadAnnotation",
            )


def _key(annotations: Mapping[str, str], name: str) -> str | None:
    return next((prefix + name for prefix in _PREFIXES if prefix + name in annotations), None)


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
