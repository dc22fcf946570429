"""Two namespaces that want one name, with the daemon between a real cluster and real registries."""

import json

import pytest

from adapters.core.scope import shard_of
from tests.harness.support.cluster import pod_address
from tests.harness.support.waiting import eventually, eventually_equal
from tests.kube2consul.objects import container

ALLOW = "svcmirror/allow-namespaces"


@pytest.fixture
def prod(cluster):
    return cluster


@pytest.fixture
def dev(cluster):
    return cluster.another()


@pytest.fixture
def name(owner):
    """The registries are shared between tests."""
    return f"pay-{owner}"


def deploy(cluster, service, **annotations):
    cluster.service(service, selector=None, annotations=annotations)
    cluster.slice(service, [address := pod_address()])
    return address


def wait_for_event(cluster, service, reason):
    eventually(lambda: reason in {event["reason"] for event in cluster.events(service)})


def in_consul(consul, name):
    return {address for address, _ in consul.addresses(name)}


def test_every_registry_keeps_the_name_to_its_holder(
    prod, dev, name, mirror, eureka, consul, service_center
):
    def serves(*addresses):
        def found():
            endpoints = service_center.endpoints(name)
            in_servicecomb = {each.split("//")[1].split(":")[0] for each in endpoints}
            return set(eureka.addresses(name)), in_consul(consul, name), in_servicecomb

        eventually_equal(found, (set(addresses),) * 3)

    def start():
        return mirror(
            *("--namespace", dev.namespace, "--removal-hold", "3s"),
            *("--to-eureka", eureka.url, "--to-consul", consul.url),
            *("--to-servicecomb", service_center.url),
            *("--servicecomb-project", service_center.project),
        )

    ours, first = deploy(prod, name), start()
    serves(ours)
    theirs = deploy(dev, "test", **{"svcmirror/name": name})
    wait_for_event(dev, "test", "NameTaken")
    wait_for_event(prod, name, "NameWanted")

    first.kill()
    second = start()
    eventually(lambda: len(second.events("object has a problem", reason="NameTaken")) == 3)
    serves(ours)

    prod.annotate("Service", name, {ALLOW: dev.namespace})
    serves(ours, theirs)
    prod.annotate("Service", name, {ALLOW: None})
    serves(ours)
    prod.delete("Service", name)
    second.wait_for("object has a problem", reason="NameReserved")
    serves(theirs)


def test_the_lease_outlives_the_registry_and_both_replicas(
    prod, dev, name, mirror, svcmirror, owner, own_consul
):
    options = ["--namespace", dev.namespace, "--to-consul", own_consul.url, "--leader-elect"]
    options += ["--lease-duration", "3s"]

    def remembered():
        annotations = prod.get("Lease", "svcmirror-default-0")["metadata"].get("annotations", {})
        return json.loads(annotations.get("svcmirror/name-holders.consul", "{}"))

    def ask(*command):
        scope = "--kubeconfig", prod.kubeconfig, "--namespace", prod.namespace, "--owner", owner
        return svcmirror.run(*command, *scope, *options).stdout

    ours, replicas = deploy(prod, name), [mirror(*options), mirror(*options)]
    eventually_equal(lambda: in_consul(own_consul, name), {ours})
    deploy(dev, name)
    eventually_equal(remembered, {name: [prod.namespace]})
    for replica in replicas:
        replica.kill()
    own_consul.restart_empty()

    assert "consul: 1 to add" in ask("plan")
    explained = ask("explain", f"{dev.namespace}/{name}")
    assert f"belongs to namespace {prod.namespace}; the Service is not registered" in explained
    mirror(*options).wait_for("object has a problem", reason="NameTaken")
    eventually_equal(lambda: in_consul(own_consul, name), {ours})


def test_without_a_lease_the_state_directory_outlives_the_registry(
    prod, dev, name, mirror, own_consul, tmp_path
):
    def start():
        options = "--namespace", dev.namespace, "--to-consul", own_consul.url
        return mirror(*options, env={"XDG_STATE_HOME": str(tmp_path)})

    ours, daemon = deploy(prod, name), start()
    eventually_equal(lambda: in_consul(own_consul, name), {ours})
    deploy(dev, name)
    eventually(lambda: any(name in file.read_text() for file in tmp_path.glob("*/holders-*")))
    daemon.kill()
    own_consul.restart_empty()
    start().wait_for("object has a problem", reason="NameTaken")
    eventually_equal(lambda: in_consul(own_consul, name), {ours})


def test_shards_agree_on_the_holder(prod, dev, name, mirror, consul):
    def is_apart(service):
        return len({shard_of(f"{each.namespace}/{service}", 2) for each in (prod, dev)}) == 2

    def start():
        options = "--namespace", dev.namespace, "--to-consul", consul.url, "--shards", 2
        return [mirror(*options, "--shard", number) for number in range(2)]

    def reasons(shards):
        return {e["reason"] for shard in shards for e in shard.events("object has a problem")}

    service = next(filter(is_apart, (f"{name}-{number}" for number in range(100))))
    ours, shards = deploy(prod, service), start()
    eventually_equal(lambda: in_consul(consul, service), {ours})
    deploy(dev, service)
    eventually(lambda: reasons(shards) >= {"NameTaken", "NameWanted"})
    for shard in shards:
        shard.kill()
    shards = start()
    eventually_equal(lambda: reasons(shards), {"NameTaken", "NameWanted"})
    assert in_consul(consul, service) == {ours}


def test_a_shared_name_is_kept_until_the_operator_decides(prod, dev, name, mirror, consul):
    def start(rules=""):
        options = "--namespace", dev.namespace, "--to-consul", consul.url
        return mirror(*options, env={"SVCMIRROR_NAME_OWNER": rules})

    ours, theirs = deploy(prod, name), deploy(dev, name)
    daemon = start(f"other=a,*={prod.namespace},{dev.namespace}")
    eventually_equal(lambda: in_consul(consul, name), {ours, theirs})
    daemon.kill()

    daemon = start()
    wait_for_event(prod, name, "NameShared")
    wait_for_event(dev, name, "NameShared")
    assert in_consul(consul, name) == {ours, theirs}
    daemon.kill()

    start(f"pay-*={prod.namespace}")
    eventually_equal(lambda: in_consul(consul, name), {ours})


def test_plan_reports_an_owner_that_does_not_exist(prod, svcmirror, consul, owner):
    scope = "--kubeconfig", prod.kubeconfig, "--namespace", prod.namespace, "--owner", owner
    result = svcmirror.run("plan", *scope, "--to-consul", consul.url, "--name-owner", "web=prdo")
    assert "--name-owner prdo: the cluster has no such namespace" in result.stderr


def test_a_declared_name_belongs_to_one_namespace(prod, dev, name, mirror, consul):
    containers = [container(80, NAME=name, TAGS="protocol:REST")]
    ours = prod.pod("pay-0", containers=containers)
    mirror("--namespace", dev.namespace, "--consul-agent", consul.url)
    eventually_equal(lambda: in_consul(consul, name), {ours.ip})
    theirs = dev.pod("test", containers=containers)
    wait_for_event(dev, "test", "NameTaken")
    assert in_consul(consul, name) == {ours.ip}
    prod.annotate("Pod", ours.name, {ALLOW: dev.namespace})
    eventually_equal(lambda: in_consul(consul, name), {ours.ip, theirs.ip})


def test_a_guest_removed_during_a_restart_goes_from_every_registry(
    prod, dev, name, mirror, eureka, consul, service_center
):
    declared = f"{name}-declared"

    def found():
        endpoints = service_center.endpoints(name)
        in_servicecomb = {each.split("//")[1].split(":")[0] for each in endpoints}
        everywhere = set(eureka.addresses(name)), in_consul(consul, name), in_servicecomb
        return *everywhere, in_consul(consul, declared)

    def start():
        return mirror(
            *("--namespace", dev.namespace, "--consul-agent", consul.url),
            *("--to-eureka", eureka.url, "--to-consul", consul.url),
            *("--to-servicecomb", service_center.url),
            *("--servicecomb-project", service_center.project),
        )

    containers = [container(80, NAME=declared, TAGS="protocol:REST")]
    ours, pod = deploy(prod, name, **{ALLOW: dev.namespace}), prod.pod("a", containers=containers)
    prod.annotate("Pod", pod.name, {ALLOW: dev.namespace})
    first, alone = start(), ({ours}, {ours}, {ours}, {pod.ip})
    eventually_equal(found, alone)
    theirs, their_pod = deploy(dev, name), dev.pod("b", containers=containers)
    eventually_equal(found, (*[{ours, theirs}] * 3, {pod.ip, their_pod.ip}))

    first.kill()
    prod.annotate("Service", name, {ALLOW: None})
    prod.annotate("Pod", pod.name, {ALLOW: None})
    start()
    eventually_equal(found, alone)


def test_services_and_declarations_share_consuls_names(
    prod, dev, name, mirror, svcmirror, owner, consul
):
    options = ["--namespace", dev.namespace, "--to-consul", consul.url]
    options += ["--consul-agent", consul.url]
    declared = f"{name}-declared"
    ours = deploy(prod, name)
    pod = prod.pod("pay-0", containers=[container(80, NAME=declared, TAGS="protocol:REST")])

    def check():
        assert (in_consul(consul, name), in_consul(consul, declared)) == ({ours}, {pod.ip})

    def explain(service):
        scope = "--kubeconfig", prod.kubeconfig, "--namespace", prod.namespace, "--owner", owner
        return svcmirror.run("explain", f"{dev.namespace}/{service}", *scope, *options).stdout

    first = mirror(*options)
    eventually(lambda: in_consul(consul, name) and in_consul(consul, declared))
    dev.service("test", {"http": 80}, annotations={"SERVICE_80_NAME": name})
    theirs = deploy(dev, declared)
    for cluster, service in ((dev, "test"), (dev, declared)):
        wait_for_event(cluster, service, "NameTaken")
    wait_for_event(prod, name, "NameWanted")
    check()

    first.kill()
    assert f"belongs to namespace {prod.namespace}" in explain("test")
    assert f"belongs to namespace {prod.namespace}" in explain(declared)
    second = mirror(*options)
    eventually(lambda: len(second.events("object has a problem", reason="NameTaken")) == 2)
    check()
    prod.annotate("Pod", pod.name, {ALLOW: dev.namespace})
    eventually_equal(lambda: in_consul(consul, declared), {pod.ip, theirs})


@pytest.mark.parametrize("say", [{}, {"svcmirror/tag": "v1"}], ids=["sound", "faulty"])
def test_pods_that_register_themselves_hold_the_name_across_a_restart(
    prod, dev, name, mirror, eureka_fake, owner, say
):
    prod.service(name, annotations=say)
    pod = prod.pod(app=name)
    deploy(dev, name)
    eureka_fake.register(name, "own", pod.ip)
    mirror("--namespace", dev.namespace, "--to-eureka", eureka_fake.url)
    wait_for_event(dev, name, "NameTaken")
    eureka_fake.evict(name, "own")
    eventually_equal(lambda: eureka_fake.addresses(name, owner=owner), [pod.ip])
