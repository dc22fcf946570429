"""Tells our variables from misspellings of them, and from Kubernetes' service links."""

import difflib
import re
from collections.abc import Collection, Mapping

from adapters.core.errors import BadSetting

_LINK_NAME = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)")
_PREFIX = re.compile(r"SVCMIR+OR")
_RESEMBLANCE = 0.7
# What scripts that install, start or test svcmirror usually call their own variables.
_OF_SCRIPTS = re.compile(
    r"_.*|SVCMIRROR_(VERSION|IMAGE|TAG|URL|HOME|BIN|PYTHON|ARGS|OPTS|OPTIONS|FLAGS|TEST_\w+)"
)


def is_service_link(name: str, value: str) -> bool:
    """Whether the kubelet set it for a Service: one named `metrics` gives `METRICS_PORT`."""
    if name.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://")):
        return True
    return bool(_LINK_NAME.fullmatch(name))


def refuse_unknown(environment: Mapping[str, str], known: Collection[str]) -> None:
    """Raises BadSetting for a variable that has our prefix and means nothing."""
    spellings = {_stem(name): name for name in known}
    for name, value in sorted(environment.items()):
        is_unknown = value and _stem(name) and name not in known
        if not is_unknown or is_service_link(name, value) or _OF_SCRIPTS.fullmatch(name):
            continue
        close = difflib.get_close_matches(_stem(name), spellings, 1, _RESEMBLANCE)
        meant = spellings[close[0]] if close else "SVCMIRROR_ and the name of an option in --help"
        raise BadSetting(f"the variable {name} is not a setting: write {meant}, or unset it")


def _stem(name: str) -> str:
    """The letters and digits after our prefix; empty for a name without it."""
    letters = re.sub(r"[\W_]", "", name).upper()
    return letters[prefix.end() :] if (prefix := _PREFIX.match(letters)) else ""
