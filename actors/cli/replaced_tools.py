"""Expands the command lines of the tools that svcmirror replaces into ordinary settings."""

import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from actors.cli.command_line import CommandLine, repeated
from adapters.core.errors import BadSetting
from adapters.core.text import parse_bool
from adapters.core.variables import is_service_link


class Tool(enum.Enum):
    """A tool whose command line svcmirror accepts. BRIDGE is ServiceComb's Istio bridge."""

    EUREKAMIRROR = enum.auto()
    KUBE2CONSUL = enum.auto()
    BRIDGE = enum.auto()
    TRANSFLECT = enum.auto()


class Flag(NamedTuple):
    """One flag of a replaced tool."""

    tool: Tool | None  # None: a Go logging flag, which changes nothing here.
    sets: str = ""  # The settings that take its value, separated by spaces.
    valued: bool = True


_GO_LOGGING = (
    *("v", "vmodule", "stderrthreshold", "log_dir", "log_backtrace_at", "log_file"),
    *("log_file_max_size", "log_caller", "log_output_level", "log_stacktrace_level", "log_target"),
    *("log_rotate", "log_rotate_max_age", "log_rotate_max_backups", "log_rotate_max_size"),
)
_GO_LOGGING_SWITCHES = ("logtostderr", "alsologtostderr", "log_as_json")
_FLAGS = {
    "url": Flag(Tool.EUREKAMIRROR, "to_eureka"),
    "kube_master_url": Flag(Tool.KUBE2CONSUL, "kube_server"),
    "checks": Flag(Tool.KUBE2CONSUL, "consul_service_checks", valued=False),
    "pdm_controller_url": Flag(Tool.KUBE2CONSUL, "pdm_url"),
    "sc-addr": Flag(Tool.BRIDGE, "from_servicecomb"),
    "kube-config": Flag(Tool.BRIDGE, "kubeconfig"),
    "ha": Flag(Tool.BRIDGE, "leader_elect", valued=False),
    "a": Flag(Tool.TRANSFLECT, "address"),
    "i": Flag(Tool.TRANSFLECT, "use_ingress", valued=False),
    "p": Flag(Tool.TRANSFLECT, "grpc_plaintext", valued=False),
    "ip": Flag(Tool.TRANSFLECT, "use_ingress grpc_plaintext", valued=False),
    "pi": Flag(Tool.TRANSFLECT, "use_ingress grpc_plaintext", valued=False),
    "plaintext": Flag(Tool.TRANSFLECT, "grpc_plaintext", valued=False),
    "lease-id": Flag(Tool.TRANSFLECT, "lease_identity"),
    "probes-port": Flag(Tool.TRANSFLECT, "listen"),
    "metrics-port": Flag(Tool.TRANSFLECT, "listen"),
    **dict.fromkeys(_GO_LOGGING, Flag(None)),
    **dict.fromkeys(_GO_LOGGING_SWITCHES, Flag(None, valued=False)),
}
_TRANSFLECT_VARIABLES = (
    "HTTP_PATH_PREFIX",
    "LEASE_ID",
    "LEASE_NAMESPACE",
    "METRICS_PORT",
    "PROBES_PORT",
)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_OPTION = re.compile(r"--?[A-Za-z]")


def _name(option: str) -> str:
    return "namespace" if option == "-n" else option.lstrip("-")


def takes_value(word: str, valued: Mapping[str, bool]) -> bool:
    """Whether the next word belongs to this one."""
    if not word.startswith("-") or "=" in word:
        return False
    name = _name(word)
    return _FLAGS[name].valued if name in _FLAGS else valued.get(f"--{name}", False)


def expand(
    arguments: Sequence[str], environment: Mapping[str, str], valued: Mapping[str, bool]
) -> CommandLine:
    """`valued` says of each of our options whether it takes a value. Raises BadSetting."""
    words = list(_with_values(["--version"] if list(arguments) == ["-v"] else arguments, valued))
    given = _flags_and_switches(words, valued)
    spelled = {word.name: word.text for word in words if word.name in _FLAGS}
    tools = {tool for name in spelled if (tool := _FLAGS[name].tool)}
    if any(word.text == "-consul-agent" for word in words):
        tools.add(Tool.KUBE2CONSUL)
    if spelled and not tools:
        raise BadSetting(
            f"{next(iter(spelled.values()))} is a Go logging flag, which is accepted only beside "
            "a replaced tool's flags: use --log-level"
        )
    if tools:  # To Go's flag package, an empty value is no value.
        words = [word for word in words if word.value != ""]

    rest: list[str] = []
    switched_off = []
    std_log = False
    for text, name, value in words:
        if value is None:
            rest.append(text)
        elif name in _FLAGS:
            continue
        elif (name, value) == ("log-format", "std"):
            std_log = True
            rest.append("--log-format=text")
        elif valued[f"--{name}"]:
            rest.append(f"--{name}={value}")
        elif _boolean(name, value):
            rest.append(f"--{name}")
        else:
            switched_off.append(name.replace("-", "_"))

    transcodes = given.get("transcode-grpc") or environment.get("SVCMIRROR_TRANSCODE_GRPC")
    if transcodes and _boolean("--transcode-grpc", transcodes):
        if std_log or _transflect_variables(environment):
            tools.add(Tool.TRANSFLECT)
    elif Tool.TRANSFLECT in tools:
        raise BadSetting("transflect's flags work only beside --transcode-grpc: add that")

    defaults: dict[str, Any] = {}
    for tool, settings_of in _TOOLS.items():
        if tool in tools:
            defaults |= {k: v for k, v in settings_of(given, environment).items() if v}
    flags = {s: text for n, text in spelled.items() if given[n] for s in _FLAGS[n].sets.split()}
    return CommandLine(rest, switched_off, defaults, flags)


class _Word(NamedTuple):
    text: str  # As typed, without its value.
    name: str = ""
    value: str | None = None  # None: it is no flag or long option that we know.


def _with_values(arguments: Sequence[str], valued: Mapping[str, bool]) -> Iterator[_Word]:
    words = iter(arguments)
    for word in words:
        text, equals, value = word.partition("=")
        name = _name(text)
        if name == text or not (name in _FLAGS or f"--{name}" in valued):
            if word.startswith("-n"):  # click would read a mistyped -nodes as the namespace "odes".
                raise BadSetting(f"{text} is not an option: for a namespace, write -n NAME")
            yield _Word(word)
        elif not takes_value(word, valued):
            yield _Word(text, name, value if equals else "true")
        elif (following := next(words, None)) is None:
            raise BadSetting(f"{word} needs a value")
        elif _OPTION.match(following):
            option = following.partition("=")[0]
            raise BadSetting(f"{word} needs a value, but is followed by the option {option}")
        else:
            yield _Word(text, name, following)


def _flags_and_switches(words: Sequence[_Word], valued: Mapping[str, bool]) -> dict[str, str]:
    """Their values by name. Only the logging flags, which change nothing, may have two."""
    given: dict[str, str] = {}
    for text, name, value in words:
        flag = _FLAGS.get(name)
        if value is None or (not flag and valued[f"--{name}"]):
            continue
        if given.setdefault(name, value) != value and (not flag or flag.tool):
            raise repeated(text, flag.sets if flag else name)
    return given


def _eurekamirror(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    namespace = environment.get("POD_NAMESPACE")
    return {
        "to_eureka": given["url"] and f"{given['url'].strip().rstrip('/')}/eureka/v2",
        "eureka_shape": "eurekamirror",
        "namespace": namespace and [namespace],
    }


def _kube2consul(given: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, Any]:
    def lookup(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) not in environment:
            raise BadSetting(f"-kube_master_url names the variable {name}, which is not set")
        return environment[name]

    return {
        "consul_agent": "http://127.0.0.1:8500",
        "kube_server": _VARIABLE.sub(lookup, given.get("kube_master_url", "")),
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
    environment = _transflect_variables(environment)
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


def _transflect_variables(environment: Mapping[str, str]) -> dict[str, str]:
    found = {name: environment.get(name, "") for name in _TRANSFLECT_VARIABLES}
    return {name: text for name, text in found.items() if text and not is_service_link(name, text)}


def _is_on(name: str, values: Mapping[str, str]) -> bool:
    return bool(values.get(name)) and _boolean(name, values[name])


def _boolean(name: str, text: str) -> bool:
    try:
        return parse_bool(text)
    except ValueError as error:
        raise BadSetting(f"{name}: {error}") from None
