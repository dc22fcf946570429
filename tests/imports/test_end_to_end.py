"""The daemon, between real registries and a real API server."""

import json

from tests.harness.support.waiting import eventually, eventually_equal


def test_every_registrys_instances_come_and_go(imports, either_form, registries, prefix):
    name, other = f"{prefix}-orders", f"{prefix}-other"
    first, second, third = ({f"10.0.{n}.{host}" for n in range(3)} for host in (1, 2, 3))
    for n, registry in enumerate(registries):
        registry.add(other, f"10.1.0.{n + 1}")  # Or a restart would look the same.
        registry.add(name, f"10.0.{n}.1")
        registry.add(name, f"10.0.{n}.2")
    sources = [word for registry in registries for word in registry.option()]
    selection = ["--import-include", f"{prefix}-*", "--import-exclude", "*-other"]
    imports.start(*sources, *selection, "--import-retain", "0s")
    eventually_equal(lambda: imports.calls(name), {(8080, "http", a, 8080) for a in first | second})

    for n, registry in enumerate(registries):
        registry.make_unhealthy(name, f"10.0.{n}.1")
        registry.remove(name, f"10.0.{n}.2")
        registry.add(name, f"10.0.{n}.3")
    eventually_equal(lambda: imports.addresses(name), third)

    for n, registry in enumerate(registries):
        registry.remove(name, f"10.0.{n}.1")
        registry.remove(name, f"10.0.{n}.3")
    # Of the three, only ServiceComb goes on listing a service that has no instance.
    eventually(lambda: imports.main(name) and not imports.addresses(name))
    registries[-1].server.delete_service(name)
    eventually_equal(imports.objects, [])


def test_versions_share_an_entry_while_apps_and_lookalikes_do_not(imports, servicecomb):
    servicecomb.add("order-api", "rest://10.0.0.1:8080", version="1.0.0")
    servicecomb.add("order-api", "rest://10.0.0.2:8080", version="2.0.0", place=("eu", "eu-1"))
    servicecomb.add("order-api", "rest://10.0.0.3:8080", app="shop")
    servicecomb.add("order-api", "rest://10.0.0.4:8080", environment="testing")
    servicecomb.add("Order_API", "rest://vm.example.com:8080", "grpc://vm.example.com:8080")
    imports.start("--from-servicecomb", servicecomb.url)

    def hosts():
        specs = [entry["spec"] for entry in imports.objects()]
        return {spec["hosts"][0]: [e["address"] for e in spec["endpoints"]] for spec in specs}

    expected = {
        "order-api.svcmirror.internal": ["10.0.0.1", "10.0.0.2"],
        "order-api--shop.svcmirror.internal": ["10.0.0.3"],
        "order-api-5f71935156.svcmirror.internal": ["vm.example.com"],
    }
    eventually_equal(hosts, expected)

    servicecomb.delete_service("order-api", version="1.0.0")
    eventually_equal(hosts, expected | {"order-api.svcmirror.internal": ["10.0.0.2"]})
    [endpoint] = imports.main("order-api")["spec"]["endpoints"]
    assert (endpoint["labels"]["version"], endpoint["locality"]) == ("2.0.0", "eu/eu-1")


def test_a_host_is_split_and_joined_again(imports, either_form, servicecomb):
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    odd = [
        servicecomb.add("pay", "rest://[fd00::2]:8081", "grpc://[fd00::2]:9000"),
        servicecomb.add("pay", "highway://10.0.0.3:7070"),
    ]
    imports.start("--from-servicecomb", servicecomb.url)
    eventually_equal(
        lambda: imports.calls("pay"),
        {(port, "http", "10.0.0.1", 8080) for port in (8080, 8081)}
        | {(port, "http", "fd00::2", 8081) for port in (8080, 8081)}
        | {(9000, "grpc", "fd00::2", 9000), (7070, "tcp", "10.0.0.3", 7070)},
    )

    for instance in odd:
        servicecomb.remove(instance)
    remaining = 2 if imports.form == "service" else 1
    eventually_equal(
        lambda: (imports.calls("pay"), len(imports.objects())),
        ({(8080, "http", "10.0.0.1", 8080)}, remaining),
    )


def test_an_edited_or_deleted_object_is_repaired(imports, either_form, servicecomb, cluster):
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    imports.start("--from-servicecomb", servicecomb.url)
    right = {(8080, "http", "10.0.0.1", 8080)}
    eventually_equal(lambda: imports.calls("pay"), right)

    kind, ports = imports.main("pay")["kind"], imports.main("pay")["spec"]["ports"]
    number = {"port": 81} if kind == "Service" else {"number": 81}
    added = {"externalIPs": ["10.9.9.9"]} if kind == "Service" else {"exportTo": ["."]}
    cluster.patch(kind, "pay", {"spec": {"ports": [*ports, {"name": "x", **number}], **added}})

    def is_restored():
        spec = imports.main("pay")["spec"]
        return spec["ports"] == ports and not spec.keys() & added.keys()

    eventually(is_restored)

    for found in imports.objects():
        cluster.delete(found["kind"], found["metadata"]["name"])
        eventually_equal(lambda: imports.calls("pay"), right)


def test_someone_elses_object_is_left_alone_and_reported(
    imports, either_form, servicecomb, cluster
):
    if imports.form == "service":
        theirs = cluster.service("pay", selector=None)
    else:
        entry = {"apiVersion": "networking.istio.io/v1beta1", "kind": "ServiceEntry"}
        theirs = cluster.apply(entry | {"metadata": {"name": "pay"}, "spec": {"hosts": ["pay"]}})
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    servicecomb.add("pay", "grpc://10.0.0.2:9000")
    daemon = imports.start("--from-servicecomb", servicecomb.url)

    problem = daemon.wait_for("object has a problem", reason="ObjectNotOurs")
    assert f"{cluster.namespace}/pay" in problem["cause"]
    eventually(lambda: any(event["reason"] == "ObjectNotOurs" for event in cluster.list("Event")))
    assert (imports.main("pay")["spec"], imports.objects()) == (theirs["spec"], [])

    cluster.delete(theirs["kind"], "pay")
    eventually_equal(lambda: imports.addresses("pay"), {"10.0.0.1", "10.0.0.2"})


def test_two_clusters_that_export_and_import_make_no_loop(cluster, svcmirror, consul, prefix):
    east, west = cluster, cluster.another()
    web, api = f"{prefix}-web", f"{prefix}-api"
    east.service(web)
    west.service(api)
    (first, last), own = east.pods(web, 2), west.pod(app=api)
    commands = [
        [
            *("--kubeconfig", side.kubeconfig, "--owner", side.namespace),
            *("--namespace", side.namespace, "--import-namespace", side.namespace),
            *("--to-consul", consul.url, "--from-consul", consul.url, "--import-as", "service"),
            *("--import-include", f"{prefix}-*", "--import-interval", "100ms"),
        ]
        for side in (east, west)
    ]
    for command in commands:
        svcmirror.start(*command)

    def everywhere(name, importer):
        registered = [entry["Service"]["Address"] for entry in consul.instances(name)]
        return sorted(registered), sorted(importer.ready_addresses(name))

    eventually_equal(lambda: everywhere(api, east), ([own.ip], [own.ip]))
    eventually_equal(lambda: everywhere(web, west), (sorted([first.ip, last.ip]),) * 2)
    east.set_ready(first, False)
    eventually_equal(lambda: everywhere(web, west), ([last.ip], [last.ip]))
    east.remove(last)
    eventually_equal(lambda: everywhere(web, west), ([], []))
    # An import of a cluster's own export would have run into the Service that it came from.
    assert not any(daemon.events(reason="ObjectNotOurs") for daemon in svcmirror.daemons)

    svcmirror.close()
    assert svcmirror.run("purge", "--yes", *commands[1]).returncode == 0


def test_shards_split_the_services_and_leave_each_others_alone(imports, servicecomb):
    names = {f"app-{n}" for n in range(30)}
    for name in names:
        servicecomb.add(name, "rest://10.0.0.1:8080")
    shards = [
        imports.start("--from-servicecomb", servicecomb.url, "--shards", 2, "--shard", number)
        for number in range(2)
    ]
    eventually_equal(lambda: imports.versions().keys(), names)

    def shares():
        return [shard.metric("svcmirror_records_registered") for shard in shards]

    eventually(lambda: sum(shares()) == len(names) and all(shares()))


def test_a_service_keeps_its_cluster_ip_while_its_only_vm_restarts(imports, in_consul, prefix):
    imports.form, source = "service", [*in_consul.option(), "--import-include", prefix]
    in_consul.add(prefix, "10.0.0.1")
    daemon = imports.start(*source)
    eventually_equal(lambda: imports.addresses(prefix), {"10.0.0.1"})
    spec = imports.main(prefix)["spec"]

    def is_retained():
        annotations = imports.main(prefix)["metadata"]["annotations"]
        return "svcmirror/retained-since" in annotations and len(imports.objects()) == 1

    def plan(*options):
        [flow] = json.loads(imports.run("plan", *source, *options, "-o", "json").stdout)["flows"]
        return flow["unchanged"], [each["id"] for each in flow["remove"]]

    in_consul.remove(prefix, "10.0.0.1")
    eventually(is_retained)
    daemon.kill()
    assert (plan(), plan("--import-retain", "0s")) == ((1, []), (0, [prefix]))
    answer = imports.run("explain", *source, f"{imports.cluster.namespace}/{prefix}").stdout
    assert "(Retained)" in answer and "--import-retain" in answer

    daemon = imports.start(*source)
    daemon.wait_ready()
    in_consul.add(prefix, "10.0.0.2")
    eventually_equal(lambda: imports.addresses(prefix), {"10.0.0.2"})
    eventually(lambda: "svcmirror/retained-since" not in str(imports.main(prefix)))
    assert imports.main(prefix)["spec"] == spec

    in_consul.remove(prefix, "10.0.0.2")
    eventually(is_retained)
    daemon.stop()
    assert imports.run("purge", *source, "--yes").returncode == 0
    assert imports.objects() == []


def test_plan_explain_and_purge(imports, servicecomb):
    imports.form = "service"
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    servicecomb.add("secret", "rest://10.0.0.2:8080")
    source = ["--from-servicecomb", servicecomb.url, "--import-exclude", "secret"]
    daemon = imports.start(*source)
    eventually_equal(lambda: imports.addresses("pay"), {"10.0.0.1"})
    daemon.stop()
    before = imports.versions()

    servicecomb.add("cart", "rest://10.0.0.3:8080")
    [plan] = json.loads(imports.run("plan", *source, "-o", "json").stdout)["flows"]
    assert ([each["id"] for each in plan["add"]], plan["unchanged"]) == (["cart"], 1)
    answer = imports.run("explain", *source, f"{imports.cluster.namespace}/secret").stdout
    assert "is not mirrored" in answer and "--import-exclude secret" in answer
    assert imports.versions() == before

    servicecomb.fail()
    assert imports.run("purge", *source, "--yes").returncode == 0
    assert imports.objects() == []
