"""A share holds while svcmirror, or the registry, starts again."""

import pytest

from adapters.core.traffic import marked_percent
from adapters.registries.consul.meta import fitted
from adapters.registries.servicecomb.properties import properties_of
from tests.services.scene import MARK
from tests.traffic.scene import Move, moving, pods, restarted, vms


@pytest.mark.parametrize("ready", [pods(5), pods(40)], ids=["same Pods", "more Pods"])
def test_what_is_stored_stays_until_the_others_are_read(ready):
    before = moving("25%")
    move = restarted(before, {"traffic": "25%"}, ready)
    assert move.stored() == before.stored()
    assert move.desired().share.reached is None
    move.read()
    assert move.stored() == moving("25%", ready=len(ready)).stored()


def test_a_dead_pod_is_replaced_although_the_others_cannot_be_read():
    before = moving("25%")
    move = restarted(before, {"traffic": "25%"}, pods(5))
    move.beside(None)
    dead = {min(before.registered())}
    move.ready(set(pods(5)) - dead, unready=dead)
    replaced = move.registered()
    assert (len(replaced), before.registered() - replaced) == (3, dead)
    move.ready(pods(40))
    assert move.registered() == replaced


def test_with_nothing_stored_one_pod_is_registered_until_the_others_are_read():
    move = Move()
    move.service(say={"traffic": "50%"})
    move.ready(pods(5))
    first = move.registered()
    assert len(first) == 1
    move.ready(pods(40))
    assert move.registered() == first
    move.ready(pods(5))
    move.wait(2)
    move.read()
    assert len(move.registered()) == 5


def test_a_new_cap_removes_nothing_until_the_others_are_read():
    move = moving("", others=0)
    move.others["web"] = vms(9)
    move.service(say={"traffic": "10%"})
    assert len(move.registered()) == 5
    move.read()
    assert len(move.registered()) == 1


def test_a_service_of_the_same_name_that_is_yet_to_be_read_is_not_taken_for_gone():
    move = moving("10%", others=0, ready=0)
    ports = [{"name": "http", "port": 80, "targetPort": 3000, "nodePort": 30080}]
    say = {"name": "web", "address-mode": "node-port"}
    move.service("stable", say=say, ports=ports, type="NodePort")
    move.ready(pods(5))
    assert len(move.registered()) == 1


def test_dead_pods_are_replaced_although_a_service_of_the_same_name_cannot_be_read():
    move = moving("25%")
    ports = [{"name": "http", "port": 80, "targetPort": 3000, "nodePort": 30080}]
    say = {"name": "web", "address-mode": "node-port"}
    move.service("stable", say=say, ports=ports, type="NodePort")
    move.observe(move.stored())
    dead = set(sorted(move.registered())[:2])
    move.ready(set(pods(5)) - dead, unready=dead)
    assert move.registered() == set(pods(5)) - dead


@pytest.mark.parametrize("say", [{"traffic": "ten"}, {"trafic": "25%"}, {"port": "typo"}])
def test_a_faulty_service_keeps_the_share_of_its_stored_records(say):
    before = moving("25%")
    move = restarted(before, say, pods(5))
    move.read()
    assert move.stored() == before.stored()
    move.ready(pods(20, subnet=1), unready=pods(5))
    assert len(move.registered() & set(pods(20, subnet=1))) == len(move.registered()) == 3


def test_a_drained_service_that_is_faulty_stays_drained():
    move = restarted(moving("0%"), {"traffic": "ten"}, pods(5))
    move.read()
    assert move.stored() == {}


@pytest.mark.parametrize("say", [{}, {"port": "typo"}, {"address-mode": "node-port"}])
@pytest.mark.parametrize("ready", [pods(50), []], ids=["same Pods", "Pods gone"])
def test_a_drain_asked_for_during_a_stop_waits_for_nothing(say, ready):
    assert restarted(moving("100%", ready=50), {"traffic": "0%", **say}, ready).stored() == {}


def test_the_vms_count_while_they_return_to_an_emptied_registry():
    move = moving("25%")
    chosen = move.registered()
    for others in (None, [], vms(2), vms(9)):
        move.beside(others)
        assert move.registered() == chosen
    move.beside([])
    assert len(move.registered()) == 5


def test_they_count_too_for_a_name_that_was_not_tried_during_the_outage():
    move = moving("25%")
    move.others["cart"] = vms(9)
    move.service("cart", say={"traffic": "25%"})
    move.ready(pods(5, subnet=1), service="cart")
    for others in (vms(9), None, []):
        move.others = dict.fromkeys(("cart", "web"), others)
        move.read()
        assert (len(move.registered("cart")), len(move.registered("web"))) == (3, 3)


def test_a_name_that_can_never_be_read_does_not_keep_counting_another_names_vms():
    move = moving("25%")
    move.others["zoo"] = None
    move.service("zoo", say={"traffic": "25%"})
    move.read()
    move.read()
    move.beside([])
    assert len(move.registered()) == 5


def test_vms_that_do_not_return_stop_counting(monkeypatch):
    monkeypatch.setattr("adapters.core.neighbours.RETURN_TIME", 0.0)
    move = moving("25%")
    move.beside(None)
    move.beside([])
    assert len(move.registered()) == 5


def test_the_share_is_never_among_what_a_crowded_record_leaves_out():
    labels = {f"label-{number:03}": "xx" for number in range(200)}
    instance = moving("25%").instances()[0]
    crowded = instance._replace(metadata=labels | instance.metadata)
    assert marked_percent(properties_of(crowded, MARK)) == 25
    assert marked_percent(fitted(crowded.metadata, {}, crowded.source)) == 25


@pytest.mark.parametrize("mode", ["load-balancer", "node-port"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_cap_is_lowered_while_a_new_address_mode_is_pending(mode, restart):
    move = moving("100%")
    ports = [{"name": "http", "port": 80, "targetPort": 3000, "nodePort": 30080}]

    def ask(traffic):
        say = {"traffic": traffic, "address-mode": mode}
        move.service(say=say, ports=ports, type="LoadBalancer")

    ask("100%")
    if restart:
        stored, move = move.stored(), Move(vms(9))
        ask("100%")
        move.ready(pods(5))
        move.adopt(stored)
        move.read()
    assert len(move.registered()) == 5
    for traffic in ("25%", "10%"):
        ask(traffic)
        assert move.registered() == moving(traffic).registered()
