"""Fits metadata to Consul's limits. Consul refuses a whole record for one invalid pair."""

import functools
import hashlib
import logging
import re
from collections.abc import Mapping

from adapters.core.errors import Rejected
from adapters.core.model import GRPC_PORT_KEY, GUEST_KEY, ObjectRef
from adapters.core.traffic import TRAFFIC_KEY

log = logging.getLogger(__name__)

WEIGHT_KEY = "weight"  # Where Spring Cloud LoadBalancer looks for it.
MAX_PAIRS = 64
MAX_VALUE_BYTES = 512
_MAX_KEY_LENGTH = 128
_HASH_LENGTH = 8
_FORBIDDEN_IN_KEY = re.compile(r"[^A-Za-z0-9_-]")
_RESERVED_PREFIX = re.compile(r"^consul-")
# Spring Boot Admin's keys have dots, which Consul forbids. It reads them with `-`, not with `_`.
_FOR_BOOT_ADMIN = {
    "management_scheme": "management-scheme",
    "management_address": "management-address",
    "management_port": "management-port",
    "management_context-path": "management-context-path",
    "health_path": "health-path",
}
_READ_BY_CLIENTS = frozenset({WEIGHT_KEY, GRPC_PORT_KEY, TRAFFIC_KEY, *_FOR_BOOT_ADMIN.values()})


def fitted(
    metadata: Mapping[str, str], fixed: Mapping[str, str], source: ObjectRef
) -> dict[str, str]:
    """`metadata` under keys that Consul takes, and `fixed` as it is. Raises Rejected."""
    meta: dict[str, str] = {}
    # A key that is valid as written is never displaced by another's rewritten form.
    for key in sorted(metadata, key=lambda key: (meta_key(key) != key, key)):
        if key in fixed:
            continue
        value, name = metadata[key], meta_key(key)
        if (size := _size(value)) > MAX_VALUE_BYTES:
            raise Rejected(
                f"the value of metadata key {key!r} has {size} bytes",
                f"shorten it to Consul's limit of {MAX_VALUE_BYTES}",
            )
        meta[_hashed(name, key) if name in meta or name in fixed else name] = value
    for name in meta.keys() & _FOR_BOOT_ADMIN:
        meta.setdefault(_FOR_BOOT_ADMIN[name], meta[name])
    by_need = sorted(meta, key=lambda name: name != GUEST_KEY and name not in _READ_BY_CLIENTS)
    if surplus := tuple(by_need[MAX_PAIRS - len(fixed) :]):
        # Too many labels are no reason to take a live endpoint away from its callers.
        _warn_once(source, surplus)
        for key in surplus:
            del meta[key]
    meta.update(fixed)
    return meta


def without_copies(meta: Mapping[str, str]) -> dict[str, str]:
    """Without the entries that `fitted` adds for Spring Boot Admin."""
    copies = {(copy, meta.get(name)) for name, copy in _FOR_BOOT_ADMIN.items()}
    return {key: value for key, value in meta.items() if (key, value) not in copies}


def is_valid(meta: Mapping[str, str]) -> bool:
    return len(meta) <= MAX_PAIRS and all(
        meta_key(key) == key and _size(value) <= MAX_VALUE_BYTES for key, value in meta.items()
    )


@functools.lru_cache(maxsize=4096)
def meta_key(key: str) -> str:
    name = _RESERVED_PREFIX.sub("consul_", _FORBIDDEN_IN_KEY.sub("_", key))
    return name if 0 < len(name) <= _MAX_KEY_LENGTH else _hashed(name, key)


def _hashed(name: str, key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:_HASH_LENGTH]
    return f"{name[: _MAX_KEY_LENGTH - _HASH_LENGTH - 1]}_{digest}"


def _size(value: str) -> int:
    return len(value) if value.isascii() else len(value.encode(errors="replace"))


@functools.lru_cache(maxsize=1024)
def _warn_once(source: ObjectRef, keys: tuple[str, ...]) -> None:
    log.warning(
        "metadata left out",
        extra={"object": str(source), "keys": keys, "cause": f"Consul takes {MAX_PAIRS} pairs"},
    )
