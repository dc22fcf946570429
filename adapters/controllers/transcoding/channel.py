"""Where and how to reach a gRPC server."""

import ssl
from pathlib import Path
from typing import NamedTuple

from adapters.controllers.transcoding.annotations import parse_port
from adapters.core.errors import BadSetting, Rejected
from adapters.core.redaction import shown_path

# In the order tried. They share one wire format.
REFLECTION_SERVICES = (
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
)


class Unreachable(Rejected):
    """The server did not answer, so another route or a later attempt may succeed."""

    def __init__(self, cause: str) -> None:
        mend = "check the port, the TLS settings and any policy that guards the server"
        super().__init__(cause, mend, "ReflectionUnreachable")


class NoReflection(Rejected):
    """The server answered, but has no reflection service."""

    def __init__(self, address: "Address") -> None:
        super().__init__(
            f"the server at {address} does not offer gRPC reflection (v1 or v1alpha)",
            "register the reflection service in it",
            "NoReflection",
        )


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not host.strip("[]") or "/" in host or not parse_port(port):
            raise ValueError(f"{text!r} is not HOST:PORT: write it like localhost:9090")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Security(NamedTuple):
    """The transports that a channel may use.

    With both allowed, plaintext is tried first, since a server behind a sidecar speaks it.
    """

    plaintext: bool = True
    tls: bool = True
    ca_file: Path | None = None  # None: the public authorities.

    @classmethod
    def of(cls, *, plaintext: bool, tls: bool, ca_file: str | None) -> "Security":
        if plaintext and (tls or ca_file):
            raise BadSetting("--grpc-plaintext excludes --grpc-tls and --grpc-ca-file: drop one")
        if not ca_file:
            return cls(plaintext=not tls, tls=not plaintext)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
        except OSError as error:
            raise BadSetting(
                f"--grpc-ca-file {shown_path(ca_file)} cannot be used ({error.strerror}): "
                "name a PEM file"
            ) from None
        return cls(plaintext=False, ca_file=Path(ca_file))


class ChannelConfig(NamedTuple):
    """All that is needed to open a gRPC channel to one server."""

    address: Address
    security: Security
    authority: str = ""  # What proxies route by. Default: the address.
    server_name: str = ""  # What the certificate must name. Default: the address's host.
