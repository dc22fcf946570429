"""`svcmirror status`, on a real API server and in each registry."""

import json

import pytest

from tests.harness.support.waiting import eventually, eventually_equal
from tests.status.registries import ELSEWHERE, InEureka

VM, EAST = "10.200.0.1", "10.201.0.1"


def rows(result):
    return json.loads(result.stdout)["names"]


def reasons(row):
    return [problem["reason"] for problem in row["problems"] if problem["severity"] == "warning"]


def test_it_shows_every_instance_behind_a_name_and_the_pods_that_are_not(
    cluster, mirror, command, registry, name, owner
):
    cluster.service(name, ports={"http": 8080})
    drained, serving = cluster.pods(name, 2)
    unready = cluster.pod(app=name, ready=False)
    registry.add(name, VM)
    registry.add(name, EAST, ELSEWHERE)
    registry.add(f"{name}-vm-only", VM)
    mirror(*registry.options)
    eventually_equal(lambda: registry.serving(name), {drained.ip, serving.ip, VM, EAST})
    registry.drain(name, drained.ip)
    eventually(lambda: drained.ip not in registry.serving(name))

    everything = command("status", "-o", "json", *registry.options)
    row, vm_only = (each for each in rows(everything) if each["name"].startswith(name))
    assert (everything.returncode, vm_only["share"], reasons(vm_only)) == (0, 0, [])
    assert row["healthy"] == {"this_cluster": 1, "other_clusters": 1, "outside": 1}
    assert (row["share"], reasons(row)) == (33.3, ["UnhealthyInstances"])
    assert [(each["pod"], each["why"]) for each in row["missing"]] == [(unready.name, "not ready")]

    result = command("status", f" {name.upper()} ", *registry.options)
    lines = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert (result.returncode, result.stderr) == (0, "")
    assert lines[name] == f"{name} in {registry.name}: 3 of 4 instances healthy"
    assert registry.drained in lines[f"{drained.ip}:8080"]
    ours = f"Service/{cluster.namespace}/{name} (owner {owner}, installation default)"
    assert ours in lines[f"{serving.ip}:8080"]
    assert "Service/shop/cart (owner east, installation blue)" in lines[f"{EAST}:8080"]
    assert "self-registered" in lines[f"{VM}:8080"]


def test_the_exit_status_is_1_when_callers_get_no_instance(cluster, command, registry, name):
    cluster.service("web", ports={"http": 8080}, annotations={"svcmirror/name": name})
    pod = cluster.pod(app="web")
    eventually_equal(lambda: cluster.ready_addresses("web"), {pod.ip})
    registry.add(name, VM)
    registry.drain(name, VM)
    eventually(lambda: not registry.serving(name))

    result = command("status", f"{cluster.namespace}/web", "-o", "json", *registry.options)
    (row,) = rows(result)
    assert (result.returncode, row["name"]) == (1, name)
    assert reasons(row) == ["NoHealthyInstances", "NotRegistered"]
    assert "does not list" in row["missing"][0]["why"]


@pytest.fixture
def fake(eureka_fake):
    return InEureka(eureka_fake)


def test_a_service_that_is_not_mirrored_or_not_known_says_so(cluster, command, fake):
    cluster.service("web", ports={"http": 8080})
    result = command("status", f"{cluster.namespace}/web", "--opt-in", *fake.options)
    assert (result.returncode, "svcmirror/enabled" in result.stdout) == (1, True)
    result = command("status", "typo", *fake.options)
    assert (result.returncode, "no registry lists 'typo'" in result.stdout) == (1, True)


def test_a_registry_that_is_down_is_not_taken_for_an_empty_one(cluster, command, fake):
    cluster.service("web", ports={"http": 8080})
    fake.server.fail(503)
    result = command("status", *fake.options)
    assert (result.returncode, "503" in result.stdout) == (1, True)
    assert "no healthy instance" not in result.stdout


@pytest.mark.usefixtures("istio")
@pytest.mark.parametrize(
    ("form", "kind", "host"),
    [
        ("service-entry", "ServiceEntry", "http://billing.svcmirror.internal:8080/pay"),
        ("service", "Service", "billing.{}.svc.cluster.local"),
    ],
)
def test_it_takes_the_host_of_an_import_and_shows_its_object(
    cluster, mirror, command, fake, form, kind, host
):
    fake.add("billing", VM)
    options = ["--from-eureka", fake.server.url, "--import-namespace", cluster.namespace]
    options += ["--import-as", form]

    def imported():
        typed = host.format(cluster.namespace)
        (row,) = rows(command("status", typed, "-o", "json", *options, *fake.options))
        return [(each["kind"], each["name"], each["state"]) for each in row["imported"]]

    assert imported() == [(kind, "billing", "missing")]
    mirror(*options)
    eventually(lambda: cluster.get(kind, "billing"))
    eventually_equal(imported, [(kind, "billing", "written")])


def test_watch_prints_a_line_of_json_for_each_change(cluster, svcmirror, fake):
    fake.add("billing", VM)
    options = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace, *fake.options]
    watch = svcmirror.start(
        "status", "billing", "--watch", "-o", "json", "--import-interval", "100ms", *options
    )

    def counts():
        lines = watch.output.rpartition("\n")[0].splitlines()
        return [json.loads(line)["names"][0]["healthy"]["outside"] for line in lines]

    eventually_equal(counts, [1])
    fake.drain("billing", VM)
    eventually_equal(counts, [1, 0])


def test_it_shows_the_registry_while_the_cluster_is_down(svcmirror, proxy, fake):
    fake.add("billing", VM)
    (api_server := proxy(fake.server.port)).answer(503)
    options = ["--kube-server", api_server.url, "--owner", "west", *fake.options]
    result = svcmirror.run("status", "billing", *options)
    assert (result.returncode, "cannot be read" in result.stdout) == (1, True)
    assert "billing in eureka: 1 of 1 instances healthy" in result.stdout


def test_it_says_why_a_pod_with_an_unattended_gate_is_not_ready(cluster, command, fake):
    cluster.service("web", ports={"http": 8080})
    cluster.gated_pod(app="web")
    eventually(lambda: any(each.get("endpoints") for each in cluster.list("EndpointSlice")))
    assert "--readiness-gates" in command("status", "web", *fake.options).stdout
    (row,) = rows(command("status", "web", "-o", "json", "--readiness-gates", *fake.options))
    assert "waits at its readiness gate" in row["missing"][0]["why"]
