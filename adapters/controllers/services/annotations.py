"""Reads a Service's annotations: ours, and those of consul-k8s's catalog sync.

The raw annotations go in. `Annotations` come out, with a Problem for each bad one, and go to
config.py.
"""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from adapters.controllers.names.owners import parse_namespaces
from adapters.controllers.services.address_modes.base import AddressMode
from adapters.controllers.services.address_modes.catalog import ADDRESS_MODES, parse_address_mode
from adapters.controllers.services.address_modes.stated import StatedAddressMode
from adapters.controllers.services.metadata import RESERVED_KEYS
from adapters.core import limits
from adapters.core.annotations import PREFIX, AnnotationSpec, closest_name, parse_annotations
from adapters.core.model import Problem
from adapters.core.redaction import redacted
from adapters.core.text import parse_bool, unquoted
from adapters.core.traffic import TRAFFIC_KEY, parse_percent
from adapters.registries.descriptor import exporting_registries

CONSUL_PREFIX = "consul.hashicorp.com/service-"
TARGETS = tuple(registry.name for registry in exporting_registries())

MAX_PATH_LENGTH = 1024
_MAX_IGNORED = 10  # Each is an Event.
_MAX_NUMBER = 65535  # Of a port, and of a weight in Consul.
_MAX_QUOTED = 80
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,254}")
_PORT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PATH = re.compile(r"/[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*")
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")


class PortChoice(NamedTuple):
    """A port's name or number, as an annotation gives it."""

    key: str  # That annotation.
    value: int | str

    @property
    def may_be_undeclared(self) -> bool:
        """consul-k8s registers any number, whether or not the Service has such a port."""
        return self.key.startswith(CONSUL_PREFIX)


@dataclass(frozen=True, slots=True)
class Annotations:
    """A Service's parsed annotations. A field is None or empty if it is unset or invalid."""

    enabled: bool | None = None
    targets: frozenset[str] | None = None
    name: str | None = None
    allow_namespaces: frozenset[str] = frozenset()
    port: PortChoice | None = None
    address_mode: AddressMode | None = None
    address: StatedAddressMode | None = None
    health_path: str | None = None
    tags: tuple[str, ...] = ()
    weight: int | None = None
    traffic: int | None = None  # In percent. A weight of 0 is read as 0 here.
    meta: Mapping[str, str] = field(default_factory=dict)

    faults: Mapping[str, Problem] = field(default_factory=dict)
    """By field. If there is any fault, no other field is used either, except a `traffic` of 0."""

    ignored: tuple[Problem, ...] = ()

    recovered: bool = False
    """They were worked out from stored records, and not read from the Service."""

    omitted: tuple[str, ...] = ()
    """The faulty fields that were left unset so that the others could be used."""


def parse_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError("write up to 255 letters, digits and '-', '_' or '.'")
    return text


def _parse_switch(text: str) -> bool:
    try:
        return parse_bool(text)
    except ValueError:
        raise ValueError('write "true" or "false"') from None


def _parse_number(text: str, least: int = 1) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text) and least <= int(text) <= _MAX_NUMBER):
        raise ValueError(f"write a whole number from {least} to {_MAX_NUMBER}")
    return int(text)


def _parse_port(text: str) -> int | str:
    if text.isdigit():
        return _parse_number(text)
    if not _PORT_NAME.fullmatch(text.lower()):
        raise ValueError("write the name or the number of one of the Service's ports")
    return text.lower()


def _parse_targets(text: str) -> frozenset[str]:
    targets = frozenset(text.lower().replace(",", " ").split())
    if not targets or not targets.issubset(TARGETS):
        raise ValueError(f"list some of {', '.join(TARGETS)}")
    return targets


def _parse_health_path(text: str) -> str:
    path = text if text.startswith("/") else f"/{text}"
    if "://" in text or not _PATH.fullmatch(path):
        raise ValueError("write a path such as /actuator/health, percent-encoded")
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"shorten it to {MAX_PATH_LENGTH} characters")
    return path


def _parse_tags(text: str) -> tuple[str, ...]:
    tags = [tag.strip().replace("\\,", ",") for tag in _UNESCAPED_COMMA.split(text)]
    if not all(tag.isprintable() for tag in tags):
        raise ValueError("write tags separated by commas, without control characters")
    distinct = dict.fromkeys(filter(None, tags), "")
    if not limits.fits(distinct):
        raise ValueError(f"keep the tags within {limits.LIMIT}")
    return tuple(distinct)


_CONSUL_KEYS = {
    f"{CONSUL_PREFIX}sync": AnnotationSpec("enabled", _parse_switch),
    f"{CONSUL_PREFIX}name": AnnotationSpec("name", parse_name),
    f"{CONSUL_PREFIX}port": AnnotationSpec("port", _parse_port),
    f"{CONSUL_PREFIX}tags": AnnotationSpec("tags", _parse_tags),
    f"{CONSUL_PREFIX}weight": AnnotationSpec("weight", _parse_number),
}
# consul-k8s ignores a bad value of these, so its users may have some.
_LENIENT_KEYS = (f"{CONSUL_PREFIX}sync", f"{CONSUL_PREFIX}weight")
_OUR_META = f"{PREFIX}meta."
_CONSUL_META = f"{CONSUL_PREFIX}meta-"
_NONE = Annotations()


@functools.cache
def _our_keys(modes: tuple[AddressMode, ...]) -> Mapping[str, AnnotationSpec]:
    parsers: dict[str, Callable[[str], Any]] = {
        "enabled": _parse_switch,
        "targets": _parse_targets,
        "name": parse_name,
        "allow-namespaces": parse_namespaces,
        "port": _parse_port,
        "address-mode": functools.partial(parse_address_mode, modes=modes),
        "address": StatedAddressMode.parse,
        "health-path": _parse_health_path,
        "tags": _parse_tags,
        "weight": functools.partial(_parse_number, least=0),
        "traffic": parse_percent,
    }
    return {
        PREFIX + name: AnnotationSpec(name.replace("-", "_"), parse)
        for name, parse in parsers.items()
    }


def read_annotations(
    raw: Mapping[str, str], *, consul: bool = False, modes: tuple[AddressMode, ...] = ADDRESS_MODES
) -> Annotations:
    """Never raises. Where both set a field, our annotation wins over consul-k8s's."""
    if not raw:
        return _NONE
    ours = _our_keys(modes)
    values, invalid, keys = parse_annotations(raw, {**ours, **_CONSUL_KEYS} if consul else ours)
    if "port" in values:
        values["port"] = PortChoice(keys["port"], values["port"])
    if values.get("weight") == 0:  # Most callers ignore weights, so only a drain obeys it.
        values |= {"weight": None, "traffic": 0}
    faults: dict[str, Problem] = {}
    ignored: list[Problem] = []
    for name, (key, text, error) in invalid.items():
        problem = Problem("InvalidAnnotation", f"{key} is {_quoted(text)}", error)
        if key in _LENIENT_KEYS:
            ignored.append(problem._replace(cause=f"{problem.cause}, which is ignored"))
        else:
            faults[name] = problem

    if "address" in values and "address_mode" in values:
        cause = f"{PREFIX}address and {PREFIX}address-mode are both set"
        faults["address"] = Problem("InvalidAnnotation", cause, "remove one of them")

    for key in sorted(raw):
        if key.startswith("svcmirror") and key not in ours and not key.startswith(_OUR_META):
            meant, problem = _unknown_key(key, ours)
            if meant is None or meant in values:
                ignored.append(problem)
            else:
                faults.setdefault(meant, problem)

    meta = (_with_prefix(raw, _CONSUL_META) if consul else {}) | _with_prefix(raw, _OUR_META)
    for key in sorted(RESERVED_KEYS.intersection(meta)):
        ignored.append(_reserved(_OUR_META if _OUR_META + key in raw else _CONSUL_META, key))
    if not limits.fits(meta):
        faults["meta"] = _too_much_meta(meta)
    return Annotations(**values, meta=meta, faults=faults, ignored=tuple(ignored[:_MAX_IGNORED]))


def texts_meant_for(name: str, raw: Mapping[str, str]) -> list[str]:
    """The values of one of our annotations, and of the keys that probably misspell it."""
    return [
        unquoted(text)
        for key, text in raw.items()
        if key.startswith("svcmirror") and closest_name(key, [name])
    ]


def _reserved(prefix: str, key: str) -> Problem:
    cause = f"{prefix}{key} is ignored, since svcmirror writes that entry itself"
    mend = f"use {PREFIX}traffic" if key == TRAFFIC_KEY else "remove it, or choose another key"
    return Problem("ReservedMetadata", cause, mend)


def _too_much_meta(meta: Mapping[str, str]) -> Problem:
    longest, _ = max(meta.items(), key=limits.size)
    cause = (
        f"its meta annotations take {limits.size([*meta, *meta.values()])} bytes "
        f"in {len(meta)} entries, of which {_quoted(longest)} is the longest"
    )
    return Problem("InvalidAnnotation", cause, f"keep them within {limits.LIMIT}")


def _unknown_key(key: str, known: Mapping[str, AnnotationSpec]) -> tuple[str | None, Problem]:
    """The field that the key probably meant, if any. Ignoring a typo would undo that setting."""
    names = [each.removeprefix(PREFIX) for each in known]
    cause = f"{_quoted(key)} is not an annotation that svcmirror knows"
    if name := closest_name(key, names):
        meant = PREFIX + name
        return known[meant].field, Problem("InvalidAnnotation", cause, f"rename it {meant}")
    mend = f"remove it, or use {PREFIX} with one of {', '.join(names)}, meta.<key>"
    return None, Problem("UnknownAnnotation", f"{cause}, and is ignored", mend)


def _with_prefix(raw: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {
        key.removeprefix(prefix): value.strip()
        for key, value in raw.items()
        if key.startswith(prefix) and key != prefix
    }


def _quoted(text: str) -> str:
    text = redacted(text)  # First: a login that is cut in two is no longer recognised.
    return repr(text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}...")
