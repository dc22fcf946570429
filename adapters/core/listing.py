"""A listing of a target, grouped on the thread that read it so that no actor walks every record."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from adapters.core.model import ObjectRef, Record


class ListedRecords(dict[str, Record[Any]]):
    """Our records in a target, by id. Nobody changes it."""

    by_source: Mapping[ObjectRef, list[Record[Any]]]

    samples: list[Record[Any]]
    """One record for each source object and service name. An id starts with the name."""

    def __init__(self, records: Iterable[Record[Any]]) -> None:
        by_source, samples = defaultdict(list), {}
        for each in records:
            key, source = each.id, each.source
            self[key] = samples[source, key.rpartition(f"-{each.address}-")[0] or key] = each
            by_source[source].append(each)
        self.by_source, self.samples = dict(by_source), list(samples.values())

    @classmethod
    def of(cls, stored: Mapping[str, Record[Any]]) -> "ListedRecords":
        """`stored` itself, if it is grouped already."""
        return stored if isinstance(stored, cls) else cls(stored.values())
