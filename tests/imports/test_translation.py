"""What a registry's services become."""

import pytest

from adapters.controllers.imports.discovery.model import ProtocolPort
from adapters.controllers.imports.naming.names import check_host_template
from adapters.controllers.imports.rendering.service_entries import BridgeRenderer
from adapters.core.model import OWNER_KEY
from tests.imports.bench import Bench, instance, service
from tests.imports.istio_rules import calls, check_entry

both_forms = pytest.mark.parametrize("shape", ["entries", "services"])


def many(count, **fields):
    return [instance(f"10.1.{n // 250}.{n % 250 + 1}", **fields) for n in range(count)]


def test_a_service_becomes_an_entry_with_labels_and_locality():
    one = instance("10.0.0.1", version="1.2", metadata={"tier": "gold"}, region="eu", zone="eu-1")
    assert Bench().lists("eureka", service("orders", one)).spec("orders") == {
        "hosts": ["orders.internal"],
        "addresses": ["244.85.28.110"],
        "location": "MESH_EXTERNAL",
        "resolution": "STATIC",
        "ports": [{"name": "http-8080", "number": 8080, "protocol": "HTTP"}],
        "endpoints": [
            {
                "address": "10.0.0.1",
                "ports": {"http-8080": 8080},
                "labels": {"tier": "gold", "version": "1.2", "svcmirror/registry": "eureka"},
                "locality": "eu/eu-1",
            }
        ],
    }


def test_metadata_is_made_valid_and_cannot_give_istio_orders_or_forge_the_registry():
    metadata = {
        "build info": "1.0+rc1 (x)",
        "team-a": "real",
        "team:a": "lookalike",
        "app.kubernetes.io/name": "orders",
        "security.istio.io/tlsMode": "istio",
        "svcmirror/registry": "consul",
        "名前": "x",
    }
    bench = Bench().lists("eureka", service("orders", instance("10.0.0.1", metadata=metadata)))
    assert bench.spec("orders")["endpoints"][0]["labels"] == {
        "build-info": "1.0-rc1-x",
        "team-a": "real",
        "app.kubernetes.io/name": "orders",
        "svcmirror/registry": "eureka",
    }


def test_credentials_in_metadata_do_not_become_labels():
    keys = ("user.password", "DB_PASSWD", "clientSecret", "auth-token", "apiKey", "access_key")
    metadata = dict.fromkeys(keys, "hunter2") | {"health": "http://ann:hunter2@vm/", "tier": "gold"}
    bench = Bench().lists("eureka", service("orders", instance("10.0.0.1", metadata=metadata)))
    assert bench.spec("orders")["endpoints"][0]["labels"].keys() == {"tier", "svcmirror/registry"}


def test_registries_that_share_a_name_share_an_entry():
    bench = Bench().lists("eureka", service("orders", "10.0.0.1"))
    bench.lists("consul", service("orders", instance("10.0.0.2", (8080, ""))))
    bench.lists("servicecomb", service("Orders", "10.0.0.3", app="default"))
    endpoints = bench.spec("orders")["endpoints"]
    assert [e["labels"]["svcmirror/registry"] for e in endpoints] == list(bench.informers)


def test_a_template_with_the_registry_keeps_them_apart():
    bench = Bench(host="{name}.{registry}.{namespace}")
    bench.lists("eureka", service("orders", "10.0.0.1"))
    bench.lists("consul", service("orders", "10.0.0.2"))
    assert bench.spec("orders.eureka")["hosts"] == ["orders.eureka.mesh"]
    assert bench.addresses("orders.consul") == {"10.0.0.2"}


@pytest.mark.parametrize("template", ["vm", "{name}.{app}", "{name}_x", "x-{name}", "{name}.1"])
def test_a_template_that_can_make_a_bad_host_is_refused(template):
    with pytest.raises(ValueError, match="name"):
        check_host_template(template)


def test_names_never_change_between_releases():
    bench = Bench().lists(
        "servicecomb",
        service("Order_API", "10.0.0.1"),
        service("order-api", "10.0.0.2"),
        service("order-api", "10.0.0.3", app="shop"),
    )
    assert {name: bench.addresses(name) for name in bench.names()} == {
        "order-api-5f71935156": {"10.0.0.1"},
        "order-api": {"10.0.0.2"},
        "order-api--shop": {"10.0.0.3"},
    }


@pytest.mark.parametrize(
    ("shape", "rival"),
    [("entries", service("pay", "10.0.0.2")), ("bridge", service("Pay", "10.0.0.2", app="a"))],
)
def test_a_name_stays_with_the_service_that_had_it_first(shape, rival):
    first = service("Pay", "10.0.0.1", app="default")
    bench = Bench(shape).lists("servicecomb", first).lists("servicecomb", first, rival)
    [spare] = bench.names() - {"pay"}
    assert "NameTaken" in bench.problems(spare)

    bench.restart()
    bench.lists("servicecomb", rival, first)
    assert (bench.addresses("pay"), bench.addresses(spare)) == ({"10.0.0.1"}, {"10.0.0.2"})

    bench.lists("servicecomb", rival)
    assert bench.names() == {spare}


def test_an_excluded_service_does_not_take_the_name_of_an_included_one():
    bench = Bench("bridge", exclude=("old/*",))
    old, new = service("pay", "10.0.0.1", app="old"), service("pay", "10.0.0.2", app="shop")
    bench.lists("servicecomb", old).lists("servicecomb", old, new)
    assert bench.addresses("pay") == bench.addresses() == {"10.0.0.2"}


def test_patterns_choose_what_is_imported_and_explain_the_rest():
    bench = Bench(include=("PAY-*",), exclude=("*-test",))
    bench.lists("eureka", *(service(name, "10.0.0.1") for name in ("pay-a", "pay-test", "cart")))
    assert bench.names() == {"pay-a"}
    assert "--import-exclude *-test" in bench.problems("pay-test")["NotImported"].cause
    assert "--import-include" in bench.problems("cart")["NotImported"].cause


def test_this_clusters_exports_are_not_imported_but_another_clusters_are():
    ours = instance("10.0.0.1", metadata={OWNER_KEY: "east"})
    theirs = instance("10.0.0.2", metadata={OWNER_KEY: "west"})
    bench = Bench().lists("eureka", service("web", ours, theirs), service("local", ours))
    assert (bench.names(), bench.addresses()) == ({"web"}, {"10.0.0.2"})


@both_forms
def test_each_port_leads_to_the_instances_own_port_of_that_protocol(shape):
    both = instance("10.0.0.1", (8080, "http"), (9000, "grpc"))
    bench = Bench(shape).lists("eureka", service("pay", both, instance("10.0.0.2", (81, "http"))))
    assert calls(bench.objects()) == {
        (81, "http", "10.0.0.1", 8080),
        (81, "http", "10.0.0.2", 81),
        (8080, "http", "10.0.0.1", 8080),
        (8080, "http", "10.0.0.2", 81),
        (9000, "grpc", "10.0.0.1", 9000),
    }


@both_forms
def test_two_protocols_on_one_port_are_reported_and_a_fixed_port_mends_it(shape):
    mixed = service("pay", "10.0.0.1", "10.0.0.2", instance("10.0.0.3", (8080, "grpc")))
    bench = Bench(shape).lists("eureka", mixed)
    assert bench.addresses() == {"10.0.0.1", "10.0.0.2"}
    assert "--import-port grpc=" in bench.problems("pay")["ProtocolClash"].mend

    mended = Bench(shape, ports=[ProtocolPort(9000, "grpc")]).lists("eureka", mixed)
    assert (9000, "grpc", "10.0.0.3", 8080) in calls(mended.objects())
    assert list(mended.problems("pay")) == (["HostSplit"] if shape == "entries" else [])


def test_instances_on_random_ports_are_all_reached_on_a_fixed_one():
    scattered = [instance("10.0.0.1", (20000 + n, "http")) for n in range(40)]
    bench = Bench(ports=[ProtocolPort(80, "http"), ProtocolPort(90, "grpc")])
    found = calls(bench.lists("consul", service("jobs", *scattered)).objects())
    assert {own for port, _, _, own in found if port == 80} == set(range(20000, 20040))
    assert {protocol for _, protocol, _, _ in found} == {"http"}
    assert len(bench.spec("jobs")["ports"]) == 32


@both_forms
def test_an_unhealthy_instance_is_no_endpoint_but_its_port_stays_callable(shape):
    down = instance("10.0.0.2", (8081, "http"), healthy=False)
    bench = Bench(shape).lists("eureka", service("pay", "10.0.0.1", down))
    assert calls(bench.objects()) == {(n, "http", "10.0.0.1", 8080) for n in (8080, 8081)}


@both_forms
def test_the_last_instance_leaves_the_ports_without_endpoints(shape):
    bench = Bench(shape).lists("servicecomb", service("pay", "10.0.0.1"), service("new"))
    ports = bench.spec("pay")["ports"]
    bench.lists("servicecomb", service("pay"), service("new"))
    assert (bench.spec("pay")["ports"], bench.addresses(), bench.names()) == (ports, set(), {"pay"})


def test_a_host_name_makes_istio_resolve_and_a_slice_take_the_ip():
    named = service("pay", "10.0.0.1", instance("VM2.example.com.", ip="10.0.0.2"))
    entries = Bench().lists("eureka", named)
    assert entries.spec("pay")["resolution"] == "DNS"
    assert entries.addresses() == {"10.0.0.1", "vm2.example.com"}
    assert Bench("services").lists("eureka", named).addresses() == {"10.0.0.1", "10.0.0.2"}


@pytest.mark.parametrize(
    ("shape", "bad"),
    [
        *(
            ("entries", instance(text))
            for text in ("", "0.0.0.0", "10.0.0.256", "a_b", "fe80::1%0")
        ),
        *(("entries", instance("10.0.0.2", (number, "http"))) for number in (0, 70000)),
        *(("services", instance(text)) for text in ("127.0.0.1", "fe80::1", "vm.example.com")),
    ],
)
def test_an_instance_that_cannot_be_dialled_harms_only_itself(shape, bad):
    bench = Bench(shape).lists("consul", service("pay", "10.0.0.1", bad))
    assert bench.addresses() == {"10.0.0.1"}
    assert "InstanceSkipped" in bench.problems("pay")


def test_each_address_family_has_slices_of_its_own():
    bench = Bench("services").lists("consul", service("pay", "10.0.0.1", "FD00:0::1"))
    slices = bench.objects(kind="EndpointSlice")
    found = {part["addressType"]: part["endpoints"][0]["addresses"] for part in slices}
    assert found == {"IPv4": ["10.0.0.1"], "IPv6": ["fd00::1"]}
    assert bench.spec("pay")["ipFamilyPolicy"] == "PreferDualStack"


@pytest.mark.parametrize(
    ("shape", "count", "most"), [("entries", 1200, 1000), ("services", 300, 100)]
)
def test_a_large_service_is_split_and_one_change_rewrites_one_part(shape, count, most):
    instances = many(count)
    bench = Bench(shape).lists("consul", service("big", *instances))
    assert len(bench.addresses()) == count
    assert all(len(o.get("spec", o).get("endpoints", ())) <= most for o in bench.objects())

    bench.writes.clear()
    bench.lists("consul", service("big", *instances[1:]))
    assert (len(bench.writes), len(bench.addresses())) == (1, count - 1)


def test_bulky_metadata_splits_an_entry_before_it_is_too_large_to_store():
    metadata = {f"{n:063}": "v" * 63 for n in range(64)}
    bench = Bench().lists("consul", service("big", *many(130, metadata=metadata)))
    assert len(bench.objects()) > 1 and len(bench.addresses()) == 130


def test_the_bridges_shape_has_its_names_port_names_and_labels():
    one = instance("10.0.0.1", id="i1", machine="vm1", metadata={"tier": "gold"})
    bench = Bench("bridge").lists("servicecomb", service("Shop.Orders", one, app="shop"))
    assert bench.spec("shop.orders") == {
        "hosts": ["shop.orders"],
        "addresses": ["244.85.113.202"],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
        "ports": [{"name": "HTTP-8080", "number": 8080, "protocol": "HTTP", "targetPort": 8080}],
        "endpoints": [
            {
                "address": "10.0.0.1",
                "ports": {"HTTP-8080": 8080},
                "labels": {"name": "vm1", "instanceId": "i1", "svcmirror/registry": "servicecomb"},
            }
        ],
    }


def test_the_bridges_shape_dials_no_instance_on_anothers_port():
    secure, highway = instance("10.0.0.2", (8443, "https"), (9000, "grpc")), (7070, "")
    pay = service("Pay", secure, instance("10.0.0.3", highway))
    bench = Bench("bridge").lists("servicecomb", pay)
    assert calls(bench.objects("pay")) == {
        (8443, "https", "10.0.0.2", 8443),
        (9000, "grpc", "10.0.0.2", 9000),
        (7070, "http", "10.0.0.3", 7070),
    }
    for entry in bench.objects():
        check_entry(entry)


@pytest.mark.parametrize(
    ("metadata", "spec"),
    [
        ({"labels": {"team": "pay"}}, {}),
        ({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}, {}),
        ({}, {"hosts": ["pay.example.com"]}),
        ({}, {"location": "MESH_EXTERNAL"}),
        ({}, {"exportTo": ["."]}),
        ({}, {"ports": [{"name": "http", "number": 80, "protocol": "HTTP"}]}),
        ({}, {"endpoints": [{"address": "10.0.0.1"}]}),
    ],
)
def test_an_entry_that_the_bridge_cannot_have_written_is_not_taken_over(metadata, spec):
    bridges = {"hosts": ["pay"], "location": "MESH_INTERNAL", "resolution": "STATIC"}
    takes_over = BridgeRenderer().takes_over
    assert takes_over({"metadata": {"name": "pay"}, "spec": bridges})
    assert not takes_over({"metadata": {"name": "pay"} | metadata, "spec": bridges | spec})
