"""What the informer believes while Eureka's cache is stale, its nodes differ, or it is down."""

import time

import orjson
import pytest

from adapters.core.model import ObjectRef
from adapters.core.neighbours import NeighbourInformer
from adapters.registries.eureka.node import EurekaNode
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.support.waiting import eventually

ALWAYS = 1e-9  # As a `max_age`.


@pytest.fixture
def freeze_cache(monkeypatch):
    """From the call on, each listing repeats its next answer."""

    def freeze():
        for method in ("listing", "application"):
            real, answers = getattr(EurekaNode, method), {}

            def cached(*arguments, real=real, answers=answers):
                return answers.setdefault(arguments, real(*arguments))

            monkeypatch.setattr(EurekaNode, method, cached)

    return freeze


def standing(target, app):
    assert target.neighbours.catch_up() == []
    return {each.id for each in target.neighbours.of(app) if each.replaces_ours}


def test_losses_are_seen_through_the_cache_and_a_stale_listing_undoes_nothing(
    eureka_fake, registry, instance, app, freeze_cache
):
    ids = {f"own-{number}" for number in range(10)}
    for key in ids:
        eureka_fake.register(app, key)
    freeze_cache()
    target = registry(eureka_fake.url)
    target.neighbours.watch(instance.source, app, ALWAYS)
    target.records()
    assert standing(target, app) == ids

    for key in ids:
        eureka_fake.evict(app, key)
    assert standing(target, app) == set()
    target.records()
    assert target.neighbours.of(app) == ()
    assert standing(target, app) == set()


def test_ours_does_not_give_way_to_a_record_that_only_the_cache_has(
    eureka_fake, registry, instance, app, freeze_cache
):
    earlier = registry(eureka_fake.url)
    earlier.register(earlier.shape(instance))
    eureka_fake.register(app, "own", instance.address)
    freeze_cache()
    target = registry(eureka_fake.url)
    target.records()
    target.neighbours.watch(instance.source, app)
    assert target.neighbours.of(app) == ()
    eureka_fake.evict(app, "own")
    assert standing(target, app) == set()


def test_a_record_stands_in_only_once_every_node_has_it(eureka_fake, registry, instance, app):
    with FakeEureka() as stranger:
        target = registry(f"{eureka_fake.url},{stranger.url}")
        target.neighbours.watch(instance.source, app, ALWAYS)
        eureka_fake.register(app, "own")
        assert standing(target, app) == set()
        stranger.register(app, "own")
        assert standing(target, app) == {"own"}


def test_a_drained_record_whose_lease_has_lapsed_stands_for_nothing(
    eureka_fake, registry, instance, app, monkeypatch
):
    later = time.time() + 7200
    eureka_fake.register(app, "up")
    eureka_fake.register(app, "left-behind", status="DOWN")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        target = registry(eureka_fake.url)
    target.neighbours.watch(instance.source, app, ALWAYS)
    assert standing(target, app) == {"up"}


@pytest.mark.parametrize(("status", "body"), [(503, b""), (200, orjson.dumps({"a": 1}))])
def test_a_failed_read_changes_nothing(eureka_fake, registry, proxy, instance, app, status, body):
    eureka_fake.register(app, "own")
    wire = proxy(eureka_fake.port)
    target = registry(f"{wire.url}/eureka")
    target.neighbours.watch(instance.source, app, ALWAYS)
    assert standing(target, app) == {"own"}
    wire.answer(status, body)
    [error] = target.neighbours.catch_up()
    assert "cannot be read" in error
    assert [each.id for each in target.neighbours.of(app)] == ["own"]


def test_only_watched_names_are_kept_and_a_quiet_one_costs_no_request(
    eureka_fake, registry, proxy, instance, app
):
    eureka_fake.register(app, "vm")
    eureka_fake.register("unrelated", "vm-2")
    wire = proxy(eureka_fake.port)
    target = registry(f"{wire.url}/eureka")
    target.records()
    target.neighbours.watch(instance.source, app)
    target.records()
    assert target.neighbours.catch_up() == []
    assert list(target.neighbours.items()) == [app.upper()]
    assert len(wire.requests) == 2
    target.neighbours.watch(instance.source, None)
    assert target.neighbours.items() == {}


def test_a_name_that_cannot_be_read_holds_up_no_other():
    asked = []

    def look_up(name, _):
        asked.append(name)
        if name == "bad":
            raise OSError("too large")
        return ()

    informer = NeighbourInformer(look_up, 3600)
    for name in ("bad", "good"):
        informer.watch(ObjectRef("Service", "shop", name), name)
    informer.open()
    eventually(lambda: asked == ["bad", "good"])
    informer.stop()
