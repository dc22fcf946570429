"""Services that live in a registry, in no registry's terms, and the interface that reads them."""

import abc
import threading
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class ForeignPort(NamedTuple):
    """A port of a registry's instance."""

    number: int
    protocol: str = ""  # Istio's name in lower case, such as "http" or "grpc"; empty if unknown.


class ForeignInstance(NamedTuple):
    """An instance as its registry reports it. The types are checked, but not the values."""

    id: str  # Unique within its service.
    address: str  # What callers dial: an IP address without brackets, or a host name.
    ports: tuple[ForeignPort, ...]
    healthy: bool = True
    version: str = ""
    metadata: Mapping[str, str] = MappingProxyType({})  # With any svcmirror's mark left in.
    region: str = ""
    zone: str = ""
    machine: str = ""  # The name that it gives its own host, which need not resolve.
    ip: str = ""  # The fallback where `address` is a host name and cannot be used.
    weight: int | None = None  # In a field of the registry's own. It wins over the metadata's.
    is_own_pod: bool = False  # It is a Pod of this cluster. No reader can know that.
    status: str = ""  # In the registry's own word, such as "OUT_OF_SERVICE".


class ForeignService(NamedTuple):
    """All versions of one service. It may have no instances."""

    name: str  # In lower case if the registry ignores case.
    instances: tuple[ForeignInstance, ...]
    app: str = ""  # What the registry groups services by; empty if it has no such thing.
    is_alias: bool = False  # Another name for a service, kept only if it is imported already.
    is_partial: bool = False  # An ACL hides instances. Those seen earlier are here as they were.
    borrows_from: tuple[str, ...] = ()  # Aliases whose instances it has for want of its own.


class Hidden(NamedTuple):
    """Whether an ACL may be hiding services or instances, beyond the services marked as partial."""

    services: bool = False
    instances: bool = False


class Reader(abc.ABC):
    """The source of one registry's listings.

    Making one does no I/O; one thread reads, and any may stop it.
    """

    registry: str  # The name in its registry's descriptor.

    def __init__(self) -> None:
        self.stopping = threading.Event()

        self.outages = 0
        """Grows when a read fails, or finds signs that the registry has lost its data."""

        self.deregistered: tuple[ForeignService, ...] = ()
        """The instances that the registry, at the last read, said it had lately removed."""

        self.hidden = Hidden()

    @abc.abstractmethod
    def read(self) -> Sequence[ForeignService]:
        """Every service but the registry's own, each (app, name) once, unhealthy instances too.

        The first call, and one after a failure, ask at once. Any other first waits: for the polling
        interval, or for a change but no longer than about a minute. A service that has not changed
        is the very object that was returned before.

        Raises Unavailable unless the state is complete, and when stopped before it was.
        """

    def refresh(self) -> None:
        """Asks for a read of everything, soon. Does not block."""
        return

    def stop(self) -> None:
        """Ends the wait in `read`. Does not block."""
        self.stopping.set()
