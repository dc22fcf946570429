"""Who may use a name in a registry: the option, and what carries it to each flow."""

from collections.abc import Iterable
from dataclasses import dataclass

from actors.app.flows.wiring import Wiring
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from adapters.controllers.names.owners import NameOwners, OwnerRule
from adapters.controllers.names.policy import NamePolicy
from adapters.core.errors import BadSetting
from adapters.core.name_memory import HolderMemory
from adapters.core.options import Parsed, Section, option

_LISTING_LAGS = 120.0  # Each of two shards may list a registry's cache, and not the registry.


class _OwnerRules(Parsed):
    """A rule may hold commas, so the variable cannot be split at each of them."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return OwnerRule.split(rv)


@dataclass(frozen=True)
class NameSettings(Section):
    """The option that reserves names in a registry for some namespaces."""

    title = "Which namespace a name belongs to"

    name_owner: tuple[OwnerRule, ...] = option(
        "Only these namespaces may use the names that match, as in 'pay-*=prod'; repeatable.",
        type=_OwnerRules("rule", OwnerRule.parse),
        metavar="PATTERN=NAMESPACE[,NAMESPACE]",
        multiple=True,
    )

    def __post_init__(self) -> None:
        try:
            NameOwners(self.name_owner)
        except ValueError as error:
            raise BadSetting(f"--name-owner {error}") from None


def name_policy(wiring: Wiring, registry: str) -> NamePolicy:
    """The same one for every flow that writes to this registry.

    Add its `memory` to the flow's lazy informers, where `holder_memories` looks for it.
    """
    if policy := wiring.name_policies.get(registry):
        policy.table.is_shared = True
        return policy
    owners = NameOwners(wiring.settings[NameSettings].name_owner)
    timing = wiring.settings[TimingSettings]
    policy = NamePolicy(
        owners,
        timing.removal_hold,
        HolderMemory(registry),
        shard=wiring.settings.scope.shard,
        race_lasts=3 * timing.resync_interval + _LISTING_LAGS,
    )
    wiring.name_policies[registry] = policy
    return policy


def holder_memories(flows: Iterable[Flow]) -> list[HolderMemory]:
    """Which namespace holds each name, by registry. The election saves this on the Lease."""
    informers = dict.fromkeys(each for flow in flows for each in flow.source.lazy_informers)
    return [informer for informer in informers if isinstance(informer, HolderMemory)]
