"""An instance's properties, within the size that service-center takes."""

import hashlib
from collections.abc import Mapping

import orjson

from adapters.core.model import DIGEST_KEY, GUEST_KEY, OMITTED_KEY, Instance, OwnerMark, unmarked
from adapters.core.traffic import TRAFFIC_KEY

# The server reads 3 KiB of a change to them. The rest is for its wrapping and our last two keys.
_MAX_BYTES = 3 * 1024 - 100


def properties_of(instance: Instance, mark: OwnerMark) -> dict[str, str]:
    """Where they do not fit, the longest are left out: that costs less than the instance."""
    optional = instance.flat_metadata()
    required = mark.metadata(instance.source)
    if GUEST_KEY in optional:
        required[GUEST_KEY] = optional[GUEST_KEY]
    properties = optional | required
    if (excess := len(orjson.dumps(properties)) - _MAX_BYTES) > 0:
        dispensable = optional.keys() - required - {TRAFFIC_KEY}
        sizes = sorted((_size(key, optional[key]), key) for key in dispensable)
        listed = len(sizes)
        while excess > 0 and sizes:
            size, key = sizes.pop()
            del properties[key]
            excess -= size
        properties[OMITTED_KEY] = str(listed - len(sizes))
    digest = hashlib.sha256(orjson.dumps(properties, option=orjson.OPT_SORT_KEYS))
    return properties | {DIGEST_KEY: digest.hexdigest()[:12]}


def metadata_in(properties: Mapping[str, str]) -> dict[str, str]:
    """Without what `properties_of` adds."""
    added = (DIGEST_KEY, OMITTED_KEY)
    return {key: value for key, value in unmarked(properties).items() if key not in added}


def _size(key: str, value: str) -> int:
    return len(orjson.dumps({key: value})) - len("{}") + len(",")
