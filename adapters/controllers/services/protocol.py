"""What a port speaks, by Istio's conventions."""

from adapters.kube.objects import ServicePort

HTTP = frozenset({"http", "https", "http2"})
SECURE = frozenset({"https", "tls"})

_KNOWN = HTTP | SECURE | {"grpc", "http_proxy", "tcp", "udp", "mongo", "mysql", "redis"}
_KUBERNETES_NAMES = {
    "kubernetes.io/h2c": "http2",
    "kubernetes.io/ws": "http",
    "kubernetes.io/wss": "https",
}
_SERVER_SPEAKS_FIRST = frozenset({25, 53, 3306, 27017})


def protocol_of(port: ServicePort) -> str:
    """Istio's name in lower case; empty if the port does not say."""
    if port.protocol == "UDP":
        return "udp"
    hint = (port.app_protocol or port.name).lower()
    if hint in _KUBERNETES_NAMES:
        return _KUBERNETES_NAMES[hint]
    if hint.startswith("grpc-web"):
        return "grpc-web"
    if (prefix := hint.partition("-")[0]) in _KNOWN:
        return prefix
    return "tcp" if port.port in _SERVER_SPEAKS_FIRST else ""
