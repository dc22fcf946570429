"""Which of one flow's objects ask for which names, and what that adds up to for a namespace."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from adapters.controllers.names.rules import Claim
from adapters.core.indexer import Indexer
from adapters.core.model import ObjectRef


class Claimant(NamedTuple):
    """The names that one object asks for."""

    names: frozenset[str]  # In lower case, since Eureka and DNS ignore case.
    claim: Claim
    unnamed: bool = False  # A fault hides its name, so `names` are guesses.


class Claimants:
    """One flow's claimants, by object and by name."""

    def __init__(self) -> None:
        self._index: Indexer[str, Claimant] = Indexer(lambda claimant: claimant.names)
        self._unnamed: set[ObjectRef] = set()

    def get(self, ref: ObjectRef) -> Claimant | None:
        return self._index.items.get(ref)

    def of(self, name: str) -> Mapping[ObjectRef, Claimant]:
        return cast("Mapping[ObjectRef, Claimant]", self._index.group(name))

    def claims(self, name: str) -> dict[str, Claim]:
        """By namespace."""
        return merged((ref.namespace, each.claim) for ref, each in self.of(name).items())

    @property
    def unnamed(self) -> frozenset[str]:
        """The namespaces that have an unnamed claimant."""
        return frozenset(ref.namespace for ref in self._unnamed)

    def put(self, ref: ObjectRef, claimant: Claimant | None) -> set[str]:
        """Returns the names on which its namespace's claim may have changed."""
        previous = self.get(ref)
        self._unnamed.discard(ref)
        if claimant and claimant.unnamed:
            self._unnamed.add(ref)
        names = self._index.put(ref, claimant)
        return {name for name in names if self._matters(ref, name, previous, claimant)}

    def _matters(self, ref: ObjectRef, name: str, *versions: Claimant | None) -> bool:
        """False if another object of its namespace says the same, as the Pods of one app do."""
        before, after = (each.claim if each and name in each.names else None for each in versions)
        if before == after:
            return False
        return (before is not None and after is not None) or not any(
            other != ref and other.namespace == ref.namespace and each.claim == (before or after)
            for other, each in self.of(name).items()
        )


def merged(claims: Iterable[tuple[str, Claim]]) -> dict[str, Claim]:
    """One claim for each namespace."""
    result: dict[str, Claim] = {}
    for namespace, claim in claims:
        result[namespace] = claim.merge(result.get(namespace, claim))
    return result
