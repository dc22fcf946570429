"""Expands the command lines of the tools that svcmirror replaces into ordinary settings."""

import enum
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from adapters.errors import BadSetting
from adapters.text import parse_bool


class Tool(enum.Enum):
    EUREKAMIRROR = enum.auto()
    KUBE2CONSUL = enum.auto()
    BRIDGE = enum.auto()
    TRANSFLECT = enum.auto()


class Flag(NamedTuple):
    tool: Tool | None  # None: a Go logging flag, which changes nothing here.
    valued: bool = True


_FLAGS = {
    "url": Flag(Tool.EUREKAMIRROR),
    "kube_master_url": Flag(Tool.KUBE2CONSUL),
    "checks": Flag(Tool.KUBE2CONSUL, valued=False),
    "pdm_controller_url": Flag(Tool.KUBE2CONSUL),
    "sc-addr": Flag(Tool.BRIDGE),
    "kube-config": Flag(Tool.BRIDGE),
    "ha": Flag(Tool.BRIDGE, valued=False),
    "a": Flag(Tool.TRANSFLECT),
    "i": Flag(Tool.TRANSFLECT, valued=False),
    "p": Flag(Tool.TRANSFLECT, valued=False),
    "ip": Flag(Tool.TRANSFLECT, valued=False),
    "pi": Flag(Tool.TRANSFLECT, valued=False),
    "plaintext": Flag(Tool.TRANSFLECT, valued=False),
    "lease-id": Flag(Tool.TRANSFLECT),
    "probes-port": Flag(Tool.TRANSFLECT),
    "metrics-port": Flag(Tool.TRANSFLECT),
    **dict.fromkeys(("v", "vmodule", "stderrthreshold"), Flag(None)),
    **dict.fromkeys(("logtostderr", "alsologtostderr", "log_as_json"), Flag(None, valued=False)),
}
_TRANSFLECT_VARIABLES = (
    "HTTP_PATH_PREFIX",
    "LEASE_ID",
    "LEASE_NAMESPACE",
    "METRICS_PORT",
    "PROBES_PORT",
)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


def takes_value(word: str, valued: Mapping[str, bool]) -> bool:
    """Whether the next word belongs to this one."""
    if not word.startswith("-") or "=" in word:
        return False
    name = word.lstrip("-")
    flag = _flag(name)
    return flag.valued if flag else valued.get(f"--{name}", False)


def expand(
    arguments: Sequence[str], environment: Mapping[str, str], valued: Mapping[str, bool]
) -> tuple[list[str], dict[str, Any]]:
    """The arguments that are left, and defaults by setting name, which ordinary options override.

    `valued` says of each of our options whether it takes a value.
    """
    rest: list[str] = []
    given: dict[str, str] = {}
    words = iter(["--version"] if list(arguments) == ["-v"] else arguments)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or not (_flag(name) or f"--{name}" in valued):
            rest.append(word)
            continue
        if takes_value(word, valued):
            if (following := next(words, None)) is None:
                raise BadSetting(f"{word} needs a value")
            equals, value = "=", following
        if _flag(name):
            given[name] = value if equals else "true"
        elif not valued[f"--{name}"]:
            rest += [f"--{name}"] if not equals or _boolean(name, value) else []
        elif (name, value) == ("log-format", "std"):
            given[name] = value
        else:
            rest.append(f"--{name}={value}")

    tools = {flag.tool for name in given if (flag := _flag(name))}
    if "--transcode-grpc" in rest or _is_on("SVCMIRROR_TRANSCODE_GRPC", environment):
        if "log-format" in given or any(map(environment.get, _TRANSFLECT_VARIABLES)):
            tools.add(Tool.TRANSFLECT)
    elif Tool.TRANSFLECT in tools:
        raise BadSetting("transflect's flags work only beside --transcode-grpc: add that")
    if tools:  # To Go's flag package, an empty value is no value.
        rest = [word for word in rest if word not in ("--namespace=", "--kubeconfig=")]

    defaults: dict[str, Any] = {"log_format": "text"} if "log-format" in given else {}
    for tool, settings_of in _TOOLS.items():
        if tool in tools:
            defaults |= {k: v for k, v in settings_of(given, environment).items() if v}
    return rest, defaults


def _eurekamirror(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    namespace = environment.get("POD_NAMESPACE")
    return {
        "to_eureka": given["url"] and f"{given['url'].strip().rstrip('/')}/eureka/v2",
        "eureka_shape": "eurekamirror",
        "namespace": namespace and [namespace],
    }


def _kube2consul(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    server = given.get("kube_master_url", "")
    return {
        "consul_agent": "http://127.0.0.1:8500",
        "kube_server": _VARIABLE.sub(lambda m: environment.get(m[1] or m[2], ""), server),
        "consul_service_checks": _is_on("checks", given),
        "pdm_url": given.get("pdm_controller_url"),
    }


def _bridge(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    address = given.get("sc-addr") or "localhost:30100"
    election = {
        "leader_elect": True,
        "lease_namespace": "istio-system",
        "lease_name": "servicecenter2mesh",
    }
    return {
        "from_servicecomb": address if "://" in address else f"http://{address}",
        "import_shape": "servicecomb-bridge",
        "kubeconfig": given.get("kube-config"),
        "servicecomb_project": environment.get("CSE_PROJECT_ID"),
        **(election if _is_on("ha", given) else {}),
    }


def _transflect(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    probes = given.get("probes-port") or environment.get("PROBES_PORT") or "8080"
    metrics = given.get("metrics-port") or environment.get("METRICS_PORT") or "9090"
    return {
        "use_ingress": any(_is_on(name, given) for name in ("i", "ip", "pi")),
        "grpc_plaintext": any(_is_on(name, given) for name in ("p", "ip", "pi", "plaintext")),
        "address": given.get("a"),
        "http_path_prefix": environment.get("HTTP_PATH_PREFIX"),
        "listen": [f":{port}" for port in dict.fromkeys([probes, metrics])],
        "leader_elect": True,
        "lease_name": "transflect-leader",
        "lease_namespace": environment.get("LEASE_NAMESPACE") or "transflect",
        "lease_identity": given.get("lease-id") or environment.get("LEASE_ID"),
        "lease_duration": "20s",
    }


_TOOLS = {
    Tool.EUREKAMIRROR: _eurekamirror,
    Tool.KUBE2CONSUL: _kube2consul,
    Tool.BRIDGE: _bridge,
    Tool.TRANSFLECT: _transflect,
}


def _flag(name: str) -> Flag | None:
    return _FLAGS.get(name) or (Flag(None) if name.startswith("log_") else None)


def _is_on(name: str, values: Mapping[str, str]) -> bool:
    return bool(values.get(name)) and _boolean(name, values[name])


def _boolean(name: str, text: str) -> bool:
    try:
        return parse_bool(text)
    except ValueError as error:
        raise BadSetting(f"{name}: {error}") from None
