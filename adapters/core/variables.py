"""Tells our variables from misspellings of them, and from Kubernetes' service links."""

import difflib
import re
from collections.abc import Collection, Mapping

from adapters.core.errors import BadSetting

_LINK_NAME = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)")
_PREFIX = re.compile(r"SVCMIR+OR")
_RESEMBLANCE = 0.7  # Scripts have variables of their own, such as SVCMIRROR_VERSION.


def is_service_link(name: str, value: str) -> bool:
    """Whether the kubelet set it for a Service: one named `metrics` gives `METRICS_PORT`."""
    if name.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://")):
        return True
    return bool(_LINK_NAME.fullmatch(name))


def refuse_misspelled(environment: Mapping[str, str], known: Collection[str]) -> None:
    """Raises BadSetting for a variable that resembles a known one."""
    spellings = {_stem(name): name for name in known}
    for name, value in sorted(environment.items()):
        if name in known or not value or is_service_link(name, value):
            continue
        if close := difflib.get_close_matches(_stem(name), spellings, 1, _RESEMBLANCE):
            meant = spellings[close[0]]
            raise BadSetting(f"the variable {name} is not a setting: write {meant}, or unset it")


def _stem(name: str) -> str:
    """The letters and digits after our prefix; empty for a name without it."""
    letters = re.sub(r"[\W_]", "", name).upper()
    return letters[prefix.end() :] if (prefix := _PREFIX.match(letters)) else ""
