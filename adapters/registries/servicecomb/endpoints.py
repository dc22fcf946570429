"""ServiceComb's endpoint URLs, such as `rest://10.0.0.1:8443?sslEnabled=true`."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from adapters.core.conventions import first_protocol
from adapters.core.foreign import ForeignPort
from adapters.core.model import Instance, ObjectRef

_REST_PROTOCOLS = frozenset({"", "http", "https", "http2"})
_TLS = ("sslEnabled", "true")
_HTTP2 = ("protocol", "http2")


def endpoint_of(instance: Instance) -> str:
    scheme = "rest" if instance.protocol in _REST_PROTOCOLS else instance.protocol
    host = f"[{instance.address}]" if ":" in instance.address else instance.address
    query = [_TLS] if instance.secure else []
    if instance.protocol == "http2":
        query.append(_HTTP2)
    return f"{scheme}://{host}:{instance.port}?{urlencode(query)}".removesuffix("?")


def instance_at(endpoint: str, source: ObjectRef, name: str) -> Instance:
    """The inverse of `endpoint_of`."""
    scheme, _, rest = endpoint.partition("://")
    authority, _, query = rest.partition("?")
    host, _, port = authority.rpartition(":")
    secure = _TLS in parse_qsl(query)
    if scheme == "rest":
        scheme = "http2" if _HTTP2 in parse_qsl(query) else "https" if secure else "http"
    return Instance(source, name, host.strip("[]"), int(port), secure, scheme)


def parse_endpoint(endpoint: str) -> tuple[str, ForeignPort] | None:
    """Its host and port. The server takes any text as an endpoint: None if it names no port."""
    try:
        url = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
        host, port = url.hostname, url.port
    except ValueError:
        return None
    if not host or not port:
        return None
    protocol = "http" if url.scheme == "rest" else first_protocol(url.scheme)
    if protocol == "http" and _TLS in parse_qsl(url.query):
        protocol = "https"
    elif protocol == "http" and _HTTP2 in parse_qsl(url.query):
        protocol = "http2"
    return host, ForeignPort(port, protocol)
