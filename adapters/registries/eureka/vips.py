"""Groups Eureka's instances into services. Spring looks them up by `vipAddress`, not by app.

| The instances of the app `billing` have | `billing` is | And apart |
|---|---|---|
| One vip, whichever | All of them | The vip, as an alias |
| `billing` and `billing-canary` | Those of `billing` | `billing-canary` |
| `blue` and `green` | All of them, since callers may know only that name | `blue`, `green` |
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.registries.polling import service_of


class AppInstance(NamedTuple):
    """An instance and its vips. One without vips is listed under its app's name."""

    instance: ForeignInstance
    vips: tuple[str, ...]


def parse_vips(text: str) -> tuple[str, ...]:
    return tuple(sorted({vip.strip() for vip in text.lower().split(",")} - {""}))


class VipGrouping:
    """Groups the instances of apps into services.

    It remembers which apps had a vip beside their own name, so that a canary does not inherit that
    name while the other instances restart.
    """

    def __init__(self) -> None:
        self.services: dict[str, ForeignService] = {}
        self._name_is_a_vip: set[str] = set()

    def regroup(self, apps: Mapping[str, Collection[AppInstance]]) -> None:
        named: dict[str, list[ForeignInstance]] = defaultdict(list)
        aliased: dict[str, list[ForeignInstance]] = defaultdict(list)
        for app, members in apps.items():
            choices = {member.vips for member in members if member.vips}
            if len(choices) > 1 and any(app in vips for vips in choices):
                self._name_is_a_vip.add(app)
            is_exact = app in self._name_is_a_vip
            by_vip = named if is_exact or len(choices) > 1 else aliased
            for instance, vips in members:
                if not is_exact or not vips or app in vips:
                    named[app].append(instance)
                for vip in vips:
                    if vip != app:
                        by_vip[vip].append(instance)
        self.services = {
            name: service_of(name, found, self.services.get(name), is_alias=name not in named)
            for name, found in (aliased | named).items()
        }

    def forget_all_but(self, apps: Iterable[str]) -> None:
        self._name_is_a_vip.intersection_update(apps)
