"""The daemon and the commands, between a real API server and each registry."""

import json

import pytest
import yaml

from adapters.core.model import INSTALLATION_KEY, OWNER_KEY, ObjectRef, OwnerMark
from adapters.core.traffic import TRAFFIC_KEY
from adapters.registries.consul.catalog import ConsulCatalog
from tests.consul.support import client_of
from tests.consul.test_narrow_tokens import Token, rule
from tests.harness.support.waiting import eventually, eventually_equal
from tests.services import test_faulty_across_a_restart as listings

VMS = [f"10.9.0.{number}" for number in range(1, 10)]


@pytest.mark.parametrize("kind", ["eureka", "consul", "servicecomb"])
def test_traffic_is_shifted_rolled_back_and_taken_over(
    request, cluster, mirror, svcmirror, owner, app, eureka, consul, kind
):
    others = request.getfixturevalue(f"in_{kind}")
    towards, stored = getattr(listings, f"in_{kind}")(request, app)
    for address in VMS:
        others.add(app, address)
    cluster.service(app, annotations={"svcmirror/traffic": "10"})
    pods = {pod.ip: pod for pod in cluster.pods(app, 5)}

    def registered():
        return {host for host, (_, _, meta) in stored().items() if meta.get(OWNER_KEY) == owner}

    def ask(traffic, count):
        cluster.annotate("Service", app, {"svcmirror/traffic": traffic})
        eventually_equal(lambda: len(registered()), count)

    def reported(text):
        eventually(lambda: any(text in each["message"] for each in cluster.events(app)))

    daemon = mirror(*towards)
    reported("only some of its ready instances")
    [first] = eventually(registered)
    cluster.set_ready(pods[first], False)
    eventually(lambda: len(now := registered()) == 1 and first not in now)
    cluster.set_ready(pods[first])
    eventually_equal(registered, {first})

    ask("25 %", 3)
    eventually_equal(lambda: daemon.metric("svcmirror_records_registered", flow=kind), 3)
    assert daemon.metric("svcmirror_records_wanted", flow=kind) == 3
    assert daemon.metric("svcmirror_faulty_objects", flow=kind) == 0
    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace, "--owner", owner]
    said = svcmirror.run("explain", f"{cluster.namespace}/{app}", *scope, *towards).stdout
    assert "traffic: asked 25%, reached 25% (3 of 12 healthy instances)\n" in said

    chosen = registered()
    west = ["10.9.1.1", "10.9.1.2", "10.9.1.3"]  # Another cluster's, with a smaller share.
    for address in west:
        others.add(app, address, **{OWNER_KEY: "west", INSTALLATION_KEY: "prod", TRAFFIC_KEY: "10"})

    def planned():
        [flow] = json.loads(svcmirror.run("plan", "-o", "json", *scope, *towards).stdout)["flows"]
        return [(each["instances"], each["others"], each["reached"]) for each in flow["traffic"]]

    eventually_equal(planned, [(3, 12, 20)])

    daemon.kill()
    cluster.annotate("Service", app, {"svcmirror/traffic": "ten"})
    mirror(*towards)
    reported("follows its stored records")
    assert registered() == chosen

    ask("0%", 0)
    ask("10%", 1)
    for address in VMS + west:
        others.make_unhealthy(app, address)
    eventually_equal(registered, set(pods))


def test_plan_of_manifests_says_that_it_knows_no_other_instance(svcmirror, app, tmp_path):
    metadata = {"name": app, "annotations": {"svcmirror/traffic": "25%"}}
    ports, addresses = [{"port": 80}], [{"ip": f"10.0.0.{number}"} for number in range(1, 6)]
    objects = [
        {"kind": "Service", "spec": {"ports": ports}},
        {"kind": "Endpoints", "subsets": [{"addresses": addresses, "ports": ports}]},
    ]
    path = tmp_path / "web.yaml"
    path.write_text(yaml.dump_all({"apiVersion": "v1", "metadata": metadata} | o for o in objects))

    result = svcmirror.run("plan", "-f", path, "--strict")
    assert result.returncode == 0
    assert "1 to add" in result.stdout
    assert "traffic asked 25%: the name's other instances have not been read" in result.stdout


def test_vms_that_a_consul_token_cannot_see_are_not_taken_for_gone(consul_acl, app):
    machine = {"Node": app, "Address": VMS[0], "Service": {"Service": app, "Port": 80}}
    consul_acl.put("catalog/register", machine)
    least = rule("service_prefix", "", "write"), rule("node_prefix", "svcmirror-", "write")
    token = Token(consul_acl, *least)
    catalog = ConsulCatalog(client_of(consul_acl.url, token=token.secret), OwnerMark(*"abc"), 1e-9)
    ref = ObjectRef("Service", "shop", app)
    try:
        catalog.neighbours.watch(ref, app)
        assert catalog.neighbours.catch_up() == []
        catalog.neighbours.count(ref, app)
        [failure] = catalog.neighbours.catch_up()
        assert 'grant read on node_prefix ""' in failure
        assert not catalog.neighbours.is_known(app)

        token.allow(*least, rule("node_prefix", "", "read"))
        eventually(lambda: catalog.neighbours.catch_up() == [])
        assert len(catalog.neighbours.of(app)) == 1
    finally:
        catalog.close()
        consul_acl.put("catalog/deregister", {"Node": app})
