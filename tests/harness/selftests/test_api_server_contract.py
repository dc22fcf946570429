"""The fake for the control plane behaves as the real one does."""

import contextlib
import itertools

import pytest

from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.support.cluster import GATE, Cluster
from tests.harness.support.kube_api import ApiError
from tests.harness.support.waiting import eventually, eventually_equal

BOTH = ["fake", pytest.param("real", marks=pytest.mark.server)]


@contextlib.contextmanager
def either(request, real_fixture):
    if request.param == "real":
        yield request.getfixturevalue(real_fixture)
    else:
        with FakeControlPlane() as plane:
            yield Cluster(plane)


@pytest.fixture(params=BOTH)
def kube(request):
    with either(request, "cluster") as cluster:
        yield cluster


@pytest.fixture(params=BOTH)
def own_kube(request):
    with either(request, "own_cluster") as cluster:
        yield cluster


def config_map(kube, name, data=None, **metadata):
    metadata = {"name": name, "namespace": kube.namespace, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data or {}}


def path(kube, name=None):
    return kube.api.kind("ConfigMap").path(kube.namespace, name)


def page(kube, **params):
    return kube.api.request("GET", path(kube), params=params)


def version(found):
    return found["metadata"]["resourceVersion"]


def names(objects):
    return [found["metadata"]["name"] for found in objects]


def next_changes(watch, count):
    with contextlib.closing(watch):
        events = [next(watch) for _ in range(count)]
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def status_of_refusal(call, *args):
    with pytest.raises(ApiError) as refusal:
        call(*args)
    return refusal.value.status


def test_the_pages_of_a_list_show_one_moment(kube):
    for name in "abc":
        kube.apply(config_map(kube, name))
    first = page(kube, limit=2)
    kube.delete("ConfigMap", "c")
    second = page(kube, limit=2, **{"continue": first["metadata"]["continue"]})

    assert (names(first["items"]), names(second["items"])) == (["a", "b"], ["c"])
    assert version(first) == version(second)
    assert not second["metadata"].get("continue")
    assert "kind" not in first["items"][0]


def test_a_list_holds_only_its_namespace_and_selection(kube):
    kube.another().apply(config_map(kube, "elsewhere") | {"metadata": {"name": "elsewhere"}})
    for name, labels in {"a": {"tier": "web"}, "b": {"tier": "db"}, "c": {}}.items():
        kube.apply(config_map(kube, name, labels=labels))
    selected = {"": "abc", "tier=web": "a", "tier!=web": "bc", "tier": "ab", "!tier": "c"}
    assert {s: "".join(names(kube.list("ConfigMap", s))) for s in selected} == selected


def test_a_watch_replays_what_followed_the_list_and_goes_on(kube):
    kube.apply(config_map(kube, "old"))
    listed = version(page(kube))
    kube.apply(config_map(kube, "new"))
    watch = kube.api.watch(path(kube), resourceVersion=listed)
    kube.patch("ConfigMap", "old", {"data": {"a": "1"}})
    kube.delete("ConfigMap", "new")
    assert next_changes(watch, 3) == [("ADDED", "new"), ("MODIFIED", "old"), ("DELETED", "new")]


def test_entering_and_leaving_a_selection_look_like_creation_and_deletion(kube):
    created = kube.apply(config_map(kube, "a"))
    watch = kube.api.watch(path(kube), resourceVersion=version(created), labelSelector="on=yes")
    kube.label("ConfigMap", "a", {"on": "yes"})
    kube.label("ConfigMap", "a", {"on": None})
    assert next_changes(watch, 2) == [("ADDED", "a"), ("DELETED", "a")]


def test_a_bookmark_moves_a_quiet_watch_past_other_changes(kube):
    # The real server sends one 2 s before the end, if its timer is on time.
    seconds = 1 if isinstance(kube.control_plane, FakeControlPlane) else 4
    options = {"allowWatchBookmarks": "true", "timeoutSeconds": seconds, "labelSelector": "on"}
    serials = itertools.count()

    def bookmarked():
        watch = kube.api.watch(path(kube), resourceVersion=version(page(kube)), **options)
        unselected = kube.apply(config_map(kube, f"map-{next(serials)}"))
        last = list(watch)[-1]
        return last["type"] == "BOOKMARK" and int(version(last["object"])) >= int(
            version(unselected)
        )

    eventually(bookmarked)


def test_after_a_restart_objects_remain_and_an_old_version_is_gone(own_kube):
    old = version(own_kube.apply(config_map(own_kube, "a")))
    own_kube.apply(config_map(own_kube, "b"))
    own_kube.control_plane.restart_api_server()

    [event] = eventually(lambda: list(own_kube.api.watch(path(own_kube), resourceVersion=old)))
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
    assert names(own_kube.list("ConfigMap")) == ["a", "b"]


def test_writes_from_a_stale_reading_conflict(kube):
    api, stale = kube.api, kube.api.create(config_map(kube, "a"))
    current = api.replace(stale | {"data": {"by": "first"}})
    precondition = {"preconditions": {"resourceVersion": version(stale)}}

    assert status_of_refusal(api.create, config_map(kube, "a")) == 409
    assert status_of_refusal(api.replace, stale | {"data": {"by": "second"}}) == 409
    assert status_of_refusal(api.apply, config_map(kube, "a", resourceVersion="1")) == 409
    assert status_of_refusal(api.request, "DELETE", path(kube, "a"), precondition) == 409
    assert kube.get("ConfigMap", "a") == current


def test_what_does_not_exist_is_not_found(kube):
    api = kube.api
    assert status_of_refusal(api.request, "GET", path(kube, "absent")) == 404
    assert status_of_refusal(api.request, "DELETE", path(kube, "absent")) == 404
    assert status_of_refusal(api.create, config_map(kube, "a", namespace="absent")) == 404
    assert status_of_refusal(api.request, "GET", "/apis/absent.example/v1/things") == 404


def test_an_apply_drops_only_the_fields_that_it_set_before(kube):
    kube.apply(config_map(kube, "a", {"kept": "1", "dropped": "1"}))
    kube.patch("ConfigMap", "a", {"data": {"theirs": "1"}})
    applied = kube.apply(config_map(kube, "a", {"kept": "2"}))

    assert applied["data"] == {"kept": "2", "theirs": "1"}
    assert version(kube.apply(config_map(kube, "a", {"kept": "2"}))) == version(applied)


def test_a_slice_follows_a_pod_through_its_life(kube):
    def endpoints():
        return [
            (entry["addresses"], entry["targetRef"]["uid"], found["ports"], entry["conditions"])
            for found in kube.list("EndpointSlice", "kubernetes.io/service-name=web")
            for entry in found["endpoints"] or ()
        ]

    def expect(ready, serving, terminating):
        ports = [{"name": "http", "protocol": "TCP", "port": 3000}]
        conditions = {"ready": ready, "serving": serving, "terminating": terminating}
        eventually_equal(endpoints, [([pod.ip], pod.uid, ports, conditions)])

    kube.service("web", {"http": (80, 3000)})
    kube.pod(app="other")
    pod = kube.pod(app="web", ready=False)
    expect(ready=False, serving=False, terminating=False)
    kube.set_ready(pod)
    expect(ready=True, serving=True, terminating=False)
    kube.terminate(pod)
    expect(ready=False, serving=True, terminating=True)
    kube.remove(pod)
    eventually_equal(endpoints, [])


def test_a_rolled_workload_has_only_new_endpoints(kube):
    kube.service("web")
    kube.pods("web", 2)
    successors = kube.roll("web")
    assert len(successors) == 2
    eventually_equal(lambda: kube.ready_addresses("web"), {pod.ip for pod in successors})


def test_a_strategic_patch_of_one_condition_keeps_the_others(kube):
    kube.service("web")
    pod = kube.gated_pod(app="web")

    kube.set_condition(pod, GATE, True)

    assert kube.condition(pod, "ContainersReady")["status"] == "True"
    assert kube.condition(pod, "Ready")["status"] == "False"
    kube.pass_gate(pod)
    eventually_equal(lambda: kube.ready_addresses("web"), {pod.ip})
