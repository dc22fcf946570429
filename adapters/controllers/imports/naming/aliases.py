"""`--import-alias`: the names that the operator chooses for imported services."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from adapters.core.text import unquoted

_ALIAS = re.compile(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?")
_GENERATED = re.compile(r".*-[0-9a-f]{10}")


class Alias(NamedTuple):
    """One `--import-alias`. Both parts are in lower case."""

    service: str  # `name`, or `app/name` for any app but the default one.
    name: str

    @classmethod
    def parse(cls, text: str) -> "Alias":
        service, _, name = (unquoted(part).lower() for part in unquoted(text).rpartition("="))
        if not (service and name):
            raise ValueError(f"{text!r} is not NAME=ALIAS: write it like ORDER_SERVICE=orders")
        if not _ALIAS.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a Service or a host: write up to 63 letters, digits and "
                "inner '-', starting with a letter"
            )
        if _GENERATED.fullmatch(name):
            raise ValueError(f"{name!r} ends like the hashed names, so it may clash: shorten it")
        return cls(service.removeprefix("default/"), name)


def by_service(aliases: Iterable[Alias]) -> dict[str, str]:
    """Raises ValueError if two clash."""
    names: dict[str, str] = {}
    services: dict[str, str] = {}
    for service, name in aliases:
        if (other := names.setdefault(service, name)) != name:
            raise ValueError(f"calls {service!r} both {other} and {name}: keep one")
        if (other := services.setdefault(name, service)) != service:
            raise ValueError(
                f"gives {name} to both {other!r} and {service!r}, which would mix their calls: "
                "give each its own"
            )
    return names
