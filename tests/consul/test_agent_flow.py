"""`--consul-agent`, as a process between a real API server and a real Consul.

The agent dials whatever a check names, so each of those is a listener of the test's own.
"""

import socket

import pytest

from tests.consul.support import tidied, token_environment
from tests.harness.fakes.pdm import Pdm
from tests.harness.servers.consul import Consul
from tests.harness.support.accounts import rule
from tests.harness.support.ports import NODE_PORTS, free_port
from tests.harness.support.waiting import eventually, eventually_equal
from tests.http.scripted import ScriptedServer, answer
from tests.kube2consul.objects import annotations, container

REST = "protocol:REST"


@pytest.fixture
def agent(consul, svcmirror):
    with tidied(consul):
        yield consul
        svcmirror.close()


@pytest.fixture
def any_agent(any_consul, svcmirror):
    with tidied(any_consul):
        yield any_consul
        svcmirror.close()


def ours(consul, owner):
    return {
        service_id: (service["Service"], service["Address"], service["Port"], service["Tags"])
        for service_id, service in consul.get("agent/services").items()
        if (service.get("Meta") or {}).get("svcmirror-owner") == owner
    }


def check(consul, service_id):
    return consul.get("agent/checks")[f"service:{service_id}"]


def test_kube2consuls_command_line_gives_its_records(own_cluster, any_agent, svcmirror, owner):
    cluster, consul = own_cluster, any_agent  # Its own, so that every Node in it is this test's.
    node_port = free_port(NODE_PORTS)
    with socket.create_server(("127.0.0.1", node_port)), ScriptedServer(answer()) as application:
        port = application.server_address[1]
        portal = annotations(80, NAME="my.portal", TAGS="protocol:UI,url:/ui")
        web = cluster.service("web", {"http": 80}, annotations=portal)
        cluster.node("n1", address="127.0.0.1")
        cluster.node("n2", address="127.0.0.1", ready=False)
        ports = {"sql": {"port": 5432, "nodePort": node_port}}
        cluster.service("db", ports, type="NodePort", annotations=annotations(5432, NAME_ro="pg"))
        cat = container(
            port,
            NAME="cat.api",
            NAMESPACE="prod",
            TAGS="protocol:REST,url:/v1,lb_policy:ip_hash",
            META_DATA="team:a",
            CHECK_HTTP="/health",
            CHECK_INTERVAL="1s",
            CHECK_TIMEOUT="20s",
        )
        cluster.pod("cat-0", ip="127.0.0.1", node="n1", containers=[cat])
        env = {"MASTER": cluster.control_plane.url, "KUBECONFIG": str(cluster.kubeconfig)}
        svcmirror.start(
            f"-consul-agent={consul.url}",
            "-kube_master_url=${MASTER}",
            "-checks",
            env=env | {"SVCMIRROR_OWNER": owner} | token_environment(consul, "--consul-agent"),
        )
        cat_id = f"cat-0-{port}-cat-api-prod"
        cat_tags = [
            '"base":{"protocol":"REST","url":"/v1"}',
            '"lb":{"lb_policy":"ip_hash"}',
            '"labels":{"visualRange":"1"}',
            '"metadata":{"team":"a"}',
            '"ns":{"namespace":"prod"}',
            '"checks":{"http":"/health","interval":"1s","timeout":"20s"}',
        ]
        portal_tags = ["protocol:UI", "url:/ui"]
        expected = {
            "web-80-IUI_my-portal": ("IUI_my-portal", web["spec"]["clusterIP"], 80, portal_tags),
            "n1-db-5432-pg": ("pg", "127.0.0.1", node_port, [""]),
            cat_id: ("cat-api-prod", "127.0.0.1", port, cat_tags),
        }
        eventually_equal(lambda: ours(consul, owner), expected)
        eventually(lambda: check(consul, "n1-db-5432-pg")["Type"] == "tcp")
        eventually_equal(lambda: consul.addresses("cat-api-prod"), {("127.0.0.1", port)})
        assert eventually(lambda: application.requests)[0].target == "/health"

        cluster.node("n2", address="127.0.0.1")
        cluster.node("n1", address="127.0.0.1", ready=False)
        expected["n2-db-5432-pg"] = expected.pop("n1-db-5432-pg")
        eventually_equal(lambda: ours(consul, owner), expected)
        cluster.delete("Node", "n2")
        cluster.delete("Pod", "cat-0")
        cluster.annotate("Service", "web", dict.fromkeys(portal))
        eventually_equal(lambda: ours(consul, owner), {})


def test_a_pod_on_a_network_plane_has_its_ttl_renewed_while_it_is_ready(
    cluster, any_agent, mirror, owner
):
    consul, service_id = any_agent, "gw-0-9000-gw-net_api"
    tags = "protocol:TCP,network_plane_type:net_api|net_mgt"
    gateway = container(9000, NAME="gw", TAGS=tags, CHECK_TTL="30s")
    pod = cluster.pod("gw-0", containers=[gateway])
    cluster.pod("slow", containers=[gateway])
    with Pdm() as pdm:
        pdm.stalled.add("slow")
        pdm.attach(cluster.namespace, "gw-0", net_api="192.0.2.5")
        env = token_environment(consul, "--consul-agent")
        mirror("--consul-agent", consul.url, "--pdm-url", pdm.url, env=env)
        tables = [
            '"base":{"protocol":"TCP"}',
            '"checks":{"ttl":"30s"}',
            '"labels":{"network_plane_type":"net_api","visualRange":"1"}',
        ]
        expected = {service_id: ("gw", "192.0.2.5", 9000, tables)}
        eventually_equal(lambda: ours(consul, owner), expected)
        eventually(lambda: check(consul, service_id))
        consul.put(f"agent/check/fail/service:{service_id}")
        eventually(lambda: check(consul, service_id)["Status"] == "passing")
        cluster.set_ready(pod, False)
        eventually_equal(lambda: ours(consul, owner), {})


def test_take_over_crash_and_restart_leave_no_gap_and_harm_no_stranger(
    cluster, agent, mirror, owner, name
):
    other = cluster.another()
    web = cluster.service("web", {"http": 80}, annotations=annotations(80, NAME=name))
    left = {"ID": f"web-80-{name}", "Name": name, "Address": web["spec"]["clusterIP"], "Port": 80}
    agent.put("agent/service/register", left | {"Tags": [""]})
    agent.put("agent/service/register", {"ID": f"by-hand-{name}", "Name": name, "Port": 1})

    def created():
        return {
            entry["Service"]["ID"]: entry["Service"]["CreateIndex"]
            for entry in agent.instances(name)
        }

    eventually(lambda: len(created()) == 2)
    before = created()
    other.service("web", {"http": 80}, annotations=annotations(80, NAME=name))
    args = ("--consul-agent", agent.url, "--namespace", other.namespace)
    args += ("--name-owner", f"{name}={cluster.namespace},{other.namespace}")
    daemon = mirror(*args)
    eventually(lambda: len(ours(agent, owner)) == 2)
    assert ours(agent, owner)[left["ID"]][1] == left["Address"]

    daemon.kill()
    other.delete("Service", "web")
    # It is faulty now, so only the stored record tells what it had declared.
    cluster.annotate("Service", "web", annotations(80, TAGS="protocol"))
    cluster.service("new", {"http": 80}, annotations=annotations(80, NAME=f"new-{name}"))
    mirror(*args).wait_for("object has a problem", reason="InvalidDeclaration")
    eventually_equal(lambda: set(ours(agent, owner)), {left["ID"], f"new-80-new-{name}"})
    eventually_equal(created, before)


def test_a_wiped_agent_is_refilled_and_runs_an_allowed_script(real_server, cluster, mirror, owner):
    cluster.service("web", {"http": 80}, annotations=annotations(80, NAME="web"))
    script = "echo on $SERVICE_PORT"
    leased = container(80, NAME="api", TAGS=REST, CHECK_TTL="30s")
    scripted = container(81, NAME="job", TAGS=REST, CHECK_SCRIPT=script, CHECK_INTERVAL="1s")
    cluster.pod("api-0", containers=[leased, scripted | {"name": "job"}])
    with Consul(config={"enable_script_checks": True}) as consul:
        mirror("--consul-agent", consul.url, "--allow-script-checks")
        ids = {"web-80-web", "api-0-80-api", "api-0-81-job"}
        eventually_equal(lambda: set(ours(consul, owner)), ids)
        consul.restart_empty()
        eventually_equal(lambda: set(ours(consul, owner)), ids)
        eventually(lambda: check(consul, "api-0-80-api")["Status"] == "passing")
        eventually(lambda: check(consul, "api-0-81-job")["Output"] == "on 81\n")


def test_each_dropped_entry_gets_an_event_and_the_rest_are_served_with_only_a_role(
    cluster, agent, mirror, owner, name
):
    rules = [rule("list watch", "services pods"), rule("create patch", "events")]
    account = cluster.account(rules=rules)
    cluster.service("bare", {"http": 80}, annotations=annotations(80, NAME="x", TAGS="protocol"))
    cluster.service("nodes", {"http": 80}, type="NodePort", annotations=annotations(80, NAME="x"))
    cluster.pod("first", containers=[container(80, NAME=name, TAGS=REST, CHECK_SCRIPT="true")])
    mirror("--consul-agent", agent.url, kubeconfig=account.kubeconfig)
    eventually(lambda: agent.instances(name))
    cluster.pod("second", containers=[container(80, NAME=name, TAGS="protocol:TCP")])
    reasons = {
        ("bare", "InvalidDeclaration"),
        ("nodes", "NodesUnreadable"),
        ("first", "ScriptCheckSkipped"),
        ("second", "ProtocolConflict"),
    }
    eventually(
        lambda: (
            reasons <= {(e["involvedObject"]["name"], e["reason"]) for e in cluster.list("Event")}
        )
    )
    cluster.delete("Pod", "first")
    eventually_equal(lambda: set(ours(agent, owner)), {f"second-80-{name}"})


def test_plan_explain_purge_and_the_count_of_stranded_records(
    cluster, agent, mirror, svcmirror, owner, name
):
    declared = container(80, NAME=name, TAGS=REST, NAME_2="x", TAGS_2="url:/")
    cluster.pod("api-0", containers=[declared])

    def command(*words):
        scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
        return svcmirror.run(*words, *scope, "--owner", owner, "--consul-agent", agent.url).stdout

    assert f"api-0-80-{name}" in command("plan")
    assert not ours(agent, owner)
    explanation = command("explain", f"{cluster.namespace}/api-0")
    assert "SERVICE_80_TAGS_2 names no protocol" in explanation

    daemon = mirror("--consul-agent", agent.url, "--resync-interval", "200ms")
    stored = eventually(lambda: agent.get("agent/services")[f"api-0-80-{name}"])
    elsewhere = {"ID": "old", "Service": f"old-{name}", "Meta": stored["Meta"]}
    agent.put("catalog/register", {"Node": owner, "Address": "127.0.0.1", "Service": elsewhere})
    eventually(lambda: daemon.metric("svcmirror_consul_stranded_records") == 1)
    agent.put("catalog/deregister", {"Node": owner})

    assert daemon.stop() == 0
    assert ours(agent, owner)
    command("purge", "--yes")
    assert not ours(agent, owner)


def test_a_service_with_a_route_for_fabio_has_a_passing_check(cluster, agent, mirror, name):
    cluster.service("web", annotations=annotations(8080, NAME=name, TAGS="urlprefix-/shop"))
    mirror("--consul-agent", agent.url)
    [found] = eventually(lambda: agent.get(f"health/checks/{name}"))
    assert (found["Type"], found["Status"]) == ("ttl", "passing")
    assert found["ServiceTags"] == ["urlprefix-/shop"]
