"""What an instance's address and metadata mean, in whichever registry it is found."""

import functools
import ipaddress
import re
from collections.abc import Iterable, Mapping

from adapters.core.foreign import ForeignPort
from adapters.core.text import unquoted

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

PROTOCOLS = (
    *("http", "https", "http2", "grpc", "grpc-web"),
    *("tcp", "tls", "udp", "mongo", "mysql", "redis"),
)

_THIS_NETWORK = ipaddress.ip_network("0.0.0.0/8")
_BROADCAST = ipaddress.ip_address("255.255.255.255")
_LOCAL_NAME = re.compile(
    r"""
    (ip6-)?(localhost[46]?|loopback) | localhost[46]?\..* | .*\.localhost  # As in /etc/hosts.
    | .*\.(docker|containers|minikube|lima)\.internal  # A container's names for its own host.
    | (.*\.)?0x[0-9a-f]+  # Resolvers take it for an address, as in 0x7f000001.
    """,
    re.VERBOSE,
)
_PORT_NUMBER = re.compile(r"[0-9]{1,5}")


def ip_of(text: str) -> IpAddress | None:
    try:
        ip = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip


def canonical(address: str) -> str:
    """One spelling for each IP address and host name."""
    text = address.strip().lower().removesuffix(".")
    return str(ip_of(text) or text)


def family_of(ip: str) -> str:
    """In Kubernetes' spelling."""
    return "IPv6" if ":" in ip else "IPv4"


def is_local(address: str) -> bool:
    """True if another machine that dials this canonical address reaches itself, or nobody."""
    if (ip := ip_of(address)) is None:
        return bool(_LOCAL_NAME.fullmatch(address))
    is_nobody = ip.is_unspecified or ip.is_multicast or ip in _THIS_NETWORK or ip == _BROADCAST
    return is_nobody or ip.is_loopback or ip.is_link_local or "%" in address


def first_protocol(*words: str) -> str:
    """The first of them that Istio knows as a protocol, in lower case; empty if none is."""
    return next((word for word in map(_word, words) if word in PROTOCOLS), "")


def main_protocol(metadata: Mapping[str, str], *tags: str, default: str = "") -> str:
    """The protocol of an instance's main port. `default` is what the registry's fields say."""
    named = first_protocol(_value(metadata, "istio_protocol"), _value(metadata, "protocol"), *tags)
    if default:
        return named or default
    # Spring Cloud Consul writes `secure` for each web application, and says no more of its port.
    match named, _value(metadata, "secure"):
        case "" | "http", "true":
            return "https"
        case "", "false":
            return "http"
    return named


def with_grpc_port(
    ports: Iterable[ForeignPort], metadata: Mapping[str, str]
) -> tuple[ForeignPort, ...]:
    """Adds the port that grpc-spring names in `gRPC_port`, unless that number serves HTTPS."""
    ports, text = tuple(ports), _value(metadata, "grpc_port")
    number = int(text) if _PORT_NUMBER.fullmatch(text) else 0
    if not number or ForeignPort(number, "https") in ports:
        return ports
    return (*(port for port in ports if port.number != number), ForeignPort(number, "grpc"))


def _value(metadata: Mapping[str, str], key: str) -> str:
    return next((_word(value) for name, value in metadata.items() if _key(name) == key), "")


@functools.lru_cache(maxsize=1024)
def _key(text: str) -> str:
    """Consul takes no dot in a key, so one key has several spellings."""
    return re.sub(r"[.-]", "_", text.strip().lower())


def _word(text: str) -> str:
    return unquoted(text).lower()
