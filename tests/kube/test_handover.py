"""Who asks for the Lease and who yields it, at the default pace and in virtual time."""

import pytest

from adapters.core.reachability import PingStatus
from adapters.kube.election.handover import SUCCESSOR, UNREACHABLE, Handover

PACE, ROUND = 15, 2


def outage(start, end=float("inf")):
    return lambda now: start <= now < end


def successor(leader_faults, standby_faults, *, hangs_for=0):
    """When the leader yields, if it does within five minutes. A fault says when a route is down."""
    lease = {"metadata": {"annotations": {}}, "spec": {"holderIdentity": "a"}}
    routes = {who: {name: PingStatus(PACE) for name in ("eureka", "consul")} for who in "ab"}
    leader, standby = (Handover(who, routes[who], PACE) for who in "ab")
    busy_until = {}

    def write(changes):
        merged = lease["metadata"]["annotations"] | changes
        lease["metadata"]["annotations"] = {key: text for key, text in merged.items() if text}

    for now in range(0, 300, ROUND):
        for who, faults in (("a", leader_faults), ("b", standby_faults)):
            for name, route in routes[who].items():
                if now < busy_until.get(route, 0):
                    continue
                if busy_until.pop(route, None) is not None:
                    route.failed()
                route.sent(now)
                if name in faults and faults[name](now):
                    busy_until[route] = now + hangs_for
                else:
                    route.answered(now, now)
        standby.observe(lease, now)
        write(standby.as_standby(now))
        leader.observe(lease, now)
        write(leader.as_leader(now))
        if leader.successor(now):
            return now
    return None


@pytest.mark.parametrize("hangs_for", [0, 5, 60])
def test_the_lease_goes_to_a_standby_that_reaches_more(hangs_for):
    assert 60 < successor({"eureka": outage(60)}, {}, hangs_for=hangs_for) <= 60 + 20


def test_a_registry_that_neither_reaches_does_not_keep_it_from_going():
    assert successor({"eureka": outage(60), "consul": outage(0)}, {"consul": outage(0)})


@pytest.mark.parametrize("hangs_for", [0, 5])
@pytest.mark.parametrize(
    ("leader", "standby"),
    [
        ({"eureka": outage(60, 68)}, {}),
        ({"eureka": outage(60)}, {"eureka": outage(60)}),
        ({"eureka": outage(60)}, {"eureka": outage(66)}),
        ({"eureka": outage(60, 130)}, {"eureka": outage(60, 120)}),
        ({"eureka": outage(60)}, {"consul": outage(0)}),
        ({}, {"eureka": outage(60)}),
    ],
    ids=[
        "a blip",
        "down for both",
        "down for the leader a moment sooner",
        "back for the standby a moment sooner",
        "each reaches what the other does not",
        "down for the standby",
    ],
)
def test_otherwise_it_stays(leader, standby, hangs_for):
    assert successor(leader, standby, hangs_for=hangs_for) is None


@pytest.mark.parametrize(
    "text",
    [
        '{"holder": "a former leader", "replica": "b", "routes": ["eureka"]}',
        '{"holder": "a", "replica": "b", "routes": 7}',
        '{"holder": "a"}',
        "[]",
        "{",
    ],
)
def test_an_annotation_that_is_stale_or_malformed_is_ignored_and_deleted(text):
    route = PingStatus(PACE)
    route.sent(0)
    leader = Handover("a", {"eureka": route}, PACE)
    annotations = dict.fromkeys((SUCCESSOR, UNREACHABLE), text)
    leader.observe({"metadata": {"annotations": annotations}, "spec": {"holderIdentity": "a"}}, 0)
    assert (leader.successor(100), leader.as_leader(100)[SUCCESSOR]) == (None, None)
