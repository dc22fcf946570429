"""Keeps a record that is being replaced until its replacement is registered."""

from collections import defaultdict
from collections.abc import Iterable, Set

from actors.messages import Assignment


class Succession:
    """Which leaving records of one assignment must still wait.

    A record on an address that still serves waits for the wanted records on that address, or for
    all of them if its address has none. So does a record that follows no address.
    """

    def __init__(self, assignment: Assignment, registered: Set[str], refused: Set[str]) -> None:
        self._wanted = assignment.wanted
        self._pending: dict[str, set[str]] = defaultdict(set)
        self._waiting: dict[str, set[str]] = defaultdict(set)
        if not assignment.leaving:
            return
        addresses = {record.address for record in self._wanted.values()}
        for record_id in self._wanted.keys() - registered:
            if record_id not in refused or self._wanted[record_id].address:
                self._pending[self._wanted[record_id].address].add(record_id)
        for record_id, (record, _) in assignment.leaving.items():
            if record.address in addresses:
                must_wait = record.address in self._pending
            else:
                serves = not record.address or record.address in assignment.serving
                must_wait = serves and bool(self._pending)
            if must_wait:
                self._waiting[record.address].add(record_id)

    def must_wait(self, record_id: str, address: str) -> bool:
        return record_id in self._waiting.get(address, ())

    def arrived(self, record_id: str) -> Iterable[str]:
        """Note a registration, and name the records that may now go."""
        if not self._waiting or record_id not in self._wanted:
            return ()
        address = self._wanted[record_id].address
        self._pending[address].discard(record_id)
        if self._pending[address]:
            return ()
        del self._pending[address]
        freed = [address] if self._pending else list(self._waiting)
        return [leaver for each in freed for leaver in self._waiting.pop(each, ())]

    def refused(self, record_id: str) -> Iterable[str]:
        """Nothing would ever end the wait of a record that follows no address, so this does."""
        record = self._wanted.get(record_id)
        return () if record is None or record.address else self.arrived(record_id)
