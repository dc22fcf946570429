"""Every fault, as a context manager: it lasts for the `with`, and is over when that ends."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

from tests.harness.support.proxy import FaultProxy


class Fault(NamedTuple):
    name: str
    during: Callable[[], AbstractContextManager]
    empties: str | None = None
    """The registry that has to be refilled afterwards."""

    card: str | None = None
    """Faults that share a card take turns at one place in the deck."""


_NETWORK = {
    "delay": lambda proxy: proxy.delay(0.4),
    "reset": FaultProxy.refuse,
    "stall": FaultProxy.stall,
    "lose replies": FaultProxy.stall_replies,
    "cut replies": lambda proxy: proxy.cut_replies(after=60),
}
_HTTP = {
    "cut listings": lambda proxy: proxy.cut_replies(after=700),
    "429": lambda proxy: proxy.answer(429, "slow down", headers={"Retry-After": 1}),
    "500": lambda proxy: proxy.answer(500, "broken"),
}


def catalog(soak) -> list[Fault]:
    replicas, plane = soak.replicas, soak.cluster.control_plane
    api_proxies = replicas.api_proxies
    faults = [
        Fault("leader: kill", partial(_leader_ended, replicas, "kill")),
        Fault("leader: stop", partial(_leader_ended, replicas, "stop")),
        Fault("leader: freeze", partial(_leader_frozen, replicas)),
        Fault("leader: pause", lambda: frozen(replicas.leader().daemon)),
        Fault("leader: cut off", partial(_leader_cut_off, replicas)),
        Fault("standby: freeze", lambda: frozen(replicas.standby().daemon)),
        Fault("mirror: kill", partial(_between, lambda: _kill(replicas), replicas.mortal.start)),
        Fault("mirror: cold start", partial(_cold_start, replicas)),
        Fault("api: restart", partial(_between, plane.stop_api_server, plane.start_api_server)),
        Fault("api: freeze", partial(frozen, plane.api_server)),
        Fault("etcd: freeze", partial(frozen, plane.etcd)),
        Fault("controllers: freeze", partial(frozen, plane.controller_manager)),
        *(Fault(f"api: {n}", partial(broken, api_proxies, f)) for n, f in _NETWORK.items()),
    ]
    for tenants in soak.tenants:
        registry = tenants.registry
        name, taps = registry.name, replicas.taps(registry.name)
        for kind, begin in (_NETWORK | _HTTP).items():
            faults.append(Fault(f"{name}: {kind}", partial(broken, taps, begin)))
        faults.append(Fault(f"{name}: restart empty", partial(emptied, tenants, taps), name))
        if name != "servicecomb":
            faults.append(Fault(f"{name}: freeze", partial(frozen, registry)))
        if name == "consul":
            faults.append(
                Fault("consul: restart", partial(_between, registry.kill, registry.start))
            )
    return faults


def schedule(faults: dict[str, Fault], seed: int) -> Iterator[list[Fault]]:
    """Shuffled decks of all the faults. The mirror fails during 1 in 5 of a registry's."""
    shuffler = random.Random(seed)
    own = [fault for name, fault in faults.items() if name.startswith(("leader", "mirror"))]
    outer = {name for name in faults if name.startswith(("eureka", "consul", "servicecomb"))}
    cards: dict[str, list[Fault]] = {}
    for fault in faults.values():
        cards.setdefault(fault.card or fault.name, []).append(fault)
    deck = [itertools.cycle(variants) for variants in cards.values()]
    while True:
        for fault in map(next, shuffler.sample(deck, len(deck))):
            overlaps = fault.name in outer and not fault.empties and shuffler.random() < 0.2
            yield [fault, shuffler.choice(own)] if overlaps else [fault]


@contextmanager
def _between(begin: Callable[[], object], end: Callable[[], object]) -> Iterator[None]:
    begin()
    yield
    end()


def frozen(process) -> AbstractContextManager:
    return _between(process.freeze, process.thaw)


@contextmanager
def broken(proxies: Sequence[FaultProxy], begin: Callable[[FaultProxy], None]) -> Iterator[None]:
    for proxy in proxies:
        begin(proxy)
    yield
    for proxy in proxies:
        proxy.heal()


@contextmanager
def emptied(tenants, taps: Sequence[FaultProxy]) -> Iterator[None]:
    with tenants.evicted(), broken(taps, FaultProxy.refuse):
        tenants.registry.restart_empty()
        yield


def _kill(replicas) -> None:
    replicas.mortal.daemon.kill()


@contextmanager
def _leader_frozen(replicas) -> Iterator[None]:
    """It wakes up believing that it leads."""
    leader = replicas.leader()
    with frozen(leader.daemon):
        yield
        replicas.await_successor(leader)


@contextmanager
def _leader_cut_off(replicas) -> Iterator[None]:
    """It still reaches the registries."""
    leader = replicas.leader()
    with broken([leader.proxy], FaultProxy.stall):
        yield
        replicas.await_successor(leader)


@contextmanager
def _leader_ended(replicas, how: str) -> Iterator[None]:
    if replicas.leader() is replicas.veteran:
        with frozen(replicas.veteran.daemon):
            replicas.await_successor(replicas.veteran)
    getattr(replicas.mortal.daemon, how)()
    yield
    replicas.mortal.start()


@contextmanager
def _cold_start(replicas) -> Iterator[None]:
    """Nobody is at work, and then a process that knows nothing takes over."""
    with frozen(replicas.veteran.daemon):
        _kill(replicas)
        yield
        replicas.mortal.start()
        replicas.await_successor(replicas.veteran)
