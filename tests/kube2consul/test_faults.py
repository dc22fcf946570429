"""A faulty declaration costs its Service no record, across a restart too."""

import pytest

from adapters.controllers.kube2consul.view import DeclarationsView
from adapters.core.informer import Change
from adapters.core.interfaces import Unapplied
from adapters.core.model import ObjectRef
from tests.kube2consul.objects import World, annotations, container, reasons

GOOD = annotations(80, NAME="my.portal", TAGS="protocol:UI,url:/ui", NAME_2="api")
FAULTY = {
    "tags": GOOD | annotations(80, TAGS="protocol"),
    "name": GOOD | annotations(80, NAME_2="consul"),
    "misspelled name": annotations(80, NAEM="my.portal", TAGS="protocol:UI", NAME_2="api"),
    "misspelled tags": annotations(80, NAME="my.portal", TAG="protocol:UI", NAME_2="api"),
    "long value": GOOD | annotations(80, TAGS="x" * 250_000),
    "many keys": GOOD | {f"SERVICE_80_NAME_{n}": f"n{n}" for n in range(3, 300)},
}


def on_node(world, number, declared):
    world.node(f"n{number - 1}", f"192.0.2.{number - 1}", ready=False)
    world.node(f"n{number}", f"192.0.2.{number}")
    return world.service("web", declared, [{"port": 80, "nodePort": 30080}], type="NodePort")


@pytest.mark.parametrize("faulty", FAULTY.values(), ids=FAULTY)
@pytest.mark.parametrize("restarted", [False, True])
def test_it_goes_on_following_the_nodes(faulty, restarted):
    world = World(tcp_checks=True)
    stored = on_node(world, 1, GOOD).records
    if restarted:
        world = World(tcp_checks=True)
        assert on_node(world, 1, faulty).problems[0].cause.endswith("gets no new record")
        assert list(world.view.observe(stored)) == [ObjectRef("Service", "shop", "web")]
    effect = "follows its stored records" if restarted else "keeps its last good settings"
    for number in (2, 3):
        desired = on_node(world, number, faulty)
        assert desired.records == on_node(World(tcp_checks=True), number, GOOD).records
        [problem] = desired.problems
        assert problem.cause.endswith(effect)
        world.view.observe({})


def test_a_declaration_that_was_removed_does_not_return_for_a_faulty_one():
    world = World()
    world.view.observe(on_node(World(), 1, GOOD).records)
    on_node(world, 1, annotations(80, NAME_2="api"))
    assert len(on_node(world, 1, annotations(80, NAME_2="api", NAME_3="consul")).records) == 1


def test_a_pod_that_declares_too_much_is_refused_and_keeps_what_it_has():
    desired = World().pod("cart", container(80, NAME="cart", TAGS="protocol:" + "x" * 250_000))
    assert (reasons(desired), desired.records) == (["InvalidDeclaration"], {})
    assert "256 keys and 16 KiB" in desired.problems[0].mend
    assert (desired.incomplete, desired.serving) == (True, {"10.1.0.7"})


def test_without_translation_it_is_still_known_what_has_died(monkeypatch):
    world, declared = World(), container(80, NAME="cart", TAGS="protocol:REST")
    world.pod("cart", declared)
    on_node(world, 1, GOOD)
    missed = []
    monkeypatch.setattr(DeclarationsView, "apply", lambda _, change, now: [missed.append(change)])

    def fallback(kind, name):
        ref = ObjectRef(kind, "shop", name)
        own = [Unapplied(each, 0) for each in missed if ref in world.view.affected_by(each)]
        return world.view.fallback(ref, own, 0)

    assert fallback("Pod", "cart").serving == {"10.1.0.7"}
    world.pod("cart", declared, ready=False)
    assert fallback("Pod", "cart").dead == {"10.1.0.7"}
    assert "192.0.2.1" in fallback("Service", "web").serving
    world.node("n1", "192.0.2.1", ready=False)
    assert "192.0.2.1" in fallback("Service", "web").dead
    missed.append(Change("Service", ("shop", "web"), None, True))
    assert not fallback("Service", "web").present
