"""Where one wanted record stands in its target, in the words that `explain` prints."""

import enum
import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from adapters.core.contents import Difference
from adapters.core.errors import MirrorError
from adapters.core.interfaces import Target
from adapters.core.model import Record, why_out_of_service
from adapters.core.neighbours import Origin
from adapters.core.redaction import without_secrets

_MAX_DIFFERENCES = 5
_MAX_VALUE, _CONTEXT = 60, 15


class Verdict(enum.StrEnum):
    """How a stored record compares with the wanted one."""

    MISSING = "not registered"
    OUT_OF_DATE = "registered, but out of date"
    ELSEWHERE = "registered by another installation"
    UNWANTED = "stored, but no longer wanted"
    REGISTERED = "registered"


class Standing(NamedTuple):
    """One record's verdict, with what it rests on."""

    id: str
    verdict: Verdict
    out_of_service: str = ""
    differences: Sequence[Difference] = ()
    holder: Origin | None = None

    @property
    def awaits_write(self) -> bool:
        return self.verdict in (Verdict.MISSING, Verdict.OUT_OF_DATE)

    @property
    def rank(self) -> tuple[bool, str, str]:
        """Trouble first."""
        is_fine = self.verdict is Verdict.REGISTERED and not self.out_of_service
        return is_fine, self.verdict, self.id

    def lines(self) -> list[str]:
        text = str(self.verdict)
        if self.holder:
            text = f"registered by installation {self.holder.installation}"
            text += f" (owner {self.holder.owner})"
        if self.out_of_service:
            joint = "and" if self.verdict is Verdict.OUT_OF_DATE else "but"
            text += f", {joint} {why_out_of_service(self.out_of_service)}"
        lines = [f"  {self.id}: {text}"]
        lines += (f"    {_described(each)}" for each in self.differences[:_MAX_DIFFERENCES])
        if len(self.differences) > _MAX_DIFFERENCES:
            lines.append(f"    and {len(self.differences) - _MAX_DIFFERENCES} more fields")
        return lines


def standing(
    target: Target[Any], wanted: Record[Any], stored: Record[Any] | None, us: Origin
) -> Standing:
    if stored is None:
        return _of_missing(target, wanted, us)
    if stored is wanted or target.matches(wanted, stored):
        return Standing(wanted.id, Verdict.REGISTERED, stored.out_of_service)
    differences = target.differences(wanted, stored)
    return Standing(wanted.id, Verdict.OUT_OF_DATE, stored.out_of_service, differences)


def mends(standings: Sequence[Standing], us: Origin) -> Iterator[str]:
    for holder in sorted({each.holder for each in standings if each.holder}):
        yield f"to ask about that installation, give {holder.flags(us)} and its other options"
    if any(each.out_of_service for each in standings):
        yield "once it should get calls again, lift that status in the registry"


def _of_missing(target: Target[Any], wanted: Record[Any], us: Origin) -> Standing:
    try:
        other = target.counterpart(wanted)
    except MirrorError:  # It is missing under our mark, whoever else may have it.
        other = None
    if other is None or other.origin == us:  # Ours, but of another flow or source object.
        return Standing(wanted.id, Verdict.MISSING)
    status = "" if other.healthy else other.status
    return Standing(other.id, Verdict.ELSEWHERE, status, holder=other.origin)


def _described(difference: Difference) -> str:
    """Long values are cut to where they begin to differ."""
    values = without_secrets([difference.stored, difference.wanted])  # Before any is cut.
    texts = ["nothing" if each is None else json.dumps(each, ensure_ascii=False) for each in values]
    start = 0
    if max(map(len, texts)) > _MAX_VALUE:
        pairs = enumerate(zip_longest(*texts))
        start = max(0, next((at for at, (a, b) in pairs if a != b), 0) - _CONTEXT)
    stored, wanted = (
        "..." * bool(start) + text[start:][:_MAX_VALUE] + "..." * (len(text) > start + _MAX_VALUE)
        for text in texts
    )
    return f"{difference.path}: {stored} is stored, but these options give {wanted}"
