"""An instance's metadata as valid labels, so that a DestinationRule's subsets can select on it."""

import functools
import re
from collections.abc import Mapping

from adapters.controllers.imports.naming.names import is_host_name
from adapters.core.credential_keys import is_likely_credential
from adapters.core.foreign import ForeignInstance

Labels = tuple[tuple[str, str], ...]

_MAX_LENGTH = 63
_MAX_LABELS = 64
_INVALID = re.compile(r"[^A-Za-z0-9_.-]+")
# Istio acts on its own labels: they turn on mutual TLS, or route through another network.
_RESERVED = re.compile(r"svcmirror[-/]|([^/]*\.)?istio\.io/")


def instance_labels(instance: ForeignInstance) -> Labels:
    labels = _valid(instance.metadata)
    if instance.version:
        labels["version"] = label_value(instance.version)
    kept = sorted(labels, key=lambda key: (key != "version", key))[:_MAX_LABELS]
    return tuple(sorted((key, labels[key]) for key in kept))


def bridge_labels(instance: ForeignInstance) -> Labels:
    return ("instanceId", label_value(instance.id)), ("name", label_value(instance.machine))


def label_value(text: str) -> str:
    return _INVALID.sub("-", text).strip("-_.")[:_MAX_LENGTH].rstrip("-_.")


def _valid(metadata: Mapping[str, str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for original, value in sorted(metadata.items()):
        key = "" if is_likely_credential(original, value) else _label_key(original)
        # A key that was valid all along is never displaced by one rewritten to look like it.
        if key and (key == original or key not in labels):
            labels[key] = label_value(value)
    return labels


@functools.lru_cache(maxsize=4096)
def _label_key(text: str) -> str:
    prefix, slash, rest = text.partition("/")
    name = label_value(rest)
    key = f"{prefix}/{name}" if slash and name and is_host_name(prefix) else label_value(text)
    return "" if _RESERVED.match(key) else key
