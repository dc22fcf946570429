"""What the soak has done to each address, noted before it is done. No address is used twice."""

import contextlib
import math
import time
from collections.abc import Iterator


class History:
    def __init__(self) -> None:
        self.changes = 0
        self.paused = False
        """Asks the workload to begin nothing new."""

        self._changed_at: dict[str, float] = {}
        self._doomed: set[str] = set()
        self._judged: set[str] | None = None

    @contextlib.contextmanager
    def changing(self, *addresses: str, ending: bool = False) -> Iterator[None]:
        """`ending` is for a change after which a removal would be right."""
        self._changed_at.update(dict.fromkeys(addresses, math.inf))
        self._doomed.update(addresses if ending else ())
        yield
        self._changed_at.update(dict.fromkeys(addresses, time.monotonic()))
        self.changes += 1

    def excuse_newcomers(self) -> None:
        """A starved replica may take over before it has heard of what was added from now on."""
        self._judged = set(self._changed_at)

    def is_live(self, address: str) -> bool:
        """Nothing that could justify its removal was ever begun, so no delay can excuse one."""
        judged = self._changed_at if self._judged is None else self._judged
        return address in judged and address not in self._doomed

    def changed_since(self, address: str, moment: float) -> bool:
        return self._changed_at.get(address, -math.inf) >= moment
