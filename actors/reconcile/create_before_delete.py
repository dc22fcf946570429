"""Keeps a record that is being replaced until its replacement is registered."""

from collections import defaultdict
from collections.abc import Iterable, Set

from actors.messages import DesiredRecords


class CreateBeforeDelete:
    """Which leaving records of one object must still wait.

    A record on an address that still serves waits for the wanted records on that address, or for
    all of them if its address has none. So does a record that follows no address. One that is
    missing from its source waits until each wanted record is registered or refused.
    """

    def __init__(self, desired: DesiredRecords, registered: Set[str], refused: Set[str]) -> None:
        self._wanted = desired.wanted
        # By address: the wanted ids that are not yet registered, and the leaving ids that wait.
        self._pending: dict[str, set[str]] = defaultdict(set)
        self._waiting: dict[str, set[str]] = defaultdict(set)
        self._missing: set[str] = set()  # Leaving ids that wait for all of `_unanswered`.
        self._unanswered: set[str] = set()  # Wanted ids that are neither registered nor refused.
        if not desired.leaving:
            return
        addresses = {record.address for record in self._wanted.values()}
        for record_id in self._wanted.keys() - registered:
            if record_id not in refused or self._wanted[record_id].address:
                self._pending[self._wanted[record_id].address].add(record_id)
        self._unanswered = set(self._wanted.keys() - registered - refused)
        for record_id, (record, _, replaced) in desired.leaving.items():
            if replaced and self._unanswered:
                self._missing.add(record_id)
            if record.address in addresses:
                must_wait = record.address in self._pending
            else:
                serves = not record.address or record.address in desired.serving
                must_wait = serves and bool(self._pending)
            if must_wait:
                self._waiting[record.address].add(record_id)

    def must_wait(self, record_id: str, address: str) -> bool:
        return record_id in self._missing or record_id in self._waiting.get(address, ())

    def registered(self, record_id: str) -> Iterable[str]:
        """Note a registration, and name the records that may now go."""
        return [*self._answered(record_id), *self._free_predecessors(record_id)]

    def refused(self, record_id: str) -> Iterable[str]:
        """Like `registered`. A record with no address never dies, so a refusal ends its wait."""
        record = self._wanted.get(record_id)
        if record is None or record.address:
            return self._answered(record_id)
        return self.registered(record_id)

    def _answered(self, record_id: str) -> Iterable[str]:
        self._unanswered.discard(record_id)
        if self._unanswered:
            return ()
        freed, self._missing = self._missing, set()
        return freed

    def _free_predecessors(self, record_id: str) -> Iterable[str]:
        if not self._waiting or record_id not in self._wanted:
            return ()
        address = self._wanted[record_id].address
        self._pending[address].discard(record_id)
        if self._pending[address]:
            return ()
        del self._pending[address]
        freed = [address] if self._pending else list(self._waiting)
        return [leaver for each in freed for leaver in self._waiting.pop(each, ())]
