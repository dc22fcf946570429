"""Reads annotations by a table of keys.

An object's annotations and a controller's table go in. The parsed values come out, with the ones
that could not be parsed. The controller decides what a bad value does to the object.
"""

import difflib
import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from adapters.core.text import unquoted

PREFIX = "svcmirror/"
_MIN_LIKENESS = 0.74  # Two swapped letters in a name of four, as in `prot`, score 0.75.


class IfEmpty(enum.Enum):
    """What an empty value means. Helm templates leave one where nothing was set."""

    SKIP = enum.auto()  # As if the key were absent, so a later key may set the field.
    DEFAULT = enum.auto()  # The field keeps its default, whatever later keys say.
    PARSE = enum.auto()  # The parser decides.


class AnnotationSpec(NamedTuple):
    """One row of the table: the field that a key sets, and how its text is parsed."""

    field: str
    parse: Callable[[str], Any]  # Raises ValueError.
    if_empty: IfEmpty = IfEmpty.SKIP


class InvalidValue(NamedTuple):
    """An annotation that its parser refused."""

    key: str
    text: str
    error: str


class ParsedAnnotations(NamedTuple):
    """The result of reading. Each mapping is by field, in the order of the table."""

    values: dict[str, Any]
    invalid: dict[str, InvalidValue]
    keys: dict[str, str]  # The key that was used, whether or not it gave a value.


def parse_annotations(
    annotations: Mapping[str, str], table: Mapping[str, AnnotationSpec]
) -> ParsedAnnotations:
    """Never raises. Where several keys set one field, the first in the table wins."""
    parsed = ParsedAnnotations({}, {}, {})
    for key, (field, parse, if_empty) in table.items():
        if key not in annotations or field in parsed.keys:
            continue
        text = unquoted(annotations[key])
        if text or if_empty is not IfEmpty.SKIP:
            parsed.keys[field] = key
        if text or if_empty is IfEmpty.PARSE:
            try:
                parsed.values[field] = parse(text)
            except ValueError as error:
                parsed.invalid[field] = InvalidValue(key, text, str(error))
    return parsed


def closest_name(key: str, names: Iterable[str]) -> str | None:
    """The name that a key probably misspells. Only the part after the slash is compared."""
    typed = key.rpartition("/")[2].lower()
    return next(iter(difflib.get_close_matches(typed, names, n=1, cutoff=_MIN_LIKENESS)), None)
