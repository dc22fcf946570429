"""Notices Services that share a name in the registry without having asked for it."""

from collections.abc import Iterable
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
        names = self._claims.put(ref, claim)
        return [each.ref for name in names for each in self._claims.group(name).values()]

    def clash(self, ref: ObjectRef) -> Problem | None:
        claim = self._claims.items.get(ref)
        if claim is None or claim.annotated:
            return None
        group = self._claims.group(claim.name).values()
        other = min((each.ref for each in group if each.ref != ref), default=None)
        if other is None:
            return None
        return Problem(
            "NameShared",
            f"{other.namespace}/{other.name} is registered as {claim.name!r} too, "
            "so callers are balanced over both",
            f"set {PREFIX}name (to the same name, if that is meant), "
            "or run with --name-template '{name}-{namespace}'",
        )
