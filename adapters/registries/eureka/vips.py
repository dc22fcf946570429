"""Groups Eureka's instances into services. Spring looks them up by `vipAddress`, not by app.

| The instances of the app `billing` have | `billing` is | And apart |
|---|---|---|
| One vip, whichever | All of them | The vip, as an alias |
| `billing`, now or earlier, and `next` | Those of `billing` | `next` |
| `blue` and `green` | All of them, since callers may know only that name | `blue`, `green` |
| A vip with the word `canary` | The others | That vip |

An export's vip is always its app's name. So it counts only where it comes first: VMs that have
served that name under another vip go on serving it when Pods join them.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from adapters.core.foreign import ForeignInstance, ForeignService
from adapters.core.model import OWNER_KEY
from adapters.registries.polling import service_of

_CANARY = re.compile(r"(?<![a-z])canary(?![a-z])")
_MEMORY = 3600.0  # Seconds for which an app without instances is remembered.


class AppInstance(NamedTuple):
    """An instance and its vips. One without vips is listed under its app's name."""

    instance: ForeignInstance
    vips: tuple[str, ...]


def parse_vips(text: str) -> tuple[str, ...]:
    return tuple(sorted({vip.strip() for vip in text.lower().split(",")} - {""}))


class VipGrouping:
    """Groups the instances of apps into services.

    It remembers whether callers look an app up by its name, so that a canary does not inherit that
    name while the other instances restart.
    """

    def __init__(self) -> None:
        self.services: dict[str, ForeignService] = {}
        self._name_is_a_vip: dict[str, bool] = {}  # Lacks the apps that have not shown it.
        self._seen_at: dict[str, float] = {}

    def regroup(self, apps: Mapping[str, Collection[AppInstance]]) -> None:
        named: dict[str, list[ForeignInstance]] = defaultdict(list)
        aliased: dict[str, list[ForeignInstance]] = defaultdict(list)
        borrowed: dict[str, tuple[str, ...]] = {}
        for app, members in apps.items():
            choices = {m.vips for m in members if m.vips and OWNER_KEY not in m.instance.metadata}
            apart = self._apart(app, choices, members)
            by_vip = named if apart or len(choices) > 1 else aliased
            if by_vip is aliased:
                borrowed[app] = next((vips for vips in choices if app not in vips), ())
            for instance, vips in members:
                if vips not in apart:
                    named[app].append(instance)
                for vip in vips:
                    if vip != app:
                        by_vip[vip].append(instance)
        self.services = {
            name: service_of(
                name,
                found,
                self.services.get(name),
                is_alias=name not in named,
                borrows_from=borrowed.get(name, ()),
            )
            for name, found in (aliased | named).items()
        }
        self._forget_all_but(apps)

    def _apart(
        self, app: str, choices: set[tuple[str, ...]], members: Collection[AppInstance]
    ) -> set[tuple[str, ...]]:
        """The choices of vips whose instances do not get the calls for the app's name."""
        others = {vips for vips in choices if app not in vips}
        canaries = {
            vips for vips in others if all(map(_CANARY.search, vips)) and not _CANARY.search(app)
        }
        if others != choices:
            self._name_is_a_vip[app] = True
        elif others != canaries:
            self._name_is_a_vip.setdefault(app, False)
        elif any(app in member.vips for member in members):
            self._name_is_a_vip.setdefault(app, True)
        return others if self._name_is_a_vip.get(app) else canaries

    def _forget_all_but(self, apps: Collection[str]) -> None:
        now = time.monotonic()
        self._seen_at.update(dict.fromkeys(apps, now))
        for app in [app for app, at in self._seen_at.items() if now - at > _MEMORY]:
            del self._seen_at[app]
            self._name_is_a_vip.pop(app, None)
