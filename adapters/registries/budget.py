"""Bounds the memory that is kept of a listing, which may be far more than its length."""

import contextlib
import itertools
import sys
from collections.abc import Collection, Iterator, Mapping

from adapters.http import MIB
from adapters.registries.cursor import TooLarge

MAX_KEPT_BYTES = 256 * MIB
_BYTES_PER_INSTANCE = 300  # Its tuples, and its place in the indexes.
_BYTES_PER_TEXT = 30  # Half a header, since many are empty or shared.
_BYTES_PER_STRING = 100  # A header, and a place among the interned strings.
_MANY = 1000  # Entries. So many strings may not all be shared.


class MemoryBudget:
    """The memory that kept instances may still take, as an estimate. Listings can share one."""

    def __init__(self) -> None:
        self._left = MAX_KEPT_BYTES
        self._previous: Mapping[str, str] = {}

    @contextlib.contextmanager
    def refunded_on_failure(self) -> Iterator[None]:
        """Nothing is kept of a listing that fails."""
        left = self._left
        try:
            yield
        except Exception:
            self._left, self._previous = left, {}
            raise

    def charge(self, texts: Collection[str], metadata: Mapping[str, str]) -> None:
        """Counts one instance. Raises TooLarge.

        Consecutive instances mostly belong to one service, and share their metadata or its interned
        strings. Those are counted once.
        """
        cost = _BYTES_PER_INSTANCE + _BYTES_PER_TEXT * len(texts) + "".join(texts).__sizeof__()
        if metadata and metadata is not self._previous:
            cost += sys.getsizeof(metadata)
            if (shared := self._previous if len(metadata) < _MANY else {}) != metadata:
                new = metadata.items() - shared.items()
                cost += 2 * len(new) * _BYTES_PER_STRING
                cost += "".join(itertools.chain.from_iterable(new)).__sizeof__()
            self._previous = metadata
        self._left -= cost
        if self._left < 0:
            raise TooLarge(f"instances that take more than {MAX_KEPT_BYTES:,} bytes of memory")
