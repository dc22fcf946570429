"""Filters that exist already: restarts, edits, downtime and transflect's leftovers."""

import pytest

from tests.harness.servers.grpc_server import BARE
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import eventually, eventually_equal
from tests.transcoding.workloads import TRANSFLECT, config_of


def versions(cluster):
    filters = cluster.list("EnvoyFilter")
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in filters}


def test_restart_knows_100_filters_and_neither_reflects_nor_rewrites(cluster, workload, transcode):
    first = workload("app-0")
    server = first.start(BARE)
    others = [workload(f"app-{number}", port=first.port) for number in range(1, 100)]
    for other in others:
        other.run_pod(server.host)
    daemon = transcode()
    for each in (first, *others):
        eventually(each.filter)
    assert daemon.stop() == 0
    before, reflections = versions(cluster), server.reflections

    daemon = transcode()
    eventually_equal(lambda: daemon.metric("transflect_envoyfilters"), 100)
    sentinel = workload("sentinel")
    sentinel.start()
    eventually(sentinel.filter)

    assert versions(cluster).items() > before.items()
    assert server.reflections == reflections


EDITS = {
    "emptied": {"configPatches": []},
    "added-to": {"priority": 9, "workloadSelector": {"labels": {"extra": "label"}}},
    "widened": {"workloadSelector": None},
}


def test_edited_or_deleted_filter_is_repaired_without_reflection(cluster, workload, transcode):
    workloads = {name: workload(name) for name in (*EDITS, "deleted", "idle")}
    servers = [each.start() for each in workloads.values()]
    transcode()
    specs = {name: eventually(each.filter)["spec"] for name, each in workloads.items()}

    workloads["idle"].scale_to_zero()
    for name, edit in EDITS.items():
        cluster.patch("EnvoyFilter", f"{name}-transflect", {"spec": edit})
    for name in ("deleted", "idle"):
        cluster.delete("EnvoyFilter", f"{name}-transflect")

    eventually_equal(lambda: {name: each.spec() for name, each in workloads.items()}, specs)
    assert {server.reflections for server in servers} == {1}


def test_all_that_changed_during_downtime_is_caught_up_on(cluster, workload, transcode):
    prefixed = workload("prefixed", {"http-path-prefix": "/api"}, prefix=TRANSFLECT)
    server = prefixed.start()
    narrowed = workload("narrowed", {"include-grpc-services": "shop.Cart"}, port=prefixed.port)
    names = ("removed", "zeroed", "idle", "edited", "deleted")
    removed, zeroed, idle, edited, deleted = rest = [workload(n, port=server.port) for n in names]
    for each in (narrowed, *rest):
        each.run_pod(server.host)
    daemon = transcode()
    eventually_equal(lambda: len(versions(cluster)), 7)
    daemon.kill()
    spec = edited.spec()

    prefixed.annotate({"http-path-prefix": None}, TRANSFLECT)
    narrowed.annotate({"include-grpc-services": None})
    removed.annotate({"port": None})
    zeroed.annotate({"port": "0"})
    idle.scale_to_zero()
    idle.annotate({"port": None})
    tampered = edited.filter()
    config_of(tampered)["services"] = ["shop.Cart"]
    cluster.api.replace(tampered)
    cluster.delete("EnvoyFilter", deleted.filter_name)
    transcode()

    eventually_equal(lambda: prefixed.paths()["Hello"], "/shop.Cart/Hello")
    eventually_equal(lambda: config_of(narrowed.filter())["services"], ["shop.Admin", "shop.Cart"])
    eventually_equal(edited.spec, spec)
    kept = {each.filter_name for each in (prefixed, narrowed, edited, deleted)}
    eventually_equal(lambda: set(versions(cluster)), kept)


def test_transflects_filters_are_taken_over_in_place_or_removed(cluster, workload, transcode):
    cart, idle = (workload(name, prefix=TRANSFLECT) for name in ("cart", "idle"))
    dropped = workload("dropped", {"port": "0"}, prefix=TRANSFLECT)
    cart.start()
    left = {each.name: each.filter_by_transflect() for each in (cart, idle, dropped)}
    transcode()

    eventually(lambda: "Hello" in cart.paths())
    eventually(lambda: dropped.filter() is None)
    assert cart.filter()["metadata"]["uid"] == left["cart"]["metadata"]["uid"]
    assert cart.filter()["spec"]["workloadSelector"] == {"labels": {"app": "cart"}}
    eventually(lambda: "INSERT_FIRST" in str(idle.spec()))
    assert config_of(idle.filter()) == config_of(left["idle"])


@pytest.mark.parametrize(
    "labels",
    [{"app": None}, {"svcmirror/owner": "another-cluster"}],
    ids=["by hand", "by another svcmirror"],
)
def test_filter_that_somebody_else_wrote_is_left_alone(cluster, workload, transcode, labels):
    cart = workload("cart")
    cart.start()
    cart.filter_by_transflect()
    theirs = cluster.label("EnvoyFilter", cart.filter_name, labels)
    transcode()
    cart.warning("ObjectNotOurs")
    assert cart.filter() == theirs


def test_refused_delete_is_counted_as_an_error_and_retried(cluster, workload, transcode):
    cart = workload("cart")
    cart.start()
    filters = {"resources": "envoyfilters", "group": "networking.istio.io"}
    account = cluster.account(
        rules=[
            rule("list watch", "deployments replicasets", "apps"),
            rule("list", "pods"),
            rule("get list watch create patch", **filters),
        ]
    )
    daemon = transcode("--grpc-route", "direct", kubeconfig=account.kubeconfig)
    eventually(cart.filter)

    def deletes(status):
        return daemon.metric("transflect_operations_total", status=status, type="delete")

    cart.annotate({"port": "0"})
    eventually(lambda: deletes("error"))
    assert deletes("success") == 0

    cluster.grant(account, [rule("delete", **filters)])
    eventually(lambda: cart.filter() is None)
    eventually(lambda: deletes("success"))
