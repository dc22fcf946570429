"""A Pod's tags: tables such as `"base":{"protocol":"REST"}`.

ONAP's consumers parse these, so they match kube2consul's byte for byte, oddities included:
nothing is escaped, and a malformed last item leaves a comma behind.
"""

from collections.abc import Sequence

from adapters.controllers.kube2consul.keys import Declaration

PLANE_KEY = "network_plane_type"
_LABEL_WORDS = (PLANE_KEY, "visualRange")
_BALANCING_WORDS = ("lb_policy", "lb_server_params")
# Go's white space. Python's would also take four ASCII separators.
_SPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f")


def pod_tags(
    declaration: Declaration, check_items: Sequence[str], plane: str | None = None
) -> tuple[str, ...]:
    base, balancing, labels = [], [], [declaration["ROUTE_LABELS"]]
    for item in declaration["TAGS"].split(","):
        if any(word in item for word in _LABEL_WORDS):
            labels.append(item)
        elif any(word in item for word in _BALANCING_WORDS):
            balancing.append(item)
        else:
            base.append(item)
    if not any("visualRange" in item for item in labels):
        labels.append("visualRange:1")
    namespace = declaration["NAMESPACE"]
    tags = [
        table("base", _joined(base)),
        table("lb", _joined(balancing)),
        table("labels", _joined(labels)),
        table("metadata", declaration["META_DATA"]),
        namespace and f'"ns":{{"namespace":"{namespace}"}}',
        table("checks", ",".join(check_items).rstrip(",")),
    ]
    if plane is not None:
        tags = [tag for tag in tags if PLANE_KEY not in tag]
        tags.append(table("labels", _with_one_plane(_joined(labels), plane)))
    return tuple(filter(None, tags))


def table(name: str, items: str) -> str:
    """Empty if there are no items."""
    if not items:
        return ""
    body = ""
    *leading, last = items.split(",")
    for item, separator in [*((item, ",") for item in leading), (last, "")]:
        key, *values = (part.strip(_SPACE) for part in item.split(":"))
        if f'"{key}":' in body:
            body = body if separator else body.rstrip(",")
        elif len(values) == 1:
            body += f'"{key}":"{values[0]}"{separator}'
    return f'"{name}":{{{body}}}'


def dropped_items(items: str) -> list[str]:
    """Those that no table will hold."""
    return [item for item in items.split(",") if item.strip() and item.count(":") != 1]


def _joined(items: Sequence[str]) -> str:
    return ",".join(items).lstrip(",")


def _with_one_plane(labels: str, plane: str) -> str:
    before, after = labels.split(PLANE_KEY)[:2]
    _, comma, rest = after.partition(",")
    return f"{before}{PLANE_KEY}:{plane}{comma}{rest}"
