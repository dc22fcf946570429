"""Kubernetes objects as records: ours are kept exact, and nobody else's is touched."""

import threading

import pytest

from adapters.core.errors import Rejected, Unavailable
from adapters.core.model import OWNER_LABEL, ObjectRef, OwnerMark, Record
from adapters.core.write_fence import WriteFence
from adapters.kube.applied import AppliedObjects, Kind, object_record
from adapters.kube.client import KubeClient
from adapters.kube.cluster_watches import ClusterWatches
from tests.harness.contracts.target import TargetContract, settles_on
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import TIMEOUT, eventually

KINDS = (
    Kind("v1", "ConfigMap", "configmaps"),
    Kind("v1", "Service", "services"),
    Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
)
MARK = OwnerMark("here", "default", "import")
SOURCE = ObjectRef("Import", "shop", "cart")


def manifest(cluster, kind, name="cart", labels=None, **body):
    [api_version] = [known.api_version for known in KINDS if known.kind == kind]
    metadata = {"namespace": cluster.namespace, "name": name, "labels": labels or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def record(cluster, kind="ConfigMap", mark=MARK, **fields):
    return object_record(mark, SOURCE, manifest(cluster, kind, **fields))


def service(cluster):
    return record(cluster, "Service", spec={"ports": [{"name": "http", "port": 80}]})


def endpoint_slice(cluster, *addresses):
    endpoints = [{"addresses": [address]} for address in addresses]
    ports = [{"name": "http", "port": 80}]
    return record(cluster, "EndpointSlice", addressType="IPv4", endpoints=endpoints, ports=ports)


def applied(client, namespace, mark=MARK, kinds=KINDS, **hooks):
    return AppliedObjects(client, ClusterWatches(client, 45), mark, kinds, [namespace], **hooks)


def has_drifted(target, wanted):
    stored = target.stored(*wanted.id.split("/"))
    return stored is None or not target.matches(wanted, stored)


def outage_of(target):
    try:
        target.records()
    except Unavailable as error:
        return str(error)
    return ""


class TestContract(TargetContract):
    @pytest.fixture
    def connect(self, cluster):
        self.cluster = cluster
        return lambda mark, fence: applied(
            KubeClient(fence, kubeconfig=str(cluster.kubeconfig)),
            cluster.namespace,
            mark,
            KINDS[:1],
        )

    @pytest.fixture
    def connect_nowhere(self, connect, dead_url):
        return lambda mark, fence: applied(KubeClient(fence, server=dead_url), "shop", mark)

    def record(self, target, mark, name, version=1):
        data = {f"only-in-{version}": "yes"}
        content = manifest(self.cluster, "ConfigMap", name, data=data)
        return object_record(mark, SOURCE._replace(name=name), content)


@pytest.fixture
def open_target(cluster, client):
    targets = []

    def open_(client=client, changed=lambda: None, **options):
        targets.append(applied(client, cluster.namespace, **options))
        targets[-1].open(changed)
        return targets[-1]

    yield open_
    for target in targets:
        target.close()


@pytest.fixture
def target(open_target):
    return open_target()


def test_a_standby_that_never_lists_keeps_nothing_of_past_names(cluster, target, open_target):
    calls = []
    standby = open_target(changed=lambda: calls.append("changed"))
    eventually(lambda: all(informer.synced.is_set() for informer in standby.informers))
    for number in range(30):
        target.register(passing := record(cluster, name=f"passing-{number}"))
        target.deregister(passing)
    target.register(last := record(cluster, name="last"))
    eventually(lambda: standby.stored(*last.id.split("/")))

    unread = [each.unread for informer in standby.informers for each in informer._subscriptions]
    assert (sum(map(len, unread)), calls) == (1, ["changed"])
    assert standby.stored_for(SOURCE).keys() == {last.id}


def test_defaults_and_dropped_empties_are_not_drift(cluster, target):
    records = [service(cluster), endpoint_slice(cluster), record(cluster, data={})]
    assert target.register_all(records) == [None] * 3
    settles_on(target, *records)
    assert cluster.get("Service", "cart")["spec"]["ports"][0]["protocol"] == "TCP"


def test_a_field_that_is_no_longer_wanted_is_removed(cluster, target):
    before, after = record(cluster, data={"a": "1", "b": "2"}), record(cluster, data={"a": "1"})
    target.register(before)
    assert not target.matches(after, settles_on(target, before)[before.id])
    target.register(after)
    assert cluster.get("ConfigMap", "cart")["data"] == {"a": "1"}


@pytest.mark.parametrize(
    "edit",
    [
        {"selector": {"app": "other"}},
        {"ports": [{"name": "http", "port": 80}, {"name": "extra", "port": 81}]},
        {"ports": [{"name": "http", "port": 8080}]},
        {"ports": [{"name": "http", "port": 80, "targetPort": 9}]},
        {"ports": [{"port": 80}]},
        {"type": "NodePort"},
    ],
    ids=["new field", "new entry", "changed entry", "changed default", "removal", "new type"],
)
def test_an_edit_is_announced_and_undone_in_place(cluster, open_target, edit):
    changed, wanted = threading.Event(), service(cluster)
    target = open_target(changed=changed.set)
    target.register(wanted)
    settles_on(target, wanted)
    original = cluster.get("Service", "cart")
    changed.clear()
    target.records()

    cluster.patch("Service", "cart", {"metadata": {"labels": {"team": "a"}}, "spec": edit})
    assert changed.wait(TIMEOUT)
    eventually(lambda: has_drifted(target, wanted))
    target.register(wanted)

    repaired = cluster.get("Service", "cart")
    assert repaired["spec"] == original["spec"]
    assert repaired["metadata"]["uid"] == original["metadata"]["uid"]
    assert repaired["metadata"]["labels"]["team"] == "a"
    settles_on(target, wanted)


def test_an_edit_inside_an_atomic_list_is_undone(cluster, target):
    wanted = endpoint_slice(cluster, "10.0.0.1")
    target.register(wanted)
    settles_on(target, wanted)
    endpoints = [{"addresses": ["10.0.0.1"], "conditions": {"ready": False}}]
    cluster.patch("EndpointSlice", "cart", {"endpoints": endpoints})
    eventually(lambda: has_drifted(target, wanted))
    target.register(wanted)
    assert cluster.get("EndpointSlice", "cart")["endpoints"][0]["conditions"] == {}
    settles_on(target, wanted)


def test_labels_annotations_and_status_of_other_tools_are_not_drift(cluster, target):
    wanted = service(cluster)
    target.register(wanted)
    condition = {"type": "Seen", "status": "True", "reason": "Seen", "message": ""}
    condition["lastTransitionTime"] = "2001-01-01T00:00:00Z"
    cluster.patch("Service", "cart/status", {"status": {"conditions": [condition]}})
    cluster.annotate("Service", "cart", {"tracked-by": "another tool"})
    eventually(lambda: "another tool" in str(target.stored("Service", cluster.namespace, "cart")))
    assert not has_drifted(target, wanted)


def test_a_hand_written_object_is_left_alone_and_reported(cluster, target):
    theirs = cluster.apply(manifest(cluster, "ConfigMap", data={"by": "hand"}))
    wanted = record(cluster, data={"by": "us"})
    with pytest.raises(Rejected, match="cart already exists and svcmirror did not write it"):
        target.register(wanted)
    target.deregister(wanted)
    assert cluster.get("ConfigMap", "cart") == theirs


def test_the_object_of_another_installation_is_never_taken_over(cluster, open_target):
    other = MARK._replace(installation="blue")
    open_target(mark=other).register(record(cluster, mark=other))
    greedy = open_target(take_over=lambda _: True, inherit=lambda _: SOURCE)
    with pytest.raises(Rejected, match="installation blue"):
        greedy.register(record(cluster))


@pytest.mark.parametrize("replaced", [True, False], ids=["replaced", "unlabelled"])
def test_a_stale_watch_does_not_cost_somebody_their_object(cluster, target, replaced):
    ours = record(cluster, data={"by": "us"})
    target.register(ours)
    settles_on(target, ours)
    target.close()
    if replaced:
        cluster.delete("ConfigMap", "cart")
        theirs = cluster.apply(manifest(cluster, "ConfigMap", data={"by": "hand"}))
    else:
        theirs = cluster.label("ConfigMap", "cart", {OWNER_LABEL: None})
    with pytest.raises(Rejected):
        target.register(record(cluster, data={"by": "us, again"}))
    target.deregister(ours)
    assert cluster.get("ConfigMap", "cart") == theirs


def test_an_accepted_object_is_taken_over_in_place_and_whole(cluster, open_target):
    old = cluster.api.create(manifest(cluster, "ConfigMap", data={"by": "old tool", "old": "key"}))
    target = open_target(take_over=lambda raw: raw["data"]["by"] == "old tool")
    wanted = record(cluster, data={"by": "us"})
    target.register(wanted)
    taken = cluster.get("ConfigMap", "cart")
    assert (taken["data"], taken["metadata"]["uid"]) == ({"by": "us"}, old["metadata"]["uid"])
    settles_on(target, wanted)


def test_an_inherited_object_is_listed_and_can_be_swept(cluster, open_target):
    for name in ("cart", "by-hand"):
        cluster.apply(manifest(cluster, "ConfigMap", name, labels={"app": "old"}))
    target = open_target(
        selector="app=old",
        inherit=lambda raw: SOURCE if raw["metadata"]["name"] == "cart" else None,
    )
    eventually(lambda: not outage_of(target))
    [inherited] = target.records()
    assert inherited.source == SOURCE
    target.deregister(inherited)
    assert [found["metadata"]["name"] for found in cluster.list("ConfigMap")] == ["by-hand"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"name": "Not_A_Name"}, "RFC 1123"),
        ({"data": {"a": 1}}, "expected string"),
        ({"binaryData": {"a": "A" * 4_000_000}}, r"is 4000\d+ bytes"),
        ({"kind": "EndpointSlice", "addressType": "IPv4", "endpoints": [{}]}, "addresses"),
    ],
    ids=["name", "type", "size", "content"],
)
def test_a_bad_object_is_rejected_with_the_cause(cluster, target, fields, said):
    with pytest.raises(Rejected, match=said):
        target.register(record(cluster, **fields))


def test_missing_rights_are_named_and_the_documented_ones_suffice(cluster, open_target):
    account = cluster.account()
    target = open_target(
        KubeClient(WriteFence(), kubeconfig=str(account.kubeconfig)), kinds=KINDS[:1]
    )
    wanted = record(cluster, data={"a": "1"})
    eventually(lambda: 'cannot list resource "configmaps"' in outage_of(target))
    with pytest.raises(Rejected, match='cannot patch resource "configmaps"'):
        target.register(wanted)
    cluster.grant(account, [rule("get list watch create patch delete", "configmaps")])
    target.register(wanted)
    cluster.patch("ConfigMap", "cart", {"data": {"b": "2"}})
    target.register(wanted)
    assert cluster.get("ConfigMap", "cart")["data"] == {"a": "1"}
    target.deregister(wanted)
    settles_on(target)


def test_a_missing_definition_is_an_outage_that_names_it(cluster, open_target):
    target = open_target(kinds=[Kind("example.test/v1", "Widget", "widgets")])
    eventually(lambda: "widgets.example.test" in outage_of(target))
    widget = manifest(cluster, "ConfigMap") | {"apiVersion": "example.test/v1", "kind": "Widget"}
    with pytest.raises(Unavailable, match="install that CustomResourceDefinition"):
        target.register(object_record(MARK, SOURCE, widget))


def test_an_owner_that_another_tool_added_is_not_drift():
    """An apply would leave it in place, so the object would be rewritten for ever."""
    ours, theirs = ({"kind": "Deployment", "name": uid, "uid": uid} for uid in ("a", "b"))

    def owned_by(*owners):
        metadata = {"namespace": "shop", "name": "cart", "ownerReferences": list(owners)}
        return Record("id", SOURCE, {"kind": "ConfigMap", "metadata": metadata})

    target = applied(None, "shop")
    assert target.matches(owned_by(ours), owned_by(theirs, ours))
    assert not target.matches(owned_by(ours), owned_by(theirs))
    assert not target.matches(owned_by(ours), owned_by(ours | {"name": "edited"}))
