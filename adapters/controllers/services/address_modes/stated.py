"""The modes for an address that the Service states: `svcmirror/address`, or its external name.

Nobody names these in `svcmirror/address-mode`. `Policy.mode_of` chooses them.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from adapters.controllers.services.address_modes.base import (
    AddressMode,
    ServiceContext,
    SharedAddress,
    proxy_port,
)
from adapters.controllers.services.port_roles import speaks_grpc
from adapters.controllers.services.protocol import HTTP, protocol_of
from adapters.core.conventions import ip_of, is_local
from adapters.core.errors import Rejected
from adapters.core.model import GRPC_PORT_KEY, Instance
from adapters.kube.objects import Service, ServicePort

_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 80, "grpcs": 443, "tcp": None, "tls": None}
_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
# A last label that is a number makes it a mistyped IP address.
_HOST_NAME = re.compile(rf"(?=.{{1,253}}\Z)(?:{_LABEL}\.)*(?![0-9]+\Z|0x){_LABEL}")
_WRITE_IT = "write host:port or a URL, such as cart.example.com:8080 or https://cart.example.com"


@dataclass(frozen=True)
class StatedAddressMode(AddressMode):
    """Registers the one address in `svcmirror/address`."""

    name = "address"
    is_proxied = True
    is_named_in_records = True

    host: str
    port: int
    scheme: str = ""  # Empty if it speaks what the Service's port does.

    @classmethod
    def parse(cls, text: str) -> "StatedAddressMode":
        """Raises ValueError."""
        if not re.fullmatch(r"[!-~]+", text):  # urlsplit would drop line breaks.
            raise ValueError(_WRITE_IT)
        try:
            url = urlsplit(text if "://" in text else f"//{text}")
            port = _DEFAULT_PORTS.get(url.scheme) if url.port is None else url.port
        except ValueError:
            raise ValueError(f"{_WRITE_IT}, with a port from 1 to 65535") from None
        if url.scheme and url.scheme not in _DEFAULT_PORTS:
            raise ValueError(f"use one of the schemes {', '.join(_DEFAULT_PORTS)}")
        if "@" in url.netloc or url.path.strip("/") or url.query or url.fragment:
            raise ValueError("leave out the login, path or query: a record holds a host and a port")
        if not (url.hostname and port):
            raise ValueError(_WRITE_IT)
        return cls(_parse_host(url.hostname), port, url.scheme)

    @classmethod
    def of(cls, stored: Instance, protocol: str) -> "StatedAddressMode":
        """The address that made a stored record, whose metadata names this protocol."""
        is_grpc = protocol == "https" and GRPC_PORT_KEY in stored.metadata
        return cls(stored.address, stored.port, "grpcs" if is_grpc else protocol)

    def accepts_external_name(self, service: Service) -> bool:
        return True

    def needs_endpoints(self, service: Service) -> bool:
        return service.type != "ExternalName"

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        return [self.host]

    def addresses(self, context: ServiceContext, family: str) -> Iterator[SharedAddress]:
        yield SharedAddress(self.host, port=self._dialled(context.ports[0]))

    def _dialled(self, own: ServicePort) -> ServicePort:
        scheme = self.scheme
        if not scheme and self.port == 443 and protocol_of(own) in {*HTTP, "grpc", ""}:
            scheme = "https"
        if not scheme:
            return own._replace(port=self.port, app_protocol=protocol_of(own))
        if scheme in ("http", "https", "grpc", "grpcs"):
            grpc = scheme.startswith("grpc") or speaks_grpc(own)
            return proxy_port(self.port, secure=scheme.endswith("s"), grpc=grpc)
        return ServicePort("", self.port, self.port, app_protocol=scheme)


class ExternalNameMode(AddressMode):
    """Registers an ExternalName Service at that name. Nothing tells whether it is healthy."""

    name = "external-name"
    is_named_in_records = True

    def fits(self, service: Service) -> bool:
        return service.type == "ExternalName"

    def accepts_external_name(self, service: Service) -> bool:
        return True

    def needs_endpoints(self, service: Service) -> bool:
        return False

    def resolve(self, service: Service) -> AddressMode:
        mode = super().resolve(service)
        try:
            _parse_host(service.external_name)
        except ValueError as error:
            cause = f"its externalName is {service.external_name!r}"
            raise Rejected(cause, str(error), "InvalidExternalName") from None
        return mode

    def hosts(self, context: ServiceContext) -> Sequence[str]:
        return (
            [context.service.external_name.removesuffix(".")] if self.fits(context.service) else []
        )


def _parse_host(text: str) -> str:
    host = text.removesuffix(".")
    if ip := ip_of(host):
        host = str(ip)
    elif not _HOST_NAME.fullmatch(host):
        raise ValueError("write a host name without wildcards, or an IP address")
    if is_local(host):
        raise ValueError("write an address that callers on other machines can dial")
    return host
