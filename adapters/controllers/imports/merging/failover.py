"""Instances that a standby knows of only because the leader has written them."""

from typing import NamedTuple

from adapters.controllers.imports.discovery.model import DiscoveredService


class Rumour(NamedTuple):
    until: float
    service: DiscoveredService


class Hearsay:
    """Replicas poll a registry at different moments, so one that takes over may be a poll behind.

    It keeps what the leader added since, until the registry speaks of it or has had time to.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._rumours: dict[str, Rumour] = {}

    def written(
        self,
        name: str,
        before: DiscoveredService | None,
        unlisted: DiscoveredService | None,
        now: float,
    ) -> None:
        """`before` was stored until this write; `unlisted` is stored, but not in our listing."""
        rumour = self._rumours.pop(name, None)
        if unlisted is None:
            return
        # What we have seen leave the registry is no news, though the leader has yet to remove it.
        heard = _addresses(rumour.service if rumour else None)
        old = _addresses(before) - heard
        news = unlisted._replace(
            endpoints=tuple(e for e in unlisted.endpoints if e.address not in old)
        )
        if news.endpoints:
            # A leader that was fenced for a moment hears its own writes, which prove nothing.
            until = rumour.until if rumour and _addresses(news) <= heard else now + self._patience
            self._rumours[name] = Rumour(until, news)

    def listed(self, name: str, service: DiscoveredService) -> None:
        rumour = self._rumours.get(name)
        if rumour is None or rumour.service.key != service.key:
            return
        if rest := rumour.service.missing_from(service):
            self._rumours[name] = rumour._replace(service=rest)
        else:
            del self._rumours[name]

    def about(self, name: str, now: float, *, is_failing: bool) -> Rumour | None:
        rumour = self._rumours.get(name)
        if rumour is not None and is_failing:
            self._rumours[name] = rumour._replace(until=now + self._patience)
        elif rumour is not None and now >= rumour.until:
            del self._rumours[name]
        return self._rumours.get(name)


def _addresses(service: DiscoveredService | None) -> set[str]:
    return {endpoint.address for endpoint in service.endpoints} if service else set()
