"""Each Pod gets its own Deployment's filter and no other, at every step of a rollout."""

import pytest

from adapters.controllers.transcoding.objects import REPLICA_SETS
from tests.harness.support.waiting import eventually
from tests.transcoding.mesh import filters_for
from tests.transcoding.workloads import REVISION

OWNERS = "kubernetes://apis/apps/v1/namespaces"


def test_canary_gets_only_its_own_filter_and_a_bystander_none(cluster, workload, transcode):
    cart = workload("cart")
    canary = workload("cart-canary", port=cart.port, labels={"app": "cart", "track": "canary"})
    plain = workload("cart-plain", {"port": "0"}, labels={"app": "cart", "track": "plain"})
    server = cart.start()
    for each in (canary, plain):
        each.run_pod(server.host)
    transcode()
    filters = [eventually(each.filter) for each in (cart, canary)]

    got = [filters_for(each.pods("v1")[0], filters) for each in (cart, canary, plain)]
    assert got == [{cart.filter_name}, {canary.filter_name}, set()]


def test_old_and_new_pods_have_the_filter_throughout_a_rollout_that_relabels(workload, transcode):
    cart = workload("cart")
    cart.release("v2", labels={"version": "v2"})
    cart.start(image="v2")
    transcode()
    before, old_pod = eventually(cart.filter), cart.pods("v2")[0]

    cart.release("v3", labels={"version": "v3"})
    new_pod = eventually(lambda: cart.pods("v3"))[0]
    cart.start(image="v3")
    revision = before["metadata"]["annotations"][REVISION]
    eventually(lambda: cart.filter()["metadata"]["annotations"][REVISION] != revision)

    for envoy_filter in (before, cart.filter()):
        for pod in (old_pod, new_pod):
            assert filters_for(pod, [envoy_filter]) == {cart.filter_name}


def revision(name="cart-abc", selector=None, env=()):
    labels = {"app": "cart", "version": "v1", "pod-template-hash": "abc"}
    metadata = {
        "namespace": "shop",
        "name": name,
        "uid": "1",
        "annotations": {REVISION: "1"},
        "ownerReferences": [{"kind": "Deployment", "name": "cart", "uid": "2"}],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"env": env}]}}
    spec = {"selector": {"matchLabels": selector}, "template": template}
    return REPLICA_SETS.decode({"metadata": metadata, "spec": spec, "status": {"readyReplicas": 1}})


BY_HAND = f"{OWNERS}/default/deployments/cart"


@pytest.mark.parametrize(
    ("options", "owner"),
    [
        ({}, f"{OWNERS}/shop/deployments/cart"),
        ({"name": "adopted"}, f"{OWNERS}/shop/replicasets/adopted"),
        ({"env": [{"name": "ISTIO_META_OWNER", "value": BY_HAND}]}, BY_HAND),
    ],
    ids=["webhook", "adopted ReplicaSet", "kube-inject"],
)
def test_owner_is_the_one_that_the_sidecar_will_report(options, owner):
    assert revision(**options).sidecar_owner == owner


def test_deployment_that_selects_by_expressions_alone_is_found_by_its_templates_labels():
    found = revision(selector={"pod-template-hash": "abc"})
    assert found.selector == {"app": "cart", "version": "v1"}
