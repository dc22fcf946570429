"""A Service's share of the calls to its name: as asked, as marked on records, and as reached."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

FULL = 100

TRAFFIC_KEY = "svcmirror-traffic"
"""The asked percentage, in each record. Other clusters read it, and so does a restart."""

_PERCENT = re.compile(r"([0-9]{1,3})\s*%?")


def parse_percent(text: str) -> int:
    match = _PERCENT.fullmatch(text)
    if not match or int(match[1]) > FULL:
        raise ValueError("write a whole percentage from 0% to 100%")
    return int(match[1])


def marked_percent(metadata: Mapping[str, str]) -> int | None:
    """The share that a stored record's Service asked for, if it asked for one."""
    try:
        return parse_percent(metadata.get(TRAFFIC_KEY, ""))
    except ValueError:
        return None


def choose_addresses(ready: Iterable[str], count: int, prefer: Set[str] = frozenset()) -> set[str]:
    """The first `count` in an order that depends on nothing but the addresses.

    So every replica chooses the same, a larger share only adds to the choice, and the loss of one
    address moves no other. The order is by hash, since neighbouring addresses share a Node.
    """

    def rank(address: str) -> tuple[bool, bytes]:
        return address not in prefer, hashlib.sha256(address.encode()).digest()

    return set(sorted(ready, key=rank)[:count])


class TrafficShare(NamedTuple):
    """The share that a Service asks for, and the one that round-robin callers give it."""

    asked: int  # In percent.
    ready: int  # The instances that it would have with no cap.
    instances: int  # Those that it has, with the records of Pods that register themselves.
    others: int | None  # The name's other healthy instances. None until they have been read.
    why: str = ""  # Why `reached` is not `asked`.

    @property
    def reached(self) -> float | None:
        """In percent. None if it is not known."""
        if not self.instances:
            return 0.0
        if self.others is None:
            return None
        return round(FULL * self.instances / (self.instances + self.others), 1)

    def __str__(self) -> str:
        text = f"asked {self.asked}%"
        if self.reached is not None:
            text += f", reached {self.reached:g}%"
        if self.others is not None:
            text += f" ({self.instances} of {self.instances + self.others} healthy instances)"
        return f"{text}: {self.why}" if self.why else text
