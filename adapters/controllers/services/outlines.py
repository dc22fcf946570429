"""Records for a view that needs the export's decisions, but writes nothing."""

from collections.abc import Sequence
from typing import Any

from adapters.core.interfaces import RecordFormat
from adapters.core.model import Instance, Outline, Problem, Record
from adapters.core.sharing import shared


class OutlineFormat(RecordFormat[Any]):
    """Another format, with its ids and refusals, whose records hold only a shared Outline.

    The content is made again in the few cases that ask for it. Stored records are read as usual.
    """

    def __init__(self, full: RecordFormat[Any]) -> None:
        self._full = full

    def shape(self, instance: Instance) -> Record[Any]:
        record = self._full.shape(instance)
        if record.address != instance.address:
            return record
        return Record(record.id, record.source, shared(instance.outline()), record.address)

    def instance_of(self, record: Record[Any]) -> Instance:
        if isinstance(record.content, Outline):
            record = self._full.shape(record.content.at(record.address))
        return self._full.instance_of(record)

    def metadata_key(self, key: str) -> str:
        return self._full.metadata_key(key)

    def listed_as(self, name: str) -> tuple[str, str]:
        return self._full.listed_as(name)

    def name_problems(self, name: str) -> Sequence[Problem]:
        return self._full.name_problems(name)
