"""The one place that decides whether a record that is missing from its source may be deleted."""

import enum
import math
from collections.abc import Callable, Hashable
from itertools import takewhile
from typing import Generic, TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)

WINDOW = 60.0  # Unexplained removals this close together count as one.
MIN_RECORDS = 20


class Absence(enum.Enum):
    """What is known about why a record is missing: a row of the guard's table."""

    CONFIRMED = enum.auto()
    REPLACED = enum.auto()
    AFTER_OUTAGE = enum.auto()
    UNEXPLAINED = enum.auto()


class DeletionGuard(Generic[KeyT]):
    """Holds back the deletions that nobody announced, for exports and imports alike.

    | A record is missing from its source          | Absence      | Then                           |
    |----------------------------------------------|--------------|--------------------------------|
    | The source said so: a watch event, a delta,  | CONFIRMED    | It goes at once                |
    | an unhealthy status                          |              |                                |
    | Its Service is current and has ready         | REPLACED     | It goes once those are         |
    | endpoints                                    |              | registered                     |
    | After a registry's outage or restart         | AFTER_OUTAGE | It waits for its client to     |
    |                                              |              | register again, however few    |
    | With over half of 20 or more, within a       | UNEXPLAINED  | All of them are held           |
    | minute, all informers counted                |              |                                |
    | Otherwise                                    | UNEXPLAINED  | It goes at once                |

    Report each missing record with `missing`, and call `review` once all that a listing revealed
    has been reported. A record waits, or is held, for `hold` seconds. No I/O, and no clock.
    """

    def __init__(self, hold: float) -> None:
        self.hold = hold
        self._candidates: dict[KeyT, float] = {}  # Unexplained and not yet reviewed, since when.
        self._held: dict[KeyT, float] = {}  # Until when; the earliest first.
        self._deleted: list[tuple[float, int]] = []  # When unexplained ones went, and how many.
        self._released: list[KeyT] = []

    def __contains__(self, key: KeyT) -> bool:
        return key in self._candidates or key in self._held

    @property
    def held(self) -> int:
        return len(self._held)

    @property
    def has_candidates(self) -> bool:
        return bool(self._candidates)

    def held_until(self, key: KeyT) -> float | None:
        return self._held.get(key)

    def deadlines(self) -> list[float]:
        """When each held record may go. Safe on any thread."""
        return list(self._held.values())

    def missing(self, key: KeyT, absence: Absence, now: float) -> bool:
        """True if the record may go. If not, `review` names it when it may."""
        match absence:
            case Absence.CONFIRMED | Absence.REPLACED:
                self.forget(key)
                return True
            case Absence.AFTER_OUTAGE:
                self._candidates.pop(key, None)
                self._held.setdefault(key, now + self.hold)
            case Absence.UNEXPLAINED if key not in self._held:
                self._candidates.setdefault(key, now)
        return False

    def forget(self, key: KeyT) -> None:
        """The record is back, or is no longer ours to delete."""
        self._candidates.pop(key, None)
        self._held.pop(key, None)

    def release(self) -> None:
        """Lets go of what is held now, on an operator's request. Later removals are still held."""
        self._released = list(self._held)

    def review(
        self,
        now: float,
        total: int,
        *,
        unread: int = 0,
        is_current: Callable[[KeyT], bool] = lambda _: True,
    ) -> list[KeyT]:
        """The records that may go now.

        `total` counts the records that are in place, the missing ones included but not those that
        came with the same listing. `unread` of them belong to informers that have yet to relist.
        `is_current` is False for a record whose source cannot be read: its hold does not run out.
        """
        released, self._released = self._released, []
        expired = takewhile(lambda key: self._held[key] <= now, self._held)
        due = [*released, *filter(is_current, expired)]
        allowed = [key for key in due if self._held.pop(key, None) is not None]
        if self._candidates:
            allowed += self._review_candidates(now, total, unread)
        return allowed

    def _review_candidates(self, now: float, total: int, unread: int) -> list[KeyT]:
        self._deleted = [(at, count) for at, count in self._deleted if now - at < WINDOW]
        deleted = sum(count for _, count in self._deleted)
        missing, total = len(self._candidates) + len(self._held) + deleted, total + deleted
        if _is_mass_removal(missing, total):
            self._held.update(dict.fromkeys(self._candidates, now + self.hold))
            self._candidates = {}
            return []
        # Informers relist one by one, and the others' answers could still make this a mass removal.
        cutoff = now - WINDOW if _is_mass_removal(missing + unread, total) else math.inf
        allowed = [key for key, since in self._candidates.items() if since <= cutoff]
        for key in allowed:
            del self._candidates[key]
        if allowed:
            self._deleted.append((now, len(allowed)))
        return allowed


def _is_mass_removal(missing: int, total: int) -> bool:
    return total >= MIN_RECORDS and 2 * missing > total
