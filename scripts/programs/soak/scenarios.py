"""Faults of several steps, each with a check that has to pass while the fault still lasts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from scripts.programs.soak.checker import CONVERGENCE, LAPSE, SILENCE
from scripts.programs.soak.faults import Fault, broken, emptied, frozen
from scripts.programs.soak.workload import SPARE, Fleet, Tenants, insist
from tests.harness.support.proxy import FaultProxy

REFUSAL = "not this app"
_REFUSED, _REFUSED_SIZE = "refused", 40
_RESTART_SECONDS = 1.2  # Over two polls. The fake would otherwise be back between them.
_RETURN_SECONDS = 0.6  # Between two services' returns: over one poll.
# The soak's own hold is so short that a wrong one would end before anybody saw it.
_LONG_HOLD = {"--removal-hold": "1h"}


def catalog(soak) -> list[Fault]:
    tenants = {each.registry.name: each for each in soak.tenants}
    variants = {
        "leader cut off from {}": (_leader_cut_off, {name: name for name in tenants}),
        "one app refused with {}": (_one_app_refused, {403: 403, 500: 500}),
        "slow refill of {}": (_slow_refill, tenants),
        "api outage, and {} restarts empty": (_emptied_in_api_outage, tenants),
    }
    plain = {
        "api outage, and a restart": _restart_in_api_outage,
        "faulty annotation across a restart": _faulty_annotation,
        "rollout while both are away": _rollout_while_away,
    }
    return [
        *(Fault(f"scenario: {name}", partial(play, soak)) for name, play in plain.items()),
        *(
            Fault(f"scenario: {card.format(name)}", partial(play, soak, argument), card=card)
            for card, (play, arguments) in variants.items()
            for name, argument in arguments.items()
        ),
    ]


@contextmanager
def _leader_cut_off(soak, registry: str) -> Iterator[None]:
    """It still renews its Lease, and only the standby can bring a rollout to that registry."""
    with broken([soak.replicas.leader().taps[registry]], FaultProxy.refuse):
        soak.rollouts.roll_spare()
        soak.checker.converge(soak.limit, f"the leader lost {registry}")
        yield


@contextmanager
def _restart_in_api_outage(soak) -> Iterator[None]:
    """The only process at work has never seen the cluster, or the Lease."""
    replicas = soak.replicas
    with broken(replicas.api_proxies, FaultProxy.refuse), frozen(replicas.veteran.daemon):
        replicas.mortal.daemon.kill()
        replicas.mortal.start()
        replicas.mortal.daemon.wait_for("listening")  # By now the taps have read the others' last.
        soak.checker.renewed.clear()
        soak.checker.expect(LAPSE, soak.checker.unrenewed, soak.limit, "a restart in an API outage")
        yield


@contextmanager
def _emptied_in_api_outage(soak, tenants: Tenants) -> Iterator[None]:
    """Nobody may lead, so the last leader has to refill the registry from what it knew."""
    name = tenants.registry.name
    with soak.at_rest():
        soak.replicas.await_renewal()
        with broken(soak.replicas.api_proxies, FaultProxy.refuse):
            with emptied(tenants, soak.replicas.taps(name)):
                soak.replicas.outwait_lease()
            after = f"{name} restarted in an API outage"
            soak.checker.converge(soak.limit, after, lambda target, _: target == name)
            yield


@contextmanager
def _faulty_annotation(soak) -> Iterator[None]:
    """The new process has never seen the Service without its fault."""
    replicas = soak.replicas
    annotate = partial(soak.cluster.annotate, "Service", SPARE)
    with frozen(replicas.veteran.daemon):
        insist(lambda: annotate({"svcmirror/tag": "v1"}))
        replicas.mortal.daemon.stop()
        replicas.mortal.start()
        replicas.await_successor(replicas.veteran)
        soak.rollouts.roll_spare()
        soak.checker.converge(soak.limit, "a rollout under a faulty annotation")
        yield
    insist(lambda: annotate({"svcmirror/tag": None}))


@contextmanager
def _one_app_refused(soak, status: int) -> Iterator[None]:
    """A gateway in front of Eureka turns away every call about one large new Service."""
    taps, path = soak.replicas.taps("eureka"), f"/apps/{_REFUSED.upper()}"

    def refusals() -> int:
        return sum(path in request for tap in taps for request in list(tap.requests))

    def unreported() -> list[str]:
        events = soak.cluster.events(_REFUSED)
        warned = [each["involvedObject"].get("uid") for each in events if each["type"] == "Warning"]
        return [] if fleet.uid in warned else ["a Warning on the Service"]

    def is_healthy(target: str, service: str) -> bool:
        return (target, service) != ("eureka", _REFUSED)

    with broken(taps, lambda tap: tap.answer(status, REFUSAL, matching=path)):
        earlier = refusals()
        fleet = Fleet(soak.cluster, soak.history, _REFUSED, _REFUSED_SIZE)
        insist(lambda: refusals() >= earlier + 8)
        soak.rollouts.roll_spare()
        after = f"one app got {status}"
        soak.checker.converge(soak.limit, after, is_healthy)
        soak.checker.expect(SILENCE, unreported, soak.limit, after)
        yield
    soak.checker.converge(soak.limit, "the refusals ended")
    fleet.delete()


@contextmanager
def _rollout_while_away(soak) -> Iterator[None]:
    """Most records are dead by the time anybody looks, and their replacements are ready."""
    with soak.at_rest(), _only_a_new_process(soak.replicas) as start:
        soak.rollouts.bulk.roll()
        soak.rollouts.roll_spare()
        start()
        soak.checker.converge(soak.limit, "a rollout that nobody watched")
        yield


@contextmanager
def _slow_refill(soak, tenants: Tenants) -> Iterator[None]:
    """The registry restarts empty, and its five services register again one after another."""
    registry, checker = tenants.registry, soak.checker
    with soak.at_rest(), _only_a_new_process(soak.replicas) as start:
        start()
        soak.replicas.mortal.daemon.wait_ready()
        with broken(soak.replicas.taps(registry.name), FaultProxy.refuse):
            back_at = time.monotonic() + _RESTART_SECONDS
            registry.restart_empty()
            newcomer, late = tenants.begin_return()
            time.sleep(max(0.0, back_at - time.monotonic()))

        def unseen() -> list[str]:
            return [] if checker.is_imported(newcomer) else [f"import: lacks {newcomer.id}"]

        # That one's import shows that the mirror has acted on a listing without the others.
        checker.expect(CONVERGENCE, unseen, soak.limit, f"{registry.name} came back")
        for machine in late:
            time.sleep(_RETURN_SECONDS)
            insist(lambda machine=machine: registry.add(machine) or True)
        yield


@contextmanager
def _only_a_new_process(replicas):
    """Sends both replicas away, and gives a function that starts a leader with a long hold."""

    def start() -> None:
        replicas.mortal.start(_LONG_HOLD)
        replicas.await_successor(replicas.veteran)

    with frozen(replicas.veteran.daemon):
        replicas.mortal.daemon.stop()
        yield start
    # Killed, so that the veteran has the rest of the Lease in which to catch up.
    replicas.mortal.daemon.kill()
    replicas.mortal.start()
