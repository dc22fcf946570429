"""How far one registry is with the Pods that wait at their gates.

The flow's view says which records each Pod needs, and its endpoint actors say which records the
registry holds. The controller asks what a Pod is still waiting for.
"""

from collections.abc import Mapping, Set

from adapters.core.interfaces import RecordObserver
from adapters.core.model import ObjectRef

Needs = Mapping[str, Set[str]]
"""By a Pod's UID, the ids of its records. A Pod with none is not meant to be registered, and one
that is missing is not decided yet."""


class Progress(RecordObserver):
    """One export's part in opening gates. Written by its actors, and read on any one thread."""

    def __init__(self, target: str, delay: float) -> None:
        self.target = target
        self.delay = delay
        self.needs: dict[ObjectRef, Needs | None] = {}  # None: the Service registers no Pod.
        self._held_since: dict[tuple[ObjectRef, str], float] = {}

    def held(self, source: ObjectRef, record_id: str, now: float) -> None:
        self._held_since.setdefault((source, record_id), now)

    def released(self, source: ObjectRef, record_id: str) -> None:
        self._held_since.pop((source, record_id), None)

    def registers(self, service: ObjectRef, uid: str) -> bool:
        return bool((self.needs.get(service) or {}).get(uid))

    def why_waiting(self, service: ObjectRef, uid: str, now: float) -> str | None:
        """None once callers can find the Pod under this Service, or are not meant to."""
        if (needs := self.needs.get(service, {})) is None:
            return None
        if uid not in needs:
            return f"Service {service.name} has no record of it for {self.target} yet"
        for record_id in needs[uid]:
            if (since := self._held_since.get((service, record_id))) is None:
                return f"{self.target} does not hold its record for Service {service.name}"
            if now < since + self.delay:
                return f"{self.target} has held its record for less than {self.delay:g} s"
        return None
