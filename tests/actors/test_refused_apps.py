"""A target, or a gateway before it, fails the calls of some apps and serves the others."""

import pytest

from adapters.core.errors import Unavailable
from tests.actors.toys import ToyTarget
from tests.actors.world import World, addresses

HEALTHY = ["cart", "mail", "web"]
VERBS = {"register", "renew", "deregister"}


@pytest.fixture(params=[(True, 1), (False, 64)], ids=["leases", "batches"])
def world(request, monkeypatch):
    leased, batch_size = request.param
    monkeypatch.setattr(ToyTarget, "batch_size", batch_size)
    world = World(leased=leased).start()
    for name in HEALTHY:
        world.put(name, ready=addresses(3))
    return world.run()


def refuse(world, names, verbs=VERBS):
    """Like a gateway: a request that names one of the apps fails whole. Returns those that did."""
    refused = []

    def guard(verb, method):
        serve = getattr(world.target, method)

        def guarded(sent):
            records = [sent] if verb == "renew" else sent
            if any(record.source.name in names for record in records):
                refused.append(world.now)
                raise Unavailable(f"{records[0].id} answered 403")
            return serve(sent)

        setattr(world.target, method, guarded)

    for verb in verbs:
        guard(verb, verb if verb == "renew" else f"{verb}_all")
    return refused


def told(world):
    return {subject.name for subject, _ in world.published}


def assert_the_healthy_are_not_delayed(world, within=0.1):
    for step in range(1, 16):
        world.put("web", ready=addresses(3, first=step))
        world.run(within)
        stored = {r.address for r in world.store.records.values() if r.source.name == "web"}
        assert stored == addresses(3, first=step)
        world.run(7)
        if world.store.leased:
            assert world.now - world.store.renewed_at["cart-10.0.0.1"] <= 30.1


@pytest.mark.parametrize(("apps", "pods"), [(1, 200), (1, 1), (8, 25), (30, 2)])
def test_new_apps_that_are_refused_delay_nobody_and_are_told_once(world, apps, pods):
    names = {f"big{number}" for number in range(apps)}
    refuse(world, names)
    for name in sorted(names):
        world.put(name, ready=addresses(pods))
    assert_the_healthy_are_not_delayed(world.run())
    assert told(world) == names
    assert len({(subject, problem) for subject, problem in world.published}) == apps
    assert world.stats.target_up

    names.clear()
    assert world.run(21).store.records == world.wanted()
    assert world.stats.faulty_objects == 0


def test_a_refused_app_costs_a_few_probes_and_is_no_outage(world):
    refused = refuse(world, {"big"})
    world.put("big", ready=addresses(200))
    world.run(120)
    assert len(refused) < 30
    [problem] = {problem for _, problem in world.published}
    assert "fails to register" in problem.cause
    assert "answered 403" in problem.cause
    assert world.stats.target_up


def test_an_app_that_shared_a_batch_with_a_refused_one_goes_alone_next_time(world):
    refuse(world, {"big"})
    world.put("api", ready=addresses(20))
    world.put("big", ready=addresses(200))
    world.put("cart", ready=addresses(4))
    world.run(0.6)
    assert world.store.records == {k: r for k, r in world.wanted().items() if "big" not in k}
    assert told(world.run(60)) == {"big"}


@pytest.mark.parametrize("verb", sorted(VERBS))
def test_each_verb_of_a_registered_app_may_be_refused_alone(world, verb):
    world.put("big", ready=addresses(200))
    refuse(world.run(5), {"big"}, [verb])
    world.put("big", ready=addresses(200, first=100))
    assert_the_healthy_are_not_delayed(world.run(5))
    is_sent = verb != "renew" or world.store.leased
    assert told(world) == ({"big"} if is_sent else set())
    assert all(f"fails to {verb} " in problem.cause for _, problem in world.published)
    if world.store.leased and verb != "renew":
        assert world.now - world.store.renewed_at["big-10.0.0.150"] <= 30.1


def test_calls_that_hang_for_one_app_leave_the_workers_to_the_others(world):
    refuse(world, {"big"})
    world.on_call = lambda call: world.slowness.update(register=5 * ("big" in call.record.id))
    world.put("big", ready=addresses(200))
    assert_the_healthy_are_not_delayed(world.run(30))


def test_a_gateway_that_refuses_pings_too_still_has_the_app_told(world):
    refuse(world, {"big"})
    world.store.down = {"list"}
    world.put("big", ready=addresses(200))
    world.run(20).put("cart", ready=addresses(4))
    assert_the_healthy_are_not_delayed(world.run(40))
    assert told(world) == {"big"}


@pytest.mark.parametrize("apps", [1, 10, 300])
def test_an_outage_is_blamed_on_no_app(world, apps, caplog):
    caplog.set_level("INFO")
    world.store.requests.clear()
    world.store.down = {*VERBS, "list"}
    for number in range(apps):
        world.put(f"app{number}", ready=addresses(3))
    world.run(120)
    assert len(world.store.requests) < 60
    assert not world.stats.target_up

    world.store.down = set()
    assert world.run(25).store.records == world.wanted()
    assert world.published == []
    assert [m for m in caplog.messages if m.startswith("target ")] == [
        "target unavailable",
        "target recovered",
    ]


def test_a_target_that_answers_only_reads_is_an_outage_once_many_apps_fail(world):
    world.store.requests.clear()
    world.store.down = VERBS
    for number in range(300):
        world.put(f"app{number}", ready=addresses(3))
    world.run(120)
    assert len(world.store.requests) < 300 * world.target.workers + 60  # Each app is tried once.
    assert not world.stats.target_up

    world.store.down = set()
    assert world.run(25).store.records == world.wanted()
    assert world.published == []


def test_an_outage_is_seen_and_ends_beside_a_refused_app(world):
    refuse(world, {"big"})
    world.put("big", ready=addresses(200))
    world.run(30).store.down = {*VERBS, "list"}
    world.put("cart", ready=addresses(4))
    assert world.run(60).workers.outage

    world.store.down = set()
    assert_the_healthy_are_not_delayed(world.run(25))
    assert told(world) == {"big"}
