"""When an endpoint comes and goes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core.model import Severity
from adapters.core.scope import Scope, Shard
from adapters.kube.objects import slices_within
from tests.harness.support.properties import repeatable
from tests.services.scene import Scene, endpoint, port, serving

ONE = ["10.0.0.1:3000"]


def test_a_service_with_no_pods_has_no_records_and_no_warning():
    scene = Scene()
    scene.service()
    scene.slice(ports={})
    desired = scene.desired()
    assert not desired.records
    assert [(p.reason, p.severity) for p in desired.problems] == [("NoEndpoints", Severity.NORMAL)]


@pytest.mark.parametrize(
    "conditions",
    [
        {"ready": False},
        {"ready": False, "serving": True, "terminating": True},
        {"ready": True, "serving": False},  # These two: under publishNotReadyAddresses.
        {"ready": True, "serving": True, "terminating": True},
    ],
)
def test_an_unready_or_terminating_endpoint_goes_at_once(conditions):
    scene = serving()
    scene.slice(endpoint("10.0.0.1", "web-1", node="n1", **conditions))
    assert scene.dialled() == []
    assert "10.0.0.1" in scene.desired().dead


def test_an_endpoint_that_moves_between_slices_keeps_its_record():
    scene = serving()
    [record] = scene.desired().records.values()
    scene.slice()
    scene.wait(0.3)
    assert scene.dialled() == ONE
    scene.slice(endpoint("10.0.0.1", "web-1", node="n1"), name="b")
    scene.wait(60)
    assert scene.desired().records[record.id] is record


def test_an_endpoint_that_vanishes_goes_after_two_seconds():
    scene = serving()
    scene.delete("EndpointSlice", "a")
    scene.wait(1.9)
    assert scene.dialled() == ONE
    scene.wait(0.1)
    assert scene.dialled() == []
    assert scene.desired().requeue_at is None


def test_an_endpoint_that_comes_back_unready_gets_no_grace():
    scene = serving()
    scene.slice()
    scene.slice(endpoint("10.0.0.1", "web-1", ready=False), name="b")
    assert scene.dialled() == []


@pytest.mark.parametrize("still_listed", [True, False])
@pytest.mark.parametrize(
    "end",
    [
        lambda scene: scene.delete("Pod", "web-1"),
        lambda scene: scene.pod("web-1", deletionTimestamp="2026-01-01T00:00:00Z"),
        lambda scene: scene.pod("web-1", uid="its-successor"),
    ],
    ids=["deleted", "terminating", "replaced"],
)
def test_an_endpoint_goes_with_its_pod_whatever_the_slice_says(end, still_listed):
    scene = serving()
    scene.pod("web-1")
    if not still_listed:
        scene.slice()
    end(scene)
    assert scene.dialled() == []
    assert "10.0.0.1" in scene.desired().dead


def test_a_deleted_pod_stays_dead_when_its_stale_entry_is_copied():
    scene = serving()
    scene.pod("web-1")
    scene.delete("Pod", "web-1")
    scene.slice(endpoint("10.0.0.1", "web-1"), name="mirrored")
    assert scene.dialled() == []


def test_a_pod_that_a_listing_merely_lacks_changes_nothing():
    scene = serving()
    scene.pod("web-1", {"version": "v1"})
    scene.delete("Pod", "web-1", announced=False)
    assert scene.only().metadata["version"] == "v1"


def test_a_slice_that_precedes_its_pod_is_registered_and_the_labels_follow():
    scene = Scene()
    scene.service()
    scene.pod("web-0", {"version": "v1"}, uid="its-predecessor")
    scene.slice(endpoint("10.0.0.1", "web-0"))
    [key] = scene.desired().records
    scene.delete("Pod", "web-0")
    assert "version" not in scene.only().metadata
    scene.pod("web-0", {"version": "v2"})
    assert scene.desired().records[key].content.metadata["version"] == "v2"


def test_a_reused_address_stays_registered_with_the_new_pods_labels():
    scene = serving()
    scene.pod("web-1", {"version": "v1"})
    scene.pod("web-2", {"version": "v2"})
    old, new = endpoint("10.0.0.1", "web-1", terminating=True), endpoint("10.0.0.1", "web-2")
    for step in [
        lambda: scene.slice(old, new),
        lambda: scene.slice(old),  # The new one is on its way to another slice.
        lambda: scene.slice(new, name="b"),
        lambda: scene.delete("Pod", "web-1"),
        lambda: scene.slice(),
        lambda: scene.wait(60),
    ]:
        step()
        assert scene.only().metadata["version"] == "v2"
        assert not scene.desired().dead


def test_two_pods_on_one_hosts_network_are_one_record():
    scene = Scene()
    scene.service()
    scene.slice(endpoint("10.0.0.1", "web-1"), endpoint("10.0.0.1", "web-2"))
    assert scene.dialled() == ONE


def test_a_new_target_port_replaces_the_old_with_no_gap():
    scene = serving()
    scene.service(ports=[port("http", 80, targetPort=4000)])
    scene.slice()
    assert scene.dialled() == ONE
    scene.slice(endpoint("10.0.0.1", "web-1"), name="b", ports={"http": 4000})
    assert scene.dialled() == ["10.0.0.1:4000"]


def test_a_renamed_port_is_found_by_its_number_however_late_the_slices_are():
    scene = serving()
    scene.service(ports=[port("http-web", 80, targetPort=3000)])
    scene.wait(60)
    assert scene.dialled() == ONE


@pytest.mark.parametrize("mode", ["pod", "cluster-ip"])
@pytest.mark.parametrize("slice_first", [True, False])
def test_a_replaced_port_gets_the_grace_whichever_watch_is_ahead(mode, slice_first):
    scene = serving(say={"address-mode": mode})
    if slice_first:
        scene.slice(endpoint("10.0.0.1", "web-1"), ports={"api": 4000})
    else:
        scene.service(ports=[port("api", 81, targetPort=4000)], say={"address-mode": mode})
    assert (len(scene.instances()), scene.reasons()) == (1, [])
    scene.wait(2)
    assert (scene.dialled(), scene.reasons()) == ([], ["PortNotServed"])


def test_a_slice_may_be_given_to_another_service():
    scene = serving()
    scene.service("cart")
    scene.slice("10.0.0.1", service="cart")
    scene.wait(2)
    assert (scene.dialled(), scene.dialled("cart")) == ([], ONE)


def test_one_change_among_five_thousand_endpoints_reshapes_one_record():
    scene = Scene()
    scene.service()
    slices = [[f"10.1.{number}.{host}" for host in range(100)] for number in range(50)]
    for number, addresses in enumerate(slices):
        scene.slice(*addresses, name=str(number))
    before, scene.shaped = scene.desired().records, 0

    scene.slice(endpoint(slices[7][0], ready=False), *slices[7][1:], "10.2.0.1", name="7")

    after = scene.desired().records
    assert scene.shaped == 1
    assert sum(before.get(key) is record for key, record in after.items()) == 4999
    assert len(before) == len(after) == 5000


def test_shards_keep_only_their_own_slices():
    def keepers(name):
        labels = {"kubernetes.io/service-name": name}
        raw = {"metadata": {"namespace": "shop", "labels": labels}, "addressType": "IPv4"}
        return [n for n in range(3) if slices_within(Scope(shard=Shard(n, 3))).decode(raw)]

    kept = [keepers(f"web-{number}") for number in range(30)]
    assert {tuple(shards) for shards in kept} == {(0,), (1,), (2,)}
    assert slices_within(Scope()) == slices_within(Scope())  # So flows share one watch.


_entries = st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=4)
_steps = st.one_of(
    st.tuples(
        st.just("slice"),
        st.sampled_from("ab"),
        st.tuples(_entries, st.sampled_from(["http", "api"])),
    ),
    st.tuples(st.just("pod"), st.integers(1, 4), st.sampled_from(["v1", "v2"])),
    st.tuples(
        st.just("service"),
        st.none(),
        st.tuples(
            st.sampled_from(["pod", "cluster-ip", "node-port"]),
            st.sampled_from(["http", "api"]),
            st.booleans(),
        ),
    ),
    st.tuples(st.just("node"), st.integers(0, 1), st.sampled_from(["True", "False"])),
    st.tuples(st.just("wait"), st.none(), st.sampled_from([0.5, 3])),
)


def _play(steps):
    scene = Scene()
    scene.list_nodes()
    for kind, key, value in steps:
        if kind == "slice":
            entries = [
                endpoint(f"10.0.0.{n}", f"web-{n}", node=f"n{n % 2}", ready=ready)
                for n, ready in value[0]
            ]
            scene.slice(*entries, name=key, ports={value[1]: 3000 + len(value[1])})
        elif kind == "pod":
            scene.pod(f"web-{key}", {"version": value})
        elif kind == "service":
            ports = [port(value[1], 80, targetPort="named", nodePort=30080)]
            scene.service(
                type="NodePort",
                ports=ports,
                say={"address-mode": value[0], "enabled": str(value[2])},
            )
        elif kind == "node":
            scene.node(f"n{key}", InternalIP=f"192.168.0.{key}", ready=value)
        else:
            scene.wait(value)
    scene.wait(3)
    scene.wait(3)
    return scene.desired().records, scene.desired().problems


@pytest.mark.server  # Slow.
@repeatable(150)
@given(st.lists(_steps, min_size=6, max_size=25))
def test_any_history_ends_where_a_fresh_start_would(steps):
    latest = {(kind, key): (kind, key, value) for kind, key, value in steps if kind != "wait"}
    assert _play(steps) == _play(latest.values())


def recreated_while_its_watch_lags():
    """The slices of the second Service have come, and now the deletion of the first."""
    scene = Scene()
    scene.service()
    scene.slice("10.0.0.2", uid="second")
    scene.delete("Service", "web")
    return scene


def test_a_late_deletion_does_not_withdraw_the_endpoints_of_the_services_successor():
    scene = recreated_while_its_watch_lags()
    assert scene.dialled() == ["10.0.0.2:3000"]
    scene.service(metadata={"uid": "second"})
    scene.slice("10.0.0.3", uid="second")
    assert "10.0.0.3:3000" in scene.dialled()
    scene.delete("Service", "web")
    assert (scene.dialled(), scene.desired().present) == ([], False)


def test_a_late_deletion_counts_once_the_successors_slices_are_gone():
    scene = recreated_while_its_watch_lags()
    scene.delete("EndpointSlice", "a")
    assert (scene.dialled(), scene.desired().present) == ([], False)
