"""How the rest of svcmirror learns about a registry.

Each folder beside this file has a `descriptor.py` with one subclass of RegistryDescriptor, and
`all_registries` finds them. The command line, the flows, the pings, the annotation
`svcmirror/targets` and the chart's generator all start from that list.
"""

import abc
import functools
import importlib
import pkgutil
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from adapters.core.foreign import Reader
from adapters.core.interfaces import Registry
from adapters.core.model import OwnerMark
from adapters.core.options import Section
from adapters.core.write_fence import WriteFence

ClientT = TypeVar("ClientT")

# Imported hosts leave this much room for {registry}. Changing it would rename some stored objects.
MAX_REGISTRY_NAME = 11


class Intervals(NamedTuple):
    """--heartbeat-interval and --resync-interval, in seconds."""

    heartbeat: float
    resync: float


@dataclass(frozen=True)
class RegistryDescriptor(Section, abc.ABC, Generic[ClientT]):
    """One kind of registry: its options, and how to make its client, target and reader.

    The field `to_<name>` offers the export, and needs `target`. The field `from_<name>` offers the
    import, and needs `reader` and `ping`. Only `client` and `check_export` may raise BadSetting:
    they run at the start, and the others only once the owner is known.
    """

    name: ClassVar[str]
    """The flow's name in marks, logs and metrics, and the word in `svcmirror/targets`."""

    position: ClassVar[int] = 100  # In --help and among the flows. The name breaks a tie.
    takes_peers: ClassVar[bool] = False  # Its URL options take several nodes: A,B.
    consul_annotations: ClassVar[bool] = False  # Its export obeys consul-k8s's annotations too.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not re.fullmatch(r"[a-z][a-z0-9]*", cls.name) or len(cls.name) > MAX_REGISTRY_NAME:
            raise TypeError(
                f"{cls.name!r} cannot name a registry: write up to {MAX_REGISTRY_NAME} "
                "lower-case letters and digits, starting with a letter"
            )

    @classmethod
    def export_flag(cls) -> str | None:
        return f"--to-{cls.name}" if hasattr(cls, f"to_{cls.name}") else None

    @classmethod
    def import_flag(cls) -> str | None:
        return f"--from-{cls.name}" if hasattr(cls, f"from_{cls.name}") else None

    @property
    def export_url(self) -> str | None:
        return getattr(self, f"to_{self.name}", None)

    @property
    def import_url(self) -> str | None:
        return getattr(self, f"from_{self.name}", None)

    @property
    def every_port(self) -> bool:
        """Whether the export registers each port of a Service, where it would choose one."""
        return False

    def listed_as(self, name: str) -> tuple[str, str]:
        """The app and the name under which `reader` finds a name that `target` has registered."""
        return "", name.lower()

    @abc.abstractmethod
    def client(self, url: str, option: str, fence: WriteFence) -> ClientT:
        """Sends nothing. Raises BadSetting, which names `option` if the URL is at fault."""

    def check_export(self, intervals: Intervals) -> None:
        """Raises BadSetting for an option that the export cannot use with these intervals."""
        return

    def target(self, client: ClientT, mark: OwnerMark, intervals: Intervals) -> Registry[Any]:
        """What the export writes to, and `purge` removes from. Making it does no I/O."""
        raise NotImplementedError

    def reader(self, client: ClientT, interval: float) -> Reader:
        """What the import reads from. Making it does no I/O."""
        raise NotImplementedError

    def ping(self, client: ClientT) -> None:
        """The cheapest read that a reader's rights allow. Raises Unavailable."""
        raise NotImplementedError


@functools.cache
def all_registries() -> tuple[type[RegistryDescriptor[Any]], ...]:
    folders = [
        each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg
    ]
    return tuple(sorted(map(_descriptor_in, folders), key=lambda d: (d.position, d.name)))


def exporting_registries() -> list[type[RegistryDescriptor[Any]]]:
    return [registry for registry in all_registries() if registry.export_flag()]


def _descriptor_in(folder: str) -> type[RegistryDescriptor[Any]]:
    module = importlib.import_module(f"{__package__}.{folder}.descriptor")
    for subclass in RegistryDescriptor.__subclasses__():
        if subclass.__module__ == module.__name__ and subclass.name == folder:
            return subclass
    raise TypeError(f"{module.__name__} must hold a RegistryDescriptor whose name is {folder!r}")
