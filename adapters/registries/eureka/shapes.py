"""Turns an Instance into a Eureka record, in either of two shapes, and back."""

import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from adapters.core.errors import Rejected
from adapters.core.model import (
    MANAGEMENT_PATH_KEY,
    MANAGEMENT_PORT_KEY,
    MANAGEMENT_SCHEME_KEY,
    PROTOCOL_KEY,
    Instance,
    Outline,
    OwnerMark,
    Record,
    record_id,
    unmarked,
)
from adapters.core.sharing import shared, shared_mapping
from adapters.registries.eureka.registration import Lease, Port, Registration

Shape = Callable[[Instance, OwnerMark, Lease], Record[Registration]]

_DEFAULT_MANAGEMENT_PATH = "/actuator"
_UNUSED_PORT = Port()
# Eureka splits a virtual address at commas, and the name is part of every URL.
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_ORIGIN = re.compile(r"^https?://[^/]*")
_PORT_NUMBER = re.compile(r"[1-9][0-9]{0,4}")
# Eureka stores these, and then serves the whole registry as XML that no strict reader accepts.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_A_KEY = re.compile(r"^$|^@class$|:")


class _Common(NamedTuple):
    """The part of a standard record that does not depend on its address."""

    app: str
    metadata: Mapping[str, str]
    scheme: str
    port: Port
    secure_port: Port
    health_scheme: str
    health_port: str
    health_path: str


def standard(instance: Instance, mark: OwnerMark, lease: Lease) -> Record[Registration]:
    """What a Spring Cloud application at that address would register."""
    common = _common(instance.outline(), mark)
    # Spring puts the host name into a URL as it is.
    host = f"[{instance.address}]" if ":" in instance.address else instance.address
    home_url = f"{common.scheme}://{host}:{instance.port}/"
    health_url = f"{common.health_scheme}://{host}:{common.health_port}/{common.health_path}"
    is_health_secure = common.health_scheme == "https"
    content = Registration(
        app=common.app,
        host=host,
        ip=instance.address,
        port=common.port,
        secure_port=common.secure_port,
        metadata=common.metadata,
        lease=lease,
        vip=instance.name,
        secure_vip=instance.name,
        home_url=home_url,
        status_url=home_url,
        health_url="" if is_health_secure else health_url,
        secure_health_url=health_url if is_health_secure else "",
    )
    return Record(record_id(mark, instance), instance.source, content, instance.address)


def eurekamirror(instance: Instance, mark: OwnerMark, lease: Lease) -> Record[Registration]:
    """What Istio's eurekamirror registered, with our mark.

    It has no virtual address: one would make Spring callers dial the cluster's own host name.
    """
    source = instance.source
    content = Registration(
        app=_app(instance),
        host=sys.intern(f"{source.name}.{source.namespace}.svc.cluster.local"),
        ip=instance.address,
        port=shared(Port(instance.port, enabled=True)),
        secure_port=_UNUSED_PORT,
        metadata=shared_mapping({PROTOCOL_KEY: "tcp", **_metadata(instance, mark)}),
        lease=lease,
    )
    instance_id = f"{instance.name}-{instance.address}-{instance.port}"
    return Record(instance_id, source, content, instance.address)


def instance_of(record: Record[Registration]) -> Instance:
    """The instance that a stored record of either shape was made from."""
    content = record.content
    port = content.port.number
    health_url = content.health_url or content.secure_health_url
    instance = Instance(
        source=record.source,
        # `app` is in upper case. A record without a virtual address has the name in its id.
        name=content.vip or record.id.removesuffix(f"-{content.ip}-{port}"),
        address=content.ip,
        port=port,
        secure=content.secure_port.enabled,
        protocol=content.metadata.get(PROTOCOL_KEY, ""),
        health_path=_ORIGIN.sub("", health_url) or None,
    )
    return instance.with_flat_metadata(unmarked(content.metadata))


@functools.lru_cache(maxsize=256)  # The Pods of one Service come in a row.
def _common(outline: Outline, mark: OwnerMark) -> _Common:
    instance = outline.at("")
    metadata = shared_mapping(_metadata(instance, mark))
    scheme = "https" if instance.secure else "http"
    # The health URL is under the actuator that Spring Boot Admin derives from the metadata.
    own_scheme = metadata.get(MANAGEMENT_SCHEME_KEY, "").lower()
    own_port = metadata.get(MANAGEMENT_PORT_KEY, "")
    actuator = quote(metadata.get(MANAGEMENT_PATH_KEY) or _DEFAULT_MANAGEMENT_PATH, safe="/%")
    path = _checked(instance.health_path or f"{actuator.rstrip('/')}/health", "the health path")
    return _Common(
        app=_app(instance),
        metadata=metadata,
        scheme=scheme,
        # Prometheus reads this number even when the port is disabled.
        port=shared(Port(instance.port, enabled=not instance.secure)),
        secure_port=shared(Port(instance.port, enabled=True)) if instance.secure else _UNUSED_PORT,
        health_scheme=own_scheme if own_scheme in ("http", "https") else scheme,
        health_port=own_port if _PORT_NUMBER.fullmatch(own_port) else str(instance.port),
        health_path=path.removeprefix("/"),
    )


def _app(instance: Instance) -> str:
    if not _NAME.fullmatch(instance.name):
        raise Rejected(
            f"{instance.name!r} cannot be the name of a Eureka application",
            "use letters, digits, '_', '-' and '.' in svcmirror/name or --name-template",
        )
    return sys.intern(instance.name.upper())


def _metadata(instance: Instance, mark: OwnerMark) -> dict[str, str]:
    metadata = instance.flat_metadata()
    if instance.protocol:
        metadata.setdefault(PROTOCOL_KEY, instance.protocol)
    for key, value in metadata.items():
        if _NOT_A_KEY.search(key):
            raise Rejected(f"{key!r} cannot be a key of Eureka's metadata", "rename it")
        if not (key.isprintable() and value.isprintable()):
            _checked(key + value, f"the metadata {key!r}")
    return metadata | mark.metadata(instance.source)


def _checked(text: str, what: str) -> str:
    if _NOT_XML.search(text):
        raise Rejected(
            f"{what} holds a control character, which would break Eureka's XML for every reader",
            "remove the character",
        )
    return text
