"""Answers that `explain`, `plan` and `tree` once got wrong, on a real API server."""

import json

import pytest

from tests.harness.support.waiting import eventually, eventually_equal
from tests.kube2consul.objects import container
from tests.status.registries import InEureka


def unhealthy_instances(svcmirror, daemon):
    def below(actor):
        if actor["role"] == "instance":
            yield actor["name"], actor["state"], actor["error"]
        for child in actor["children"]:
            yield from below(child)

    (run,) = json.loads(svcmirror.run("tree", "--unhealthy", "-o", "json", daemon.log).stdout)[
        "runs"
    ]
    return list(below(run["root"]))


def test_a_record_that_an_operator_took_out_of_service_is_said_to_take_no_traffic(
    cluster, mirror, svcmirror, command, registry, name
):
    cluster.service(name, ports={"http": 8080})
    drained, serving = cluster.pods(name, 2)
    daemon = mirror(*registry.options, "--heartbeat-interval", "30s")
    eventually_equal(lambda: registry.serving(name), {drained.ip, serving.ip})
    registry.drain(name, drained.ip)
    why = f"takes no traffic: the registry has it as {registry.drained}"

    ((key, state, error),) = eventually(lambda: unhealthy_instances(svcmirror, daemon))
    assert (drained.ip in key, state, why in error) == (True, "registered", True)
    answer = command("explain", f"{cluster.namespace}/{name}", *registry.options).stdout
    assert f"{key}: registered, but {why}" in answer
    assert answer.count(": registered\n") == 1
    assert (
        f"x {key}  Service/{cluster.namespace}/{name}  {why}"
        in command("plan", *registry.options).stdout
    )
    (planned,) = json.loads(command("plan", "-o", "json", *registry.options).stdout)["flows"]
    assert [(e["id"], e["status"]) for e in planned["out_of_service"]] == [(key, registry.drained)]
    assert (planned["unchanged"], planned["change"]) == (2, [])
    assert (daemon.events("record drifted"), registry.serving(name)) == ([], {serving.ip})

    registry.restore(name, drained.ip)
    eventually(lambda: not unhealthy_instances(svcmirror, daemon))


def test_a_declared_service_in_maintenance_is_said_to_take_no_traffic(
    cluster, consul, mirror, command, name
):
    cluster.pod("api-0", containers=[container(80, NAME=name, TAGS="protocol:REST")])
    agent, stored_as = ["--consul-agent", consul.url], f"api-0-80-{name}"
    daemon = mirror(*agent, "--installation", "prod", "--on-exit", "deregister")
    eventually(lambda: consul.addresses(name))
    answer = command("explain", f"{cluster.namespace}/api-0", *agent).stdout
    assert "registered by installation prod" in answer

    consul.put(f"agent/service/maintenance/{stored_as}", enable="true")
    eventually(lambda: not consul.addresses(name))
    agent += ["--installation", "prod"]
    answer = command("explain", f"{cluster.namespace}/api-0", *agent).stdout
    assert "takes no traffic: the registry has it as maintenance" in answer
    result = command("status", f"{cluster.namespace}/api-0", *agent)
    assert (result.returncode, "1 maintenance" in result.stdout) == (1, True)
    daemon.stop()


def test_explain_names_the_installation_that_holds_the_record(
    cluster, mirror, command, registry, name, owner
):
    cluster.service(name, ports={"http": 8080})
    pod = cluster.pod(app=name)
    mirror(*registry.options, "--installation", "prod")
    eventually_equal(lambda: registry.serving(name), {pod.ip})

    answer = command("explain", f"{cluster.namespace}/{name}", *registry.options).stdout
    assert f"registered by installation prod (owner {owner})" in answer
    assert "give --installation prod and" in answer
    assert ("not registered" in answer, "cause" in answer) == (False, False)
    result = command("status", name, *registry.options)
    assert (result.returncode, "problem" in result.stdout) == (0, False)


@pytest.mark.usefixtures("istio")
def test_explain_names_the_installation_that_holds_an_import(cluster, mirror, command, eureka_fake):
    eureka_fake.register("billing", "vm")
    options = ["--from-eureka", eureka_fake.url, "--import-namespace", cluster.namespace]
    mirror(*options, "--installation", "prod")
    eventually(lambda: cluster.get("ServiceEntry", "billing"))
    explain = ["explain", f"{cluster.namespace}/billing", *options]
    assert "registered by installation prod" in command(*explain).stdout
    answer = command(*explain, "--installation", "prod", "--import-export-to", ".").stdout
    assert 'spec.exportTo: nothing is stored, but these options give ["."]' in answer


def test_explain_quotes_no_event_about_an_annotation_that_is_gone(
    cluster, mirror, command, eureka_fake
):
    options = InEureka(eureka_fake).options
    cluster.service("web", ports={"http": 8080}, annotations={"svcmirror/port": "htp"})
    cluster.pod(app="web")
    daemon = mirror(*options)
    eventually(lambda: any("htp" in event["message"] for event in cluster.events("web")))
    daemon.kill()
    cluster.annotate("Service", "web", {"svcmirror/port": None})

    answer = command("explain", f"{cluster.namespace}/web", *options).stdout
    assert ("not registered" in answer, "htp" in answer) == (True, False)


def test_explain_quotes_a_refusal_only_while_that_record_is_wanted(
    cluster, mirror, command, eureka_fake, proxy
):
    (gateway := proxy(eureka_fake.port)).answer(400, containing=b"forbidden-word")
    options = ["--to-eureka", f"{gateway.url}/eureka"]
    cluster.service("web", ports={"http": 8080}, annotations={"svcmirror/meta.a": "forbidden-word"})
    cluster.pod(app="web")
    daemon = mirror(*options)
    eventually(lambda: any("400" in event["message"] for event in cluster.events("web")))
    daemon.kill()

    assert "reported: " in command("explain", f"{cluster.namespace}/web", *options).stdout
    cluster.annotate("Service", "web", {"svcmirror/meta.a": None})
    answer = command("explain", f"{cluster.namespace}/web", *options).stdout
    assert ("not registered" in answer, "reported: " in answer) == (True, False)
