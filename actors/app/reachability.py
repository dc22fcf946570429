"""What a replica must reach to do the leader's work, and how it finds out."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from actors.app.settings import Settings
from actors.context import Flow
from adapters.controllers.imports.discovery.informer import RegistryInformer
from adapters.core.errors import Unavailable
from adapters.core.informer import Informer
from adapters.core.reachability import Ping
from adapters.core.write_fence import WriteFence


def pings_for(settings: Settings, flows: Sequence[Flow]) -> dict[str, Ping]:
    """A ping for each server, by the name that replicas write on the Lease: a flow's, mostly."""
    pings: dict[str, Ping] = {flow.name: flow.target.ping for flow in flows if not flow.in_cluster}
    # So that the Lease never moves to a replica whose watches fail.
    pings["kubernetes"] = partial(
        _check, [informer for flow in flows for informer in flow.source.informers]
    )
    imported = dict(_imported_registries(settings))
    for flow in flows:
        for informer in flow.source.optional_informers:
            if isinstance(informer, RegistryInformer):
                pings[f"{flow.name}/{informer.kind}"] = partial(
                    _check_both, informer, imported[informer.kind]
                )
    return pings


def _check(informers: Sequence[Informer[Any]]) -> None:
    for informer in informers:
        if informer.error or not informer.synced.is_set():
            raise Unavailable(informer.error or f"{informer.name} has not been listed yet")


def _check_both(informer: Informer[Any], ping: Ping) -> None:
    """The informer alone is too slow: its long poll notices a dead route only after a minute."""
    _check([informer])
    ping()


def _imported_registries(settings: Settings) -> Iterator[tuple[str, Ping]]:
    fence = WriteFence(read_only=True)
    for registry in settings.registries:
        if url := registry.import_url:
            client = registry.client(url, str(registry.import_flag()), fence)
            yield registry.name, partial(registry.ping, client)
