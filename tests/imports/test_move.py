"""A service moves into the cluster under its imported name, on real servers."""

import pytest

from adapters.core.scope import shard_of
from tests.harness.support.waiting import eventually, eventually_equal

VMS = ["10.200.0.1", "10.200.0.2", "10.200.0.3"]


def both_ways(registry, prefix):
    url = registry.server.url
    return [f"--to-{registry.name}", url, *registry.option(), "--import-include", f"{prefix}*"]


def identity(imports, name):
    main = imports.main(name)
    return main["metadata"]["uid"], main["spec"].get("clusterIP") or main["spec"]["addresses"]


@pytest.mark.parametrize("source", ["in_eureka", "in_consul", "in_servicecomb"])
def test_the_name_outlives_the_move(request, source, imports, either_form, cluster, prefix):
    registry, name = request.getfixturevalue(source), f"{prefix}-ledger"
    registry.add(f"{prefix}-other", "10.200.1.1")  # Or a restart would look the same.
    for vm in VMS:
        registry.add(name, vm)
    cluster.service("web", {"http": (80, 3000)}, annotations={"svcmirror/name": name})
    pods = cluster.pods("web", 3)
    ips = {pod.ip for pod in pods}
    options = [*both_ways(registry, prefix), "--import-retain", "0s"]
    daemon = imports.start(*options)
    eventually_equal(lambda: imports.addresses(name), set(VMS))
    before = identity(imports, name)

    cluster.annotate("Service", "web", {"svcmirror/traffic": "25%"})
    eventually(lambda: len(imports.addresses(name) & ips) == 1)
    assert imports.addresses(name) > set(VMS)

    for vm in VMS:
        registry.remove(name, vm)
    eventually_equal(lambda: imports.calls(name), {(8080, "http", ip, 3000) for ip in ips})
    eventually(lambda: "ServedByPods" in {event["reason"] for event in cluster.events(name)})

    daemon.stop()
    scope = ["--namespace", cluster.namespace]
    explained = imports.run("explain", f"{cluster.namespace}/{name}", *options, *scope).stdout
    assert f"leads to the ready Pods of Service {cluster.namespace}/web" in explained
    assert (
        "import: 0 to add, 0 to change, 0 to remove" in imports.run("plan", *options, *scope).stdout
    )

    cluster.set_ready(pods[0], False)
    imports.start(*options)
    eventually_equal(lambda: imports.addresses(name), ips - {pods[0].ip})
    assert identity(imports, name) == before

    cluster.annotate("Service", "web", {"svcmirror/enabled": "false"})
    if registry.name == "servicecomb":  # It goes on listing a service that has no instance.
        eventually_equal(lambda: imports.addresses(name), set())
    else:
        eventually_equal(lambda: imports.main(name), None)


def test_an_alias_and_the_service_may_belong_to_other_shards(imports, cluster, in_consul, prefix):
    imports.form, name = "service", f"{prefix}_ledger"

    def in_shard(number, stem):
        names = (f"{prefix}-{stem}{n}" for n in range(99))
        return next(n for n in names if shard_of(f"{cluster.namespace}/{n}", 2) == number)

    def start(*more):
        options = [*both_ways(in_consul, prefix), "--shards", "2", *more]
        return [imports.start(*options, "--shard", str(number)) for number in range(2)]

    in_consul.add(name, VMS[0])
    daemons = start()
    eventually(imports.objects)
    [hashed] = (each["metadata"]["name"] for each in imports.objects() if each["kind"] == "Service")
    elsewhere = 1 - shard_of(f"{cluster.namespace}/{hashed}", 2)
    service, alias = in_shard(elsewhere, "web"), in_shard(elsewhere, "books")
    cluster.service(service, annotations={"svcmirror/name": name})
    first = cluster.pod(app=service)
    in_consul.remove(name, VMS[0])
    eventually_equal(lambda: imports.addresses(hashed), {first.ip})
    before = identity(imports, hashed)

    for daemon in daemons:
        daemon.stop()
    start("--import-alias", f"{name.upper()}={alias}")
    second = cluster.pod(app=service)

    for each in (hashed, alias):
        eventually_equal(lambda each=each: imports.addresses(each), {first.ip, second.ip})
    assert identity(imports, hashed) == before
