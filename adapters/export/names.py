"""Notices Services that share a name in the registry without having asked for it."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from adapters.export.annotations import PREFIX
from adapters.export.verdict import Verdict
from adapters.model import ObjectRef, Problem
from adapters.table import Table


class _Claim(NamedTuple):
    ref: ObjectRef
    name: str  # In lower case, since Eureka and DNS ignore case.
    annotated: bool


class Names:
    def __init__(self) -> None:
        self._claims: Table[str, _Claim] = Table(lambda claim: [claim.name])

    def put(self, ref: ObjectRef, verdict: Verdict) -> Iterable[ObjectRef]:
        """Returns the Services whose warning may have changed."""
        claim = None
        if verdict.translation and verdict.good:
            claim = _Claim(ref, verdict.translation.name.lower(), bool(verdict.good.name))
        if self._claims.items.get(ref) == claim:
            return ()
        claims = filter(None, (self._claims.items.get(ref), claim))
        before = {each.name: self._first_two(each.name) for each in claims}
        self._claims.put(ref, claim)
        changed = (name for name, first in before.items() if first != self._first_two(name))
        return [each.ref for name in changed for each in self._claims.group(name).values()]

    def clash(self, ref: ObjectRef) -> Problem | None:
        claim = self._claims.items.get(ref)
        if claim is None or claim.annotated:
            return None
        other = next((each for each in self._first_two(claim.name) if each != ref), None)
        if other is None:
            return None
        return Problem(
            "NameShared",
            f"{other.namespace}/{other.name} is registered as {claim.name!r} too, "
            "so callers are balanced over both",
            f"set {PREFIX}name (to the same name, if that is meant), "
            "or run with --name-template '{name}-{namespace}'",
        )

    def _first_two(self, name: str) -> list[ObjectRef]:
        """Warnings name only these, so the thousandth `web` does not wake the other 999."""
        return [claim.ref for claim in islice(self._claims.group(name).values(), 2)]
