"""plan, explain and purge, on a real API server."""

import json

import pytest

from tests.harness.support.waiting import eventually, eventually_equal

MANIFESTS = """\
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {ports: [{name: sql, port: 5432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: db-1, labels: {kubernetes.io/service-name: db}}
addressType: IPv4
ports: [{name: sql, port: 5432}]
endpoints: [{addresses: [10.1.2.3]}]
---
apiVersion: v1
kind: Service
metadata: {name: web, annotations: {svcmirror/port: htp}}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
"""


@pytest.fixture
def command(cluster, owner, svcmirror, eureka_fake):
    def run(*words, **options):
        scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
        flow = ["--to-eureka", eureka_fake.url, "--owner", owner]
        return svcmirror.run(*scope, *flow, *words, **options)

    return run


@pytest.fixture
def mirrored(cluster, mirror, eureka_fake):
    """Three Pods of `web`, registered by a daemon that has since died."""
    cluster.service("web", ports={"http": 8080})
    pods = cluster.pods("web", 3)
    daemon = mirror("--to-eureka", eureka_fake.url, "--heartbeat-interval", "30s")
    eventually(lambda: sum("app" in i["metadata"] for i in eureka_fake.instances()) == 3)
    daemon.kill()
    return pods


def changes(eureka_fake):
    return [write for write in eureka_fake.writes() if write.verb != "renew"]


def test_plan_shows_each_difference_and_writes_nothing(cluster, mirrored, command, eureka_fake):
    gone, edited, same = mirrored
    cluster.service("typo", ports={"http": 80}, annotations={"svcmirror/weight": "heavy"})
    cluster.remove(gone)
    cluster.label("Pod", edited.name, {"track": "canary"})
    new = cluster.pod("new", app="web")
    eventually_equal(lambda: cluster.ready_addresses("web"), {edited.ip, same.ip, new.ip})
    before = changes(eureka_fake)

    result = command("plan", "-o", "json", "--leader-elect", "--lease-namespace", cluster.namespace)
    (planned,) = json.loads(result.stdout)["flows"]
    found = {key: [e["address"] for e in planned[key]] for key in ("add", "change", "remove")}
    assert found == {"add": [new.ip], "change": [edited.ip], "remove": [gone.ip]}
    assert (planned["unchanged"], result.returncode) == (1, 0)
    assert "heavy" in planned["problems"][0]["cause"]
    assert "1 to add, 1 to change, 1 to remove, 1 unchanged" in command("plan").stdout
    assert changes(eureka_fake) == before
    assert (cluster.list("Lease"), cluster.events("typo")) == ([], [])


def test_plan_fails_rather_than_take_a_dead_registry_for_an_empty_one(command, eureka_fake):
    eureka_fake.fail(503)
    result = command("plan")
    assert (result.returncode, result.stdout) == (1, "")
    assert "503" in result.stderr


@pytest.mark.server
def test_plan_checks_manifests_with_no_cluster_and_no_registry(svcmirror):
    result = svcmirror.run("plan", "-f", "-", "--strict", input=MANIFESTS)
    assert result.returncode == 1
    assert "+ db-10.1.2.3-5432-" in result.stdout
    assert "! Service/default/web:" in result.stdout
    assert "htp" in result.stdout


@pytest.mark.server
def test_plan_warns_of_a_value_that_a_cluster_would_refuse(svcmirror):
    unquoted = MANIFESTS.replace("svcmirror/port: htp", "svcmirror/weight: 3")
    result = svcmirror.run("plan", "-f", "-", "--strict", input=unquoted)
    assert (result.returncode, "svcmirror/weight" in result.stderr) == (1, True)


def test_explain_gives_the_cause_that_the_event_gives(cluster, mirror, command, eureka_fake):
    cluster.service("web", ports={"http": 8080}, annotations={"svcmirror/port": "htp"})
    mirror("--to-eureka", eureka_fake.url)
    event = eventually(lambda: [e for e in cluster.list("Event") if "htp" in e["message"]])[0]
    answer = command("explain", f"{cluster.namespace}/web").stdout
    assert "is not mirrored" in answer
    assert f"({event['reason']})" in answer
    assert "mend: " in answer


def test_explain_shows_where_each_record_stands(cluster, mirrored, command, eureka_fake):
    lost = eureka_fake.instances()[0]["instanceId"]
    eureka_fake.evict("web", lost)
    answer = command("explain", f"{cluster.namespace}/web").stdout
    assert "is mirrored as 3 records" in answer
    assert (answer.count(": registered\n"), f"{lost}: not registered" in answer) == (2, True)
    assert "no such object" in command("explain", f"{cluster.namespace}/absent").stdout


def test_purge_asks_first_and_removes_only_our_records(mirrored, command, eureka_fake):
    eureka_fake.register("web", "by-hand", ip="10.9.9.9")
    assert command("purge", input="n\n").returncode == 1
    assert "0 to remove" in command("purge", "--yes", "--installation", "other").stdout
    assert len(eureka_fake.instances()) == 4
    assert command("purge", input="y\n").returncode == 0
    assert eureka_fake.addresses() == ["10.9.9.9"]


def test_purge_works_after_the_cluster_is_gone(mirrored, svcmirror, owner, eureka_fake):
    result = svcmirror.run("purge", "--yes", "--to-eureka", eureka_fake.url, "--owner", owner)
    assert (result.returncode, eureka_fake.instances()) == (0, [])
