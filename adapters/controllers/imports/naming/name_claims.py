"""Which of a registry's services has which object name."""

from collections.abc import Callable, Iterator

from adapters.controllers.imports.naming.names import Naming, ServiceKey
from adapters.core.model import Problem


class NameClaims:
    """A one-to-one map between one registry's services and object names."""

    def __init__(self, registry: str, naming: Naming) -> None:
        self.names: dict[ServiceKey, str] = {}
        self.holders: dict[str, ServiceKey] = {}
        self._registry = registry
        self._naming = naming

    def put(self, key: ServiceKey, name: str) -> None:
        self.release(key)
        self.names[key], self.holders[name] = name, key

    def claim(self, key: ServiceKey, needs_name: Callable[[ServiceKey], bool]) -> None:
        """Gives a service its preferred name, or its spare one if another service needs that."""
        wanted, spare = self._naming.candidates(self._registry, key)
        holder = self.holders.get(wanted)
        if holder is not None and not needs_name(holder):
            # It had the name only so that `explain` could find it.
            self.release(holder)
        self.put(key, spare if wanted in self.holders else wanted)

    def release(self, key: ServiceKey) -> None:
        if (name := self.names.pop(key, None)) is not None:
            del self.holders[name]

    def problems(self, key: ServiceKey) -> Iterator[Problem]:
        name, (wanted, _) = self.names[key], self._naming.candidates(self._registry, key)
        if name != wanted:
            yield Problem(
                "NameTaken",
                f"{key} in {self._registry} is imported as {name}: "
                f"another service had {wanted} first",
                "call it by that name, or rename one of the two in the registry",
            )
