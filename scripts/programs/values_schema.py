"""The chart's schema, which refuses every value that the chart would ignore.

It follows from the daemon's options and from the shape of values.yaml. Only what a default cannot
show is written here. Of Kubernetes' own types it knows the fields' names, and leaves what is inside
those to the API server.
"""

import yaml

from actors.cli import commands

_NOT_FOR_VALUES = {"version", "kubeconfig", "context", "lease-identity"}
_SET_BY_THE_CHART = {"admin-listen", "leader-elect", "listen", "shard", "shards"}


def _typed(*types, **keywords):
    """Null is how Helm's users unset a value."""
    return {"type": [*types, "null"], **keywords}


def _closed(properties):
    return _typed("object", additionalProperties=False, properties=properties)


def _fields(names):
    return _closed({name: {} for name in names.split()})


def _list(items):
    return _typed("array", items=items)


_TEXTS = _typed("object", additionalProperties=_typed("string"))
_PEERS = _list(_fields("ipBlock namespaceSelector podSelector"))
# A resource is one of Kubernetes' own, or has a vendor's prefix.
_QUANTITIES = _typed(
    "object", propertyNames={"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"}
)
_SECURITY = """appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile
    windowsOptions"""

_BY_PATH = {
    "replicas": {"type": "integer", "minimum": 0},
    "shards": {"type": "integer", "minimum": 1},
    "statusPage.port": {
        "type": "integer",
        "minimum": 1024,
        "maximum": 65535,
        "not": {"const": 8080},
    },
    "image.tag": _typed("string", "number"),
    "image.digest": _typed("string", pattern="^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})?$"),
    "image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never", "", None]},
    "image.pullSecrets": _list(_fields("name")),
    "resources": _closed({"requests": _QUANTITIES, "limits": _QUANTITIES, "claims": {}}),
    "podMonitor.interval": _typed("string", pattern="^([0-9]+(ms|s|m|h))*$"),
    "networkPolicy.metricsFrom": _PEERS,
    "networkPolicy.egress": _list(
        _closed({"to": _PEERS, "ports": _list(_fields("port endPort protocol"))})
    ),
    "podSecurityContext": _fields(
        f"""{_SECURITY} fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups
        supplementalGroupsPolicy sysctls"""
    ),
    "securityContext": _fields(
        f"""{_SECURITY} allowPrivilegeEscalation capabilities privileged procMount
        readOnlyRootFilesystem"""
    ),
    "extraEnv": _list(_fields("name value valueFrom")),
    # A name, and one of many kinds of source.
    "extraVolumes": _list({"type": "object", "required": ["name"], "maxProperties": 2}),
    "extraVolumeMounts": _list(
        _fields("name mountPath mountPropagation readOnly recursiveReadOnly subPath subPathExpr")
    ),
    "tolerations": _list(_fields("effect key operator tolerationSeconds value")),
    "topologySpreadConstraints": _list(
        _fields(
            """labelSelector matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy
            topologyKey whenUnsatisfiable"""
        )
    ),
    "affinity": _fields("nodeAffinity podAffinity podAntiAffinity"),
}

# Helm gives every subchart `global`, and the value that its parent's `condition` names.
_FOR_A_PARENT_CHART = {"global": _typed("object"), "enabled": _typed("boolean")}


def values_schema(defaults: str):
    """`defaults` is the text of values.yaml."""
    options = _options()
    files = {name: {"type": "string"} for name in options if name.endswith("-file")}
    known = _BY_PATH | {"options": _closed(options), "secret.files": _closed(files)}

    def of_value(path, default):
        if path in known:
            return known[path]
        if default == {}:
            return _TEXTS  # Labels, annotations and the like.
        if isinstance(default, dict):
            return _closed({k: of_value(f"{path}.{k}".lstrip("."), v) for k, v in default.items()})
        return _typed(
            {bool: "boolean", int: "integer", str: "string", list: "array"}[type(default)]
        )

    schema = of_value("", yaml.safe_load(defaults))
    schema["properties"] |= _FOR_A_PARENT_CHART
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def _options():
    """svcmirror cannot tell a mistyped variable from none, so the chart must."""

    def of_option(option):
        if option.multiple:
            return {"type": "array"}
        # Never a map, which is what an option becomes when the next one is indented too far.
        return {"type": "boolean"} if option.is_flag else {"not": {"type": "object"}}

    options = {max(o.opts, key=len).removeprefix("--"): o for o in commands.daemon.params}
    hidden = _NOT_FOR_VALUES | _SET_BY_THE_CHART
    return {name: of_option(option) for name, option in options.items() if name not in hidden}
