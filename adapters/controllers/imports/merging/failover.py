"""Keeps the endpoints that the leader wrote and this replica has not yet seen in the registry.

In: the leader's writes, and this replica's listings. Out: those endpoints, to `MergedServices`.
"""

from adapters.controllers.imports.discovery.model import DiscoveredService
from adapters.core.failover_grace import FailoverGrace

_USUAL_READ_TIME = 5.0


class EndpointGrace(FailoverGrace[str]):
    """A grace period for each name to which the leader added endpoints of one registry.

    A standby that takes over may be a poll behind. It keeps those endpoints until the registry
    lists them, or has answered two more polls without them.
    """

    def __init__(self, poll_interval: float) -> None:
        super().__init__(2 * poll_interval + _USUAL_READ_TIME)
        self._kept: dict[str, DiscoveredService] = {}

    def kept(self, name: str) -> DiscoveredService | None:
        return self._kept.get(name)

    def end(self, key: str) -> None:
        super().end(key)
        self._kept.pop(key, None)

    def leader_wrote(
        self,
        name: str,
        before: DiscoveredService | None,
        unlisted: DiscoveredService | None,
        now: float,
    ) -> None:
        """`before` was stored until this write; `unlisted` is stored, but not in our listing."""
        kept = _addresses(self.kept(name))
        # We saw these leave the registry. The leader has only yet to remove them.
        departed = _addresses(before) - kept
        added = (
            tuple(e for e in unlisted.endpoints if e.address not in departed) if unlisted else ()
        )
        if not (unlisted and added):
            self.end(name)
            return
        self._kept[name] = unlisted._replace(endpoints=added)
        # A leader that was fenced for a moment sees its own writes, so a repeat extends nothing.
        if not _addresses(self._kept[name]) <= kept:
            self.begin(name, now)

    def registry_listed(self, name: str, service: DiscoveredService) -> None:
        """An endpoint that the registry lists, healthy or not, needs no more grace."""
        kept = self.kept(name)
        if kept is None or kept.key != service.key:
            return
        if rest := kept.missing_from(service):
            self._kept[name] = rest
        else:
            self.end(name)


def _addresses(service: DiscoveredService | None) -> set[str]:
    return {endpoint.address for endpoint in service.endpoints} if service else set()
