"""Reads a Service's annotations: ours, and those of consul-k8s's catalog sync."""

import difflib
import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from adapters.controllers.names.owners import parse_namespaces
from adapters.core import limits
from adapters.core.model import Problem
from adapters.core.redaction import redacted
from adapters.core.text import parse_bool, unquoted
from adapters.registries.descriptor import exporting_registries

PREFIX = "svcmirror/"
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


class AddressMode(enum.StrEnum):
    POD = "pod"
    CLUSTER_IP = "cluster-ip"
    NODE_PORT = "node-port"
    LOAD_BALANCER = "load-balancer"
    BY_TYPE = "by-type"


class PortChoice(NamedTuple):
    key: str  # The annotation that made it.
    value: int | str

    @property
    def may_be_undeclared(self) -> bool:
        """consul-k8s registers any number, whether or not the Service has such a port."""
        return self.key.startswith(CONSUL_PREFIX)


@dataclass(frozen=True, slots=True)
class Annotations:
    """None, or empty, where the Service says nothing or nothing readable."""

    enabled: bool | None = None
    targets: frozenset[str] | None = None
    name: str | None = None
    allow_namespaces: frozenset[str] = frozenset()
    port: PortChoice | None = None
    address_mode: AddressMode | None = None
    health_path: str | None = None
    tags: tuple[str, ...] = ()
    weight: int | None = None
    meta: Mapping[str, str] = field(default_factory=dict)

    faults: Mapping[str, Problem] = field(default_factory=dict)
    """By the field that was meant. With any, the others cannot be taken for the owner's wish."""

    ignored: tuple[Problem, ...] = ()

    recovered: bool = False
    """They were worked out from stored records, and not read from the Service."""


def parse_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError("write up to 255 letters, digits and '-', '_' or '.'")
    return text


def _parse_switch(text: str) -> bool:
    try:
        return parse_bool(text)
    except ValueError:
        raise ValueError('write "true" or "false"') from None


def _parse_number(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text) and 1 <= int(text) <= _MAX_NUMBER):
        raise ValueError(f"write a whole number from 1 to {_MAX_NUMBER}")
    return int(text)


def _parse_port(text: str) -> int | str:
    if text.isdigit():
        return _parse_number(text)
    if not _PORT_NAME.fullmatch(text.lower()):
        raise ValueError("write the name or the number of one of the Service's ports")
    return text.lower()


def _parse_address_mode(text: str) -> AddressMode:
    """Also as a Service's type is spelled: `NodePort`, `ClusterIP`."""
    for mode in AddressMode:
        if re.sub(r"[-_ ]", "", text.lower()) == mode.replace("-", ""):
            return mode
    raise ValueError(f"write one of {', '.join(AddressMode)}")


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


class _Key(NamedTuple):
    field: str
    parse: Callable[[str], Any]
    lenient: bool = False  # consul-k8s passes over a bad value, so its users may have some.


_OUR_KEYS = {
    f"{PREFIX}enabled": _Key("enabled", _parse_switch),
    f"{PREFIX}targets": _Key("targets", _parse_targets),
    f"{PREFIX}name": _Key("name", parse_name),
    f"{PREFIX}allow-namespaces": _Key("allow_namespaces", parse_namespaces),
    f"{PREFIX}port": _Key("port", _parse_port),
    f"{PREFIX}address-mode": _Key("address_mode", _parse_address_mode),
    f"{PREFIX}health-path": _Key("health_path", _parse_health_path),
    f"{PREFIX}tags": _Key("tags", _parse_tags),
    f"{PREFIX}weight": _Key("weight", _parse_number),
}
_CONSUL_KEYS = {
    f"{CONSUL_PREFIX}sync": _Key("enabled", _parse_switch, lenient=True),
    f"{CONSUL_PREFIX}name": _Key("name", parse_name),
    f"{CONSUL_PREFIX}port": _Key("port", _parse_port),
    f"{CONSUL_PREFIX}tags": _Key("tags", _parse_tags),
    f"{CONSUL_PREFIX}weight": _Key("weight", _parse_number, lenient=True),
}
_OUR_META = f"{PREFIX}meta."
_CONSUL_META = f"{CONSUL_PREFIX}meta-"
_NONE = Annotations()


def read_annotations(raw: Mapping[str, str], *, consul: bool = False) -> Annotations:
    """Never raises. Where both say something, ours wins over consul-k8s's."""
    if not raw:
        return _NONE
    values: dict[str, Any] = {}
    faults: dict[str, Problem] = {}
    ignored: list[Problem] = []
    for key, (name, parse, lenient) in (_OUR_KEYS | _CONSUL_KEYS if consul else _OUR_KEYS).items():
        # Templates leave empty values where nothing was set.
        if not (text := unquoted(raw.get(key, ""))) or name in values or name in faults:
            continue
        try:
            values[name] = PortChoice(key, parse(text)) if name == "port" else parse(text)
        except ValueError as error:
            problem = Problem("InvalidAnnotation", f"{key} is {_quoted(text)}", str(error))
            if lenient:
                ignored.append(problem._replace(cause=f"{problem.cause}, which is ignored"))
            else:
                faults[name] = problem

    for key in sorted(raw):
        if key.startswith("svcmirror") and key not in _OUR_KEYS and not key.startswith(_OUR_META):
            meant, problem = _unknown_key(key)
            if meant is None or meant in values:
                ignored.append(problem)
            else:
                faults.setdefault(meant, problem)

    meta = (_with_prefix(raw, _CONSUL_META) if consul else {}) | _with_prefix(raw, _OUR_META)
    if not limits.fits(meta):
        faults["meta"] = _too_much_meta(meta)
    return Annotations(**values, meta=meta, faults=faults, ignored=tuple(ignored[:_MAX_IGNORED]))


def _too_much_meta(meta: Mapping[str, str]) -> Problem:
    longest, _ = max(meta.items(), key=limits.size)
    cause = (
        f"its meta annotations take {limits.size([*meta, *meta.values()])} bytes "
        f"in {len(meta)} entries, of which {_quoted(longest)} is the longest"
    )
    return Problem("InvalidAnnotation", cause, f"keep them within {limits.LIMIT}")


def _unknown_key(key: str) -> tuple[str | None, Problem]:
    """Passing over a misspelled key would quietly undo the setting that it was meant to be."""
    names = [known.removeprefix(PREFIX) for known in _OUR_KEYS]
    cause = f"{_quoted(key)} is not an annotation that svcmirror knows"
    typed = key.rpartition("/")[2].lower()
    if close := difflib.get_close_matches(typed, names, n=1, cutoff=0.74):
        meant = f"{PREFIX}{close[0]}"
        return _OUR_KEYS[meant].field, Problem("InvalidAnnotation", cause, f"rename it {meant}")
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
