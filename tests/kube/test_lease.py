"""At most one replica may write, whatever happens to the others or to the network."""

import json
import threading
import time

import pytest

from adapters.core.reachability import PingStatus
from adapters.core.threads import dead_threads
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.election.handover import SUCCESSOR, HandoverNote
from adapters.kube.election.lease import Elector
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.http.scripted import answer

FOREVER = 3600  # No test outlasts it, so a takeover from such a leader was not by expiry.
BRIEF = 1.5
LEASES = "coordination.k8s.io"


class Replica:
    def __init__(self, cluster, identity, duration, rivals, kubeconfig=None, server=None, **more):
        self.fence = WriteFence()
        self.changes = []
        self.overlapped = False
        self._rivals = rivals
        kubeconfig = str(kubeconfig or cluster.kubeconfig)
        self.elector = Elector(
            KubeClient(self.fence, kubeconfig=kubeconfig, server=server),
            self.fence,
            namespace=cluster.namespace,
            name="mirror",
            identity=identity,
            duration=duration,
            on_change=self._note,
            **more,
        )

    def _note(self, leading):
        others = [rival for rival in self._rivals if rival is not self]
        # In this order, so that a thread that was held up sees no overlap where there was none.
        if leading and any(rival.fence.is_open for rival in others) and self.fence.is_open:
            self.overlapped = True
        self.changes.append(leading)

    def leads(self):
        eventually(lambda: self.changes[-1:] == [True] and self.fence.is_open)
        return self

    def stands_by_for(self, holder):
        eventually_equal(lambda: self.elector.holder, holder)
        return self


@pytest.fixture(autouse=True)
def patient_release(monkeypatch):
    monkeypatch.setattr("adapters.kube.election.lease._RELEASE_TIMEOUT", TIMEOUT)


@pytest.fixture
def replica(cluster):
    replicas = []

    def start(identity, duration=BRIEF, **route):
        replicas.append(Replica(cluster, identity, duration, replicas, **route))
        assert not replicas[-1].fence.is_open
        replicas[-1].elector.start()
        return replicas[-1]

    yield start
    died = dead_threads()
    for one in replicas:
        one.elector.stop(release=False)
    assert "elector" not in died
    assert not any(one.overlapped for one in replicas)


@pytest.fixture
def lease(cluster):
    return lambda: cluster.get("Lease", "mirror")["spec"]


def test_of_several_that_start_together_one_leads(replica, lease):
    replicas = {name: replica(name, FOREVER) for name in "abcd"}
    eventually(lambda: all(one.elector.holder for one in replicas.values()))
    replicas.pop(lease()["holderIdentity"]).leads()
    assert [(one.changes, one.fence.is_open) for one in replicas.values()] == [([], False)] * 3


def test_only_a_standby_notes_when_it_last_saw_another_lead(replica):
    leader = replica("a", FOREVER).leads()
    standby, since = replica("b").stands_by_for("a"), time.monotonic()
    eventually(lambda: standby.fence.ceded_at > since)
    assert leader.fence.ceded_at < 0


def test_a_renewal_is_not_a_transition(replica, lease):
    leader = replica("a").leads()
    first = lease()
    eventually(lambda: lease()["renewTime"] != first["renewTime"])
    assert lease() | {"renewTime": ""} == first | {"renewTime": ""}
    assert leader.changes == [True]


def test_a_released_lease_is_taken_without_waiting_for_it_to_expire(replica, lease):
    leader = replica("a", FOREVER).leads()
    standby = replica("b").stands_by_for("a")
    leader.elector.stop(release=True)
    standby.leads()
    assert (lease()["holderIdentity"], lease()["leaseTransitions"]) == ("b", 1)
    assert not leader.fence.is_open


def test_a_standby_that_stops_leaves_the_lease_alone(replica, lease):
    replica("a", FOREVER).leads()
    replica("b").stands_by_for("a").elector.stop(release=True)
    assert lease()["holderIdentity"] == "a"


def test_an_abandoned_lease_is_taken_once_it_expires(replica, lease):
    replica("a").leads().elector.stop(release=False)
    assert lease()["holderIdentity"] == "a"
    replica("b", FOREVER).leads()


def test_a_holder_with_a_wrong_clock_is_respected(cluster, replica):
    spec = {"holderIdentity": "a", "leaseDurationSeconds": FOREVER}
    manifest = {"apiVersion": f"{LEASES}/v1", "kind": "Lease", "metadata": {"name": "mirror"}}
    cluster.apply(manifest | {"spec": spec | {"renewTime": "2001-01-01T00:00:00.000000Z"}})
    standby = replica("b").stands_by_for("a")
    cluster.patch("Lease", "mirror", {"spec": {"holderIdentity": "sentinel"}})
    standby.stands_by_for("sentinel")
    assert standby.changes == []


@pytest.mark.parametrize("fault", ["stall", "stall_replies", "refuse"])
def test_a_leader_that_is_cut_off_is_fenced_before_a_rival_starts(cluster, replica, proxy, fault):
    route = proxy(cluster.control_plane.port)
    leader = replica("a", server=route.https_url).leads()
    getattr(route, fault)()
    replica("b", FOREVER).leads()
    assert not leader.fence.is_open
    assert leader.changes == [True], "it has seen no successor, so it must go on renewing records"
    route.heal()
    eventually_equal(lambda: leader.changes, [True, False])
    assert (leader.elector.holder, leader.fence.is_open) == ("b", False)


def test_a_leader_without_a_rival_carries_on_after_an_outage(cluster, replica, proxy):
    route = proxy(cluster.control_plane.port)
    leader = replica("a", server=route.https_url).leads()
    route.refuse()
    eventually(lambda: not leader.fence.is_open)
    route.heal()
    assert leader.leads().changes == [True]


def test_a_deleted_lease_is_restored_by_its_holder(cluster, replica):
    leader = replica("a", FOREVER).leads()
    standby = replica("b").stands_by_for("a")
    cluster.delete("Lease", "mirror")
    assert eventually(lambda: cluster.get("Lease", "mirror"))["spec"]["holderIdentity"] == "a"
    assert (leader.changes, standby.changes) == ([True], [])


@pytest.fixture
def asked_by_b(cluster, replica):
    """Starts a leader that cannot reach Eureka, and asks it for the Lease in the name of b."""

    def start(duration, **more):
        (route := PingStatus(BRIEF)).sent(time.monotonic() - BRIEF)
        leader = replica("a", duration, routes={"eureka": route}, **more).leads()
        request = HandoverNote("a", "b", frozenset({"eureka"})).text()
        cluster.patch("Lease", "mirror", {"metadata": {"annotations": {SUCCESSOR: request}}})
        return leader

    return start


def test_a_leader_hands_over_only_once_it_is_fenced_and_its_calls_have_ended(
    replica, lease, asked_by_b, monkeypatch
):
    def drain(_):
        draining.set()
        calls_ended.wait(TIMEOUT)

    monkeypatch.setattr("adapters.kube.election.lease._MAX_PACE", BRIEF)
    draining, calls_ended = threading.Event(), threading.Event()
    leader = asked_by_b(FOREVER, drain=drain)
    eventually(draining.is_set)
    assert (leader.fence.is_open, lease()["holderIdentity"]) == (False, "a")
    calls_ended.set()
    eventually(lambda: False in leader.changes)


def test_a_lease_that_was_handed_to_a_dead_standby_is_taken_back_for_good(cluster, asked_by_b):
    leader = asked_by_b(BRIEF)
    eventually_equal(lambda: leader.changes, [True, False, True])
    assert SUCCESSOR not in cluster.get("Lease", "mirror")["metadata"]["annotations"]


def test_a_missing_right_is_named_and_the_least_rights_suffice(cluster, replica, lease):
    account = cluster.account()
    candidate = replica("a", kubeconfig=account.kubeconfig)
    eventually(lambda: 'cannot get resource "leases"' in (candidate.elector.error_log.error or ""))
    named = rule("get update", "leases", LEASES) | {"resourceNames": ["mirror"]}
    cluster.grant(account, [named, rule("create", "leases", LEASES)])
    candidate.leads()
    first = lease()["renewTime"]
    eventually(lambda: lease()["renewTime"] != first)


def test_one_failed_request_does_not_leave_the_successor_waiting(scripted, monkeypatch):
    def held_by(identity):
        spec = {"holderIdentity": identity, "leaseDurationSeconds": FOREVER}
        return answer(200, json.dumps({"metadata": {}, "spec": spec}).encode())

    server, fence = scripted(held_by("a")), WriteFence()
    # The elector then rests after its first round, so the next request is the release's.
    monkeypatch.setattr(Elector, "_retry_period", lambda _: FOREVER)
    place = {"namespace": "shop", "name": "mirror", "identity": "a", "duration": FOREVER}
    elector = Elector(
        KubeClient(fence, server=server.url), fence, **place, on_change=lambda _: None
    )
    elector.start()
    eventually(lambda: fence.is_open)

    server.answers = [answer(503), held_by("a"), held_by("")]
    elector.stop(release=True)
    assert json.loads(server.requests[-1].body)["spec"]["holderIdentity"] == ""
