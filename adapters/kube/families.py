"""IP families, as a Service's `ipFamilies` spells them."""

import re
from collections.abc import Collection, Iterable

_IPV4 = re.compile(r"[0-9.]+")


def family_of(address: str) -> str | None:
    """None for a host name."""
    if ":" in address:
        return "IPv6"
    return "IPv4" if _IPV4.fullmatch(address) else None


def in_families(addresses: Iterable[str], families: Collection[str]) -> list[str]:
    """A host name fits any family. A manifest may name no family, and then every address fits."""
    return [each for each in addresses if not families or family_of(each) in (None, *families)]
