"""HOST:PORT, as `--listen` takes it."""

from typing import NamedTuple

_MAX_PORT = 65535


class ListenAddress(NamedTuple):
    """Where a server listens. An empty host means every address."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "ListenAddress":
        host, colon, port = text.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and int(port) <= _MAX_PORT):
            raise ValueError(f"{text!r} is not HOST:PORT: write it like 127.0.0.1:8080 or :8080")
        return cls(host.strip("[]"), int(port))
