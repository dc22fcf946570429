"""Rule 8 with the daemon as a process, between a real API server and each registry."""

from urllib.parse import urlsplit

import pytest

from tests.harness.support.waiting import eventually, eventually_equal


def in_eureka(request, name):
    eureka = request.getfixturevalue("eureka")

    def stored():
        return {
            each["ipAddr"]: (each["instanceId"], each["port"]["$"], each["metadata"])
            for each in eureka.instances(name)
        }

    return ["--to-eureka", eureka.url], stored


def in_consul(request, name):
    consul = request.getfixturevalue("consul")

    def stored():
        services = (entry["Service"] for entry in consul.instances(name))
        return {each["Address"]: (each["ID"], each["Port"], each["Meta"]) for each in services}

    return ["--to-consul", consul.url], stored


def in_servicecomb(request, name):
    server = request.getfixturevalue("servicecomb")

    def stored():
        return {
            each["hostName"]: (
                each["instanceId"],
                urlsplit(each["endpoints"][0]).port,
                each.get("properties", {}),
            )
            for each in server.instances(name)
        }

    return ["--to-servicecomb", server.url, "--servicecomb-project", server.project], stored


@pytest.mark.parametrize("registry", [in_eureka, in_consul, in_servicecomb])
def test_a_rollout_is_followed_in_the_stored_shape(request, registry, cluster, mirror, owner):
    name = owner.replace("owner", "front")
    towards, stored = registry(request, name)
    say = {"svcmirror/name": name, "svcmirror/port": "api", "svcmirror/meta.team": "shop"}
    cluster.service("web", {"http": 8080, "api": 9000}, annotations=say)
    old = cluster.pods("web", 3, labels={"version": "1"})
    daemon = mirror(*towards)

    def at_version(version):
        return {ip for ip, (_, _, meta) in stored().items() if meta.get("version") == version}

    def reported(effect):
        return eventually(lambda: [e for e in cluster.events("web") if effect in e["message"]])

    eventually_equal(lambda: at_version("1"), {pod.ip for pod in old})
    before = stored()
    cluster.annotate("Service", "web", {"svcmirror/tag": "v1", "svcmirror/port": "apo"})
    reported("keeps its last good settings")
    daemon.kill()
    mirror(*towards)
    reported("follows its stored records")
    assert stored() == before

    new = {pod.ip for pod in cluster.roll("web", labels={"version": "2"})}
    eventually_equal(lambda: (set(stored()), at_version("2")), (new, new))
    assert {(port, meta["team"]) for _, port, meta in stored().values()} == {(9000, "shop")}


def test_a_name_that_the_registry_refuses_leaves_the_service_under_its_former_one(
    cluster, consul_acl, mirror, owner, tmp_path
):
    former, refused = owner.replace("owner", "web"), owner.replace("owner", "pay")
    rules = 'node_prefix "" { policy = "write" } service_prefix "%s" { policy = "write" }'
    token = tmp_path / "token"
    token.write_text(consul_acl.token(rules % former))
    towards = "--to-consul", consul_acl.url, "--consul-token-file", token

    def follows(name, pods):
        eventually_equal(lambda: consul_acl.addresses(name), {(pod.ip, 8080) for pod in pods})

    cluster.service(former)
    daemon = mirror(*towards)
    follows(former, cluster.pods(former, 2))
    cluster.annotate("Service", former, {"svcmirror/name": refused})
    eventually(lambda: [e for e in cluster.events(former) if e["reason"] == "RenameRefused"])
    follows(former, cluster.roll(former))

    daemon.kill()
    pods = cluster.roll(former)
    mirror(*towards)
    follows(former, pods)

    token.write_text(consul_acl.token(rules % ""))
    follows(refused, pods)
    follows(former, [])
