"""Which of a Service's labels and `meta.<key>` entries are published."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from adapters.controllers.services.address_modes.base import MODE_KEY
from adapters.core.credential_keys import is_likely_credential
from adapters.core.model import DIGEST_KEY, GUEST_KEY, MARK_KEYS, OMITTED_KEY
from adapters.core.text import unquoted
from adapters.core.traffic import TRAFFIC_KEY

ZONE_KEY = "zone"

# Load balancers act on these keys, so a Pod's label must not set them by accident.
_NOT_FROM_LABELS = frozenset({ZONE_KEY, "weight"})
# We read these back, so only we write them.
RESERVED_KEYS = frozenset({*MARK_KEYS, DIGEST_KEY, GUEST_KEY, MODE_KEY, OMITTED_KEY, TRAFFIC_KEY})
_PATTERN = re.compile(r"[A-Za-z0-9_./*?!\[\]-]+")


def parse_pattern(text: str) -> str:
    """Refuses a pattern that can match no key: the key that was meant would be published."""
    if not _PATTERN.fullmatch(pattern := unquoted(text)):
        raise ValueError(
            f"{text!r} can match no key: write one key, with * for any text, "
            "and repeat the option for another"
        )
    return pattern


@dataclass(frozen=True, slots=True)
class MetadataFilter:
    """The patterns of `--metadata-exclude`. Keys that match, in any letter case, are left out."""

    patterns: tuple[str, ...] = ()

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        """Labels were not written for a registry, so likely credentials are left out as well."""
        return {
            key: value
            for key, value in self.meta(labels).items()
            if key not in _NOT_FROM_LABELS and not is_likely_credential(key, value)
        }

    def meta(self, entries: Mapping[str, str]) -> Mapping[str, str]:
        if not self.patterns and RESERVED_KEYS.isdisjoint(entries):
            return entries
        return {key: value for key, value in entries.items() if not self._excludes(key)}

    def _excludes(self, key: str) -> bool:
        if key in RESERVED_KEYS:
            return True
        return any(fnmatchcase(key.lower(), pattern.lower()) for pattern in self.patterns)
