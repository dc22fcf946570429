"""The health checks that a Pod declares."""

from adapters.controllers.kube2consul.keys import Declaration
from adapters.core.text import go_seconds
from adapters.registries.consul.agent_service import Check

_DEFAULT_INTERVAL = "10s"
_SHORTEST_TTL = 1.0  # It is renewed three times as often.


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def pod_checks(
    declaration: Declaration, pod_ip: str, container_id: str
) -> tuple[list[Check], list[str]]:
    """The checks, and the items of the `checks` table that describes them. Raises Rejected."""
    checks: list[Check] = []
    items: list[str] = []
    port = declaration.port

    def add_periodic(kind: str, value: str, item: str, *, timed: bool = True) -> None:
        interval = _duration(declaration, "CHECK_INTERVAL") or _DEFAULT_INTERVAL
        timeout = _duration(declaration, "CHECK_TIMEOUT") if timed else ""
        checks.append(Check(kind, value, interval, timeout))
        items.append(item)
        for key, duration in (("interval:", interval), ("timeout:", timeout)):
            if duration and not any(key in earlier for earlier in items):
                items.append(key + duration)

    if ttl := _duration(declaration, "CHECK_TTL", _SHORTEST_TTL):
        checks.append(Check("TTL", ttl))
        items.append(f"ttl:{ttl}")
    if path := declaration["CHECK_HTTP"]:
        # Anything else would run on into the port, or point the agent at another host.
        if not path.startswith(("/", "?")):
            raise declaration.fault("CHECK_HTTP", f"is {path!r}, not a path", "start it with /")
        add_periodic("HTTP", f"http://{host_port(pod_ip, port)}{path}", f"http:{path}")
    if declaration["CHECK_TCP"]:
        add_periodic("TCP", host_port(pod_ip, port), "tcp:ok")
    if command := declaration["CHECK_CMD"]:
        line = f"check-cmd {container_id} {port} {command}"
        add_periodic("Script", line, f"script:{command}", timed=False)
    if script := declaration["CHECK_SCRIPT"]:
        line = script.replace("$SERVICE_IP", pod_ip).replace("$SERVICE_PORT", str(port))
        add_periodic("Script", line, f"script:{script}")
    return checks, items


def _duration(declaration: Declaration, attribute: str, shortest: float = 0.001) -> str:
    text = declaration[attribute]
    if text and (go_seconds(text) or 0) < shortest:
        raise declaration.fault(
            attribute,
            f"is {text!r}, not a duration of {shortest:g}s or more",
            "write it like 10s or 1m30s",
        )
    return text
