"""Keeps a Service under its former name for as long as the registry refuses its new one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from adapters.core.interfaces import RecordFormat
from adapters.core.model import Desired, Problem, Record


def renamed(
    records: Mapping[str, Record[Any]], name: str, record_format: RecordFormat[Any]
) -> dict[str, Record[Any]]:
    instances = map(record_format.instance_of, records.values())
    twins = (record_format.shape(each._replace(name=name)) for each in instances)
    return {twin.id: twin for twin in twins}


class RefusedRename(NamedTuple):
    """A new name that the registry refused, and the name that the Service had before.

    Only the server knows which names a token or a gateway allows, so the new one is retried.
    """

    name: str
    former: str

    @classmethod
    def find(
        cls, name: str, leaving: Iterable[Record[Any]], record_format: RecordFormat[Any]
    ) -> "RefusedRename | None":
        names = {record_format.instance_of(record).name for record in leaving}
        former = min((each for each in names if each.lower() != name.lower()), default=None)
        return cls(name, former) if former else None

    def apply(self, desired: Desired, record_format: RecordFormat[Any]) -> Desired:
        """Adds a copy of each record under the former name."""
        problem = Problem(
            "RenameRefused",
            f"the registry refuses the name {self.name!r}",
            "allow that name in the registry, or choose another",
        ).with_effect(f"the Service stays registered as {self.former!r}")
        return replace(
            desired,
            records=renamed(desired.records, self.former, record_format) | dict(desired.records),
            problems=(*desired.problems, problem),
        )
