"""How many Pods a share registers, which ones, and what the owner is told."""

import itertools

import pytest

from adapters.controllers.services.traffic_rules import instances_within_share
from adapters.core.model import Severity
from adapters.core.neighbours import Neighbour, Origin
from adapters.core.scope import Scope, Shard
from adapters.core.traffic import marked_percent
from tests.services.scene import endpoint
from tests.traffic.scene import Move, moving, pods, vms


@pytest.mark.parametrize(
    ("traffic", "others", "count", "reason", "said"),
    [
        ("0%", 9, 0, "Drained", "asked 0%, reached 0% (0 of 9 healthy instances)"),
        ("0%", 0, 0, "Drained", "asked 0%, reached 0% (0 of 0 healthy instances)"),
        ("10%", 9, 1, "TrafficCapped", "asked 10%, reached 10% (1 of 10 healthy instances)"),
        ("25%", 9, 3, "TrafficCapped", "asked 25%, reached 25% (3 of 12 healthy instances)"),
        ("30%", 9, 3, "TrafficCapped", "one more instance would exceed it"),
        ("5%", 9, 1, "TrafficAboveCap", "one instance is the least that it can have"),
        ("10%", 0, 5, "TrafficAboveCap", "is healthy, so all of its own are registered"),
        ("100%", 9, 5, "NameJoined", "all of its instances are registered"),
    ],
)
def test_the_share_decides_the_number_of_pods(traffic, others, count, reason, said):
    move = moving(traffic, others=others)
    assert len(move.registered()) == count
    assert move.reasons()[-1] == reason
    assert ("NameJoined" in move.reasons()) == bool(count and others)
    assert str(move.desired().share).endswith(said)


def test_the_number_is_the_largest_that_stays_within_the_share():
    for percent, ready, others in itertools.product(range(1, 101), (1, 7, 300), range(1, 25)):
        fitting = (n for n in range(ready + 1) if 100 * n <= percent * (n + others))
        assert instances_within_share(percent, ready, {100: others}) == max(1, *fitting)


@pytest.mark.parametrize("typed", ["25", "25 %", '"25%"', " 25% ", "'25'", "025%"])
def test_a_share_as_people_type_it(typed):
    assert moving(typed).stored() == moving("25%").stored()


@pytest.mark.parametrize("typed", ["150%", "ten", "-5", "0.1", "10%%", "%", "\u0661", "1" * 5000])
def test_a_bad_share_gives_one_message_and_changes_nothing(typed):
    move = moving("25%")
    before = move.stored()
    move.service(say={"traffic": typed})
    assert move.stored() == before
    [problem] = [each for each in move.desired().problems if each.severity is Severity.WARNING]
    assert problem.cause.endswith("keeps its last good settings")
    assert problem.mend == "write a whole percentage from 0% to 100%"


def test_a_larger_share_adds_pods_and_a_loss_moves_no_other():
    move = moving("10%", ready=20)
    first = move.registered()
    move.service(say={"traffic": "25%"})
    chosen = move.registered()
    assert first < chosen

    move.ready(set(pods(20)) - first, unready=first)
    assert len(move.registered()) == 3
    assert chosen - move.registered() == first


def test_a_pod_that_is_no_longer_chosen_serves_until_its_successor_is_registered():
    [first] = moving("10%").registered()
    move = moving("10%", ready=0)
    move.ready(set(pods(5)) - {first})
    [second] = move.registered()
    move.ready(pods(5))
    assert move.registered() == {first}
    assert second in move.desired().serving


def test_the_number_follows_the_healthy_vms_and_a_failed_read_changes_nothing():
    move = moving("25%")
    chosen = move.registered()
    move.beside(None)
    assert (move.registered(), move.reasons()[-1]) == (chosen, "TrafficUnknown")
    move.beside(vms(9))
    assert (move.registered(), move.reasons()[-1]) == (chosen, "TrafficCapped")
    move.beside(vms(6))
    assert len(move.registered()) == 2
    move.beside(vms(6, healthy=False))
    assert len(move.registered()) == 5


@pytest.mark.parametrize(
    ("say", "left"),
    [
        ({"traffic": "10%"}, 1),
        ({"traffic": "0%"}, 0),
        ({"weight": "0"}, 0),
        ({"weight": "0", "traffic": "100%"}, 0),
        ({"traffic": "0%", "port": "typo"}, 0),
        ({"traffic": "0%", "nmae": "web"}, 0),
    ],
)
def test_the_deletion_guard_holds_no_rollback(say, left):
    move = moving("100%", ready=50)
    move.service(say=say)
    assert len(move.registered()) == left


def test_a_drain_outlasts_flaps_and_a_later_typo():
    move = moving("0%")
    move.ready([], unready=pods(5))
    move.service(say={"traffic": "ten"})
    move.ready(pods(5))
    assert move.stored() == {}
    assert move.desired().problems[0].cause.endswith("stays drained")


def test_a_service_that_asks_for_no_share_is_as_before():
    move = moving("")
    assert move.desired().share is None
    assert [marked_percent(each.metadata) for each in move.instances()] == [None] * 5


def test_in_shared_modes_the_instances_are_the_addresses():
    move = moving("25%", **{"address-mode": "cluster-ip"})
    assert (move.registered(), move.desired().share.reached) == ({"10.96.0.7"}, 10)
    move.service(say={"traffic": "0%", "address-mode": "cluster-ip"})
    assert move.stored() == {}

    ports = [{"name": "http", "port": 80, "targetPort": 3000, "nodePort": 30080}]
    move.service(say={"traffic": "25%", "address-mode": "node-port"}, ports=ports, type="NodePort")
    for number in range(5):
        move.node(f"n{number}", InternalIP=f"10.1.0.{number}")
    move.list_nodes()
    move.slice(*(endpoint(ip, node=f"n{n}") for n, ip in enumerate(pods(5))), name="web")
    assert [each[:7] for each in move.registered()] == ["10.1.0."] * 3


def test_pods_that_register_themselves_use_up_the_share():
    own = [Neighbour(ip, ip, 3000, "UP", True, replaces_ours=True) for ip in pods(2)]
    move = moving("25%")
    move.beside([*vms(9), *own])
    assert len(move.registered() - set(pods(2))) == len(move.registered()) == 1
    assert move.desired().share.reached == 25

    move.service(say={"traffic": "10%"})
    assert move.stored() == {}
    assert move.desired().share.why == "its Pods register themselves"
    move.service(say={"traffic": "0%"})
    assert move.reasons()[-1] == "DrainIncomplete"


@pytest.mark.parametrize(
    ("east", "west", "others", "counts"),
    [(50, 50, 9, [9, 9]), (50, 10, 9, [9, 2]), (90, 10, 0, [30, 3]), (10, 10, 0, [30, 30])],
)
def test_two_capped_clusters_settle(east, west, others, counts):
    clusters = [moving(f"{each}%", ready=30, others=others) for each in (east, west)]
    for _ in range(3):
        seen = [
            [
                Neighbour(key, key, 80, "UP", True, Origin("other", "default"), traffic=percent)
                for key, record in each.stored().items()
                for percent in [marked_percent(record.content.metadata)]
            ]
            for each in clusters
        ]
        for cluster, theirs in zip(clusters, reversed(seen), strict=True):
            cluster.beside([*vms(others), *theirs])
        assert [len(each.registered()) for each in clusters] == counts


def test_a_canary_service_follows_the_service_whose_name_it_shares():
    move = moving("", ready=9, others=0)
    move.service("canary", say={"name": "web", "traffic": "25%"})
    move.ready(pods(5, subnet=1), service="canary")
    move.read()
    assert len(move.registered("canary")) == 3
    assert move.desired("canary").share.reached == 25

    move.ready(pods(3), unready=pods(9)[3:])
    assert len(move.registered("canary")) == 1
    move.ready(pods(0))
    move.wait(2)
    assert len(move.registered("canary")) == 5
    move.ready(pods(9))
    move.delete("Service", "web")
    assert len(move.registered("canary")) == 5


def test_a_service_of_another_shard_is_counted_from_the_listing():
    stable = moving("", ready=9, others=0)
    [web] = {record.source for record in stable.stored().values()}
    scope = next(s for n in range(2) if not (s := Scope(shard=Shard(n, 2))).covers(web))
    canary = next(n for n in map("canary{}".format, range(9)) if scope.covers(web._replace(name=n)))
    move = Move(scope=scope)
    move.observe(stable.stored())
    move.service()
    move.service(canary, say={"name": "web", "traffic": "25%"})
    move.ready(pods(5, subnet=1), service=canary)
    move.read()
    assert len(move.registered(canary)) == 3


def test_a_refused_rename_keeps_the_share_of_the_former_name():
    move = moving("10%")
    [record] = move.stored().values()
    move.service(say={"traffic": "10%", "name": "refused"})
    move.read()
    move.view.refused(record.source, [record])
    move.ready(pods(6))
    move.read()
    assert [each.name for each in move.instances()].count("web") == 1
