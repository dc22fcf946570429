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
        """Gives a service the first of its names that no other service needs."""
        *wanted, spare = self._naming.candidates(self._registry, key)
        free = (
            name for name in wanted if not (name in self.holders and needs_name(self.holders[name]))
        )
        name = next(free, spare)
        if name in self.holders:  # It had the name only so that `explain` could find it.
            self.release(self.holders[name])
        self.put(key, name)

    def release(self, key: ServiceKey) -> None:
        if (name := self.names.pop(key, None)) is not None:
            del self.holders[name]

    def problems(self, key: ServiceKey) -> Iterator[Problem]:
        name, wanted = self.names[key], self._naming.candidates(self._registry, key)[0]
        if name != wanted == self._naming.alias(self._registry, key):
            yield Problem(
                "AliasTaken",
                f"{key} in {self._registry} is imported as {name}: its --import-alias {wanted} "
                "is the name of another service",
                "choose another alias, or give the other service one too",
            )
        elif name != wanted:
            yield Problem(
                "NameTaken",
                f"{key} in {self._registry} is imported as {name}: "
                f"another service had {wanted} first",
                "call it by that name, or rename one of the two in the registry",
            )
