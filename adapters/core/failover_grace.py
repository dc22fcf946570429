"""The time for which a new leader keeps what the former leader wrote."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)


class FailoverGrace(Generic[KeyT]):
    """Grace periods, one for each part of a source that another writer may know better than we do.

    Replicas read a source at different moments, so one that takes over may be behind. It must not
    delete what it finds stored until its source has been readable for `duration` seconds.

    | Subclass      | A period for each | Keeps                                   |
    |---------------|-------------------|-----------------------------------------|
    | InformerGrace | Informer          | The orphans in the informer's namespace |
    | EndpointGrace | Imported name     | The endpoints that the leader added     |

    No I/O, and no clock: a period ends only in `review` or `end`.
    """

    def __init__(self, duration: float) -> None:
        self.duration = duration
        self._ends_at: dict[KeyT, float] = {}

    def __iter__(self) -> Iterator[KeyT]:
        return iter(self._ends_at)

    def ends_at(self, key: KeyT) -> float | None:
        return self._ends_at.get(key)

    def begin(self, key: KeyT, now: float) -> None:
        """Starts a period, or restarts a running one."""
        self._ends_at[key] = now + self.duration

    def end(self, key: KeyT) -> None:
        self._ends_at.pop(key, None)

    def review(self, key: KeyT, now: float, *, is_behind: bool) -> bool:
        """Restarts the period while the source is behind. True if the period has just run out."""
        if is_behind:
            self.begin(key, now)
        elif key in self._ends_at and now >= self._ends_at[key]:
            self.end(key)
            return True
        return False
