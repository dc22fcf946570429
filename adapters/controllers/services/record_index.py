"""The records of one Service, by address."""

from collections.abc import Callable, Iterable
from typing import Any

from adapters.core.errors import Rejected
from adapters.core.model import Instance, Problem, Record

Shape = Callable[[Instance], Record[Any]]


class RecordIndex:
    """The records of one Service, by id and by address.

    A record that did not change stays the same object, so that comparing it costs nothing.
    """

    def __init__(self, shape: Shape) -> None:
        self.records: dict[str, Record[Any]] = {}
        self.by_address: dict[str, tuple[Record[Any], ...]] = {}
        self.rejections: dict[str, Problem] = {}
        self._shape = shape

    def put(self, address: str, instances: Iterable[Instance]) -> None:
        """Replace an address's records. Where two instances give one id, the first is kept."""
        previous = {record.id: record for record in self.by_address.get(address, ())}
        self.rejections.pop(address, None)
        current: dict[str, Record[Any]] = {}
        for instance in instances:
            try:
                record = self._shape(instance)
            except Rejected as rejection:
                self.rejections[address] = rejection.problem
            else:
                unchanged = previous.get(record.id) == record
                current.setdefault(record.id, previous[record.id] if unchanged else record)
        self.by_address.pop(address, None)  # Only now: `shape` may have raised.
        for gone in previous.keys() - current.keys():
            self.records.pop(gone, None)
        self.records.update(current)
        if current:
            self.by_address[address] = tuple(current.values())

    def clear(self) -> None:
        for address in [*self.by_address, *self.rejections]:
            self.put(address, ())
