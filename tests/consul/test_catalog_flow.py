"""`--to-consul`, as a process between a real API server and a real Consul."""

import pytest

from tests.consul.support import smallest_token, token_environment
from tests.harness.support.waiting import eventually, eventually_equal


def at(*pods):
    return {(pod.ip, 8080) for pod in pods}


def stored(consul, name):
    return {entry["Service"]["Address"]: entry["Service"] for entry in consul.instances(name)}


def test_dns_follows_the_ready_endpoints(cluster, consul, mirror, name):
    cluster.service(name)
    first, second = cluster.pods(name, 2)
    late = cluster.pod(app=name, ready=False)
    mirror("--to-consul", consul.url)
    eventually_equal(lambda: consul.srv(name), at(first, second))
    cluster.set_ready(late)
    cluster.set_ready(first, False)
    cluster.terminate(second)
    eventually_equal(lambda: consul.srv(name), at(late))


def test_labels_and_annotations_are_written_in_place_and_drift_is_repaired(
    cluster, any_consul, mirror, name, owner
):
    consul = any_consul
    prefix = "consul.hashicorp.com/service-"
    notes = {"name": name, "tags": r"blue, a\,b", "weight": "5", "meta-team": "shop"}
    cluster.service("web", annotations={prefix + key: value for key, value in notes.items()})
    pod = cluster.pod(app="web", labels={"app.kubernetes.io/name": "one"})
    mirror("--to-consul", consul.url, env=token_environment(consul, "--to-consul"))

    def labelled(value):
        service = stored(consul, name)[pod.ip]
        return service["Meta"]["app_kubernetes_io_name"] == value and service

    before = eventually(lambda: labelled("one"))
    assert (before["Tags"], before["Weights"]["Passing"]) == (["blue", "a,b"], 5)
    assert before["Meta"]["team"] == "shop"
    cluster.label("Pod", pod.name, {"app.kubernetes.io/name": "two"})
    assert eventually(lambda: labelled("two"))["CreateIndex"] == before["CreateIndex"]
    consul.put("catalog/deregister", {"Node": f"svcmirror-{owner}"})
    eventually(lambda: labelled("two"))


def test_two_clusters_and_a_hand_registered_service_share_a_name(
    cluster, consul, mirror, svcmirror, name, owner
):
    service = {"ID": name, "Service": name, "Address": "10.9.9.9", "Port": 8080}
    # On our very node, so that only the mark protects it.
    by_hand = {"Node": f"svcmirror-{owner}", "Address": "127.0.0.1", "Service": service}
    consul.put("catalog/register", by_hand)
    west = cluster.another()
    for side in (cluster, west):
        side.service(name)
    ours, theirs = cluster.pod(app=name), west.pod(app=name)
    mirror("--to-consul", consul.url)
    scope = ["--kubeconfig", west.kubeconfig, "--namespace", west.namespace]
    svcmirror.start(*scope, "--to-consul", consul.url, "--owner", f"{owner}-west")
    eventually_equal(lambda: consul.addresses(name), {("10.9.9.9", 8080), *at(ours, theirs)})
    cluster.delete("Service", name)
    eventually_equal(lambda: consul.addresses(name), {("10.9.9.9", 8080), *at(theirs)})


def test_after_a_crash_live_records_are_adopted_and_dead_ones_removed(
    cluster, consul, mirror, name
):
    cluster.service(name)
    staying, going = cluster.pods(name, 2)
    daemon = mirror("--to-consul", consul.url)
    eventually_equal(lambda: consul.addresses(name), at(staying, going))
    created = stored(consul, name)[staying.ip]["CreateIndex"]
    daemon.kill()
    cluster.remove(going)
    new = cluster.pod(app=name)
    mirror("--to-consul", consul.url)
    eventually_equal(lambda: consul.addresses(name), at(staying, new))
    assert stored(consul, name)[staying.ip]["CreateIndex"] == created


def test_a_refused_record_is_reported_on_its_service_and_the_others_are_served(
    cluster, consul, mirror, name
):
    cluster.service("wordy", annotations={"svcmirror/meta.note": "x" * 513})
    cluster.service(name)
    cluster.pod(app="wordy")
    pod = cluster.pod(app=name)
    mirror("--to-consul", consul.url)
    eventually_equal(lambda: consul.addresses(name), at(pod))
    eventually(
        lambda: any(
            event["involvedObject"]["name"] == "wordy" and "'note'" in event["message"]
            for event in cluster.list("Event")
        )
    )


def test_a_token_without_rights_is_reported_and_its_successor_is_picked_up(
    cluster, consul_acl, mirror, name, tmp_path
):
    weak, file = consul_acl.token('key "other" { policy = "read" }'), tmp_path / "token"
    file.write_text(weak)
    cluster.service(name)
    pod = cluster.pod(app=name)
    daemon = mirror("--to-consul", consul_acl.url, "--consul-token-file", file)
    eventually(lambda: "the token" in daemon.output)
    strong = smallest_token(consul_acl, "--to-consul")
    (tmp_path / "next").write_text(strong)
    (tmp_path / "next").replace(file)
    eventually_equal(lambda: consul_acl.addresses(name), at(pod))
    assert weak not in daemon.output
    assert strong not in daemon.output


def test_plan_explain_and_purge(cluster, consul_acl, mirror, svcmirror, name, owner):
    consul, env = consul_acl, token_environment(consul_acl, "--to-consul")
    cluster.service(name)
    pod = cluster.pod(app=name)
    eventually(lambda: cluster.ready_addresses(name))

    def command(*words):
        scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
        done = svcmirror.run(*words, *scope, "--owner", owner, "--to-consul", consul.url, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert f"{name}-{pod.ip}-8080-" in command("plan")
    assert not consul.instances(name)
    daemon = mirror("--to-consul", consul.url, env=env)
    eventually_equal(lambda: consul.addresses(name), at(pod))
    assert pod.ip in command("explain", f"{cluster.namespace}/{name}")
    assert daemon.stop() == 0
    assert consul.addresses(name) == at(pod)
    command("purge", "--yes")
    assert not consul.instances(name)


def test_a_frozen_registry_does_not_hold_up_the_other(
    cluster, own_consul, eureka_fake, mirror, name
):
    consul, eureka = own_consul, eureka_fake
    cluster.service(name)
    pods = [cluster.pod(app=name)]
    mirror("--to-consul", consul.url, "--to-eureka", eureka.url)

    def consul_follows():
        eventually_equal(lambda: consul.addresses(name), at(*pods))

    def eureka_follows():
        eventually_equal(eureka.addresses, sorted(pod.ip for pod in pods))

    for frozen, other_follows in ((consul, eureka_follows), (eureka, consul_follows)):
        consul_follows()
        eureka_follows()
        frozen.freeze()
        cluster.remove(pods.pop())
        pods.append(cluster.pod(app=name))
        other_follows()
        frozen.thaw()
    eureka_follows()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["--consul-agent", "ftp://127.0.0.1"], "--consul-agent"),
        (["--consul-token-file", "missing"], "--consul-token-file"),
        (["--allow-script-checks"], "needs --consul-agent"),
    ],
)
def test_a_bad_option_is_named_in_one_line(cluster, consul, svcmirror, args, named):
    done = svcmirror.run("--kubeconfig", cluster.kubeconfig, "--to-consul", consul.url, *args)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert named in line
