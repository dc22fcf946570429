import pytest

from adapters.core.model import OWNER_LABEL, ObjectRef
from adapters.registries.consul.agent_service import AgentService, Check
from tests.kube2consul.objects import World, annotations, reasons, services_of

WEB = annotations(80, NAME="web")
ON_NODES = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}


def ids(desired):
    return sorted(service.id for service in services_of(desired))


def test_a_cluster_ip_service_with_a_user_interface():
    declared = annotations(80, NAME="my.portal", TAGS="protocol:UI,url:/ui")
    desired = World(tcp_checks=True).service("web", declared)
    assert services_of(desired) == [
        AgentService(
            "web-80-IUI_my-portal", "IUI_my-portal", "10.0.0.5", 80, ("protocol:UI", "url:/ui")
        )
    ]
    assert not desired.problems


@pytest.mark.parametrize("kind", ["NodePort", "LoadBalancer"])
def test_a_node_port_on_each_ready_node(kind):
    world = World(tcp_checks=True)
    world.node("n1", "192.0.2.1")
    world.node("n2", "192.0.2.2", ready=False)
    ports = [{"port": 5432, "nodePort": 30432}]
    desired = world.service("db", annotations(5432, NAME_ro="pg"), ports, type=kind)
    check = Check("TCP", "192.0.2.1:30432", "60s")
    assert services_of(desired) == [
        AgentService("n1-db-5432-pg", "pg", "192.0.2.1", 30432, ("",), (check,))
    ]
    assert desired.dead == {"192.0.2.2"}


@pytest.mark.parametrize(("tcp_checks", "protocol"), [(False, "TCP"), (True, "UDP")])
def test_only_tcp_ports_are_checked_and_only_on_request(tcp_checks, protocol):
    world = World(tcp_checks=tcp_checks)
    world.node("n1", "192.0.2.1")
    ports = [{"port": 80, "nodePort": 30080, "protocol": protocol}]
    (service,) = services_of(world.service("web", WEB, ports, type="NodePort"))
    assert not service.checks


@pytest.mark.parametrize(
    ("first", "families", "addresses"),
    [
        ("fd00::1", ["IPv4"], ["192.0.2.99"]),
        ("fd00::1", ["IPv6", "IPv4"], ["fd00::1"]),
        ("192.0.2.1", ["IPv6", "IPv4"], ["192.0.2.1"]),
        ("192.0.2.1", ["IPv6"], []),
        ("n1.example", ["IPv6"], ["n1.example"]),
    ],
)
def test_a_nodes_address_is_in_the_services_family(first, families, addresses):
    world = World()
    world.node("n1", first)
    desired = world.service("web", WEB, **ON_NODES, ipFamilies=families)
    assert [service.address for service in services_of(desired)] == addresses
    assert reasons(desired) == ([] if addresses else ["NoReadyNode"])


def test_a_name_that_dns_cannot_find_is_registered_and_reported():
    desired = World().service("web", annotations(80, NAME="n" * 64))
    assert (len(desired.records), reasons(desired)) == (1, ["NameNotInDns"])


def test_nodes_are_waited_for_and_then_followed():
    world = World(nodes_listed=False)
    assert not world.service("plain", WEB).waiting
    assert world.service("web", WEB, **ON_NODES).waiting
    assert list(world.list_nodes()) == [ObjectRef("Service", "shop", "web")]
    assert reasons(world.desired("Service", "web")) == ["NoReadyNode"]
    for ready, expected in [(True, ["n1-web-80-web"]), (False, []), (True, ["n1-web-80-web"])]:
        assert world.node("n1", "192.0.2.1", ready) == [ObjectRef("Service", "shop", "web")]
        assert ids(world.service("web", WEB, **ON_NODES)) == expected


def test_each_id_is_a_service_that_inherits_nothing():
    declared = annotations(80, NAME="a", TAGS=" x, y", NAME_2="b", NAME_3="c", TAGSX_3="z")
    found = {service.name: service.tags for service in services_of(World().service("s", declared))}
    assert found == {"a": (" x", " y"), "b": ("",), "c": ("z",)}


@pytest.mark.parametrize(
    ("tags", "name"),
    [("a:b,protocol:UI", "IUI_x"), ("protocol:REST,protocol:UI", "x"), (" protocol:UI", "x")],
)
def test_only_the_first_exact_protocol_item_gives_the_prefix(tags, name):
    (service,) = services_of(World().service("web", annotations(80, NAME="x", TAGS=tags)))
    assert service.name == name


@pytest.mark.parametrize(
    "key",
    [
        "SERVICE_80_NAMESPACE",
        "SERVICE_80_CHECK_TCP",
        "SERVICE_80_NAME_a_b",
        "SERVICE_81_NAME",
        "SERVICE_080_NAME",
    ],
)
def test_a_key_of_no_use_is_named_and_changes_nothing(key):
    desired = World().service("web", {**WEB, key: "other"})
    assert ids(desired) == ["web-80-web"]
    (problem,) = desired.problems
    assert problem.cause.startswith(f"{key} is ignored")
    assert not desired.incomplete


def test_a_bare_protocol_spoils_only_its_own_declaration():
    desired = World().service("web", annotations(80, NAME="a", TAGS="protocol", NAME_2="b"))
    assert ids(desired) == ["web-80-b"]
    assert desired.problems[0].cause.startswith("SERVICE_80_TAGS has the item 'protocol'")
    assert desired.incomplete
    assert desired.serving == {"10.0.0.5"}


def test_after_a_typo_the_last_good_declaration_still_follows_the_nodes():
    world = World()
    world.node("n1", "192.0.2.1")
    world.service("web", annotations(80, NAME="web", TAGS="protocol:REST"), **ON_NODES)
    world.service("web", annotations(80, NAME="web", TAGS="protocol"), **ON_NODES)
    world.node("n1", "192.0.2.1", ready=False)
    world.node("n2", "192.0.2.2")
    desired = world.desired("Service", "web")
    assert [(s.id, s.tags) for s in services_of(desired)] == [("n2-web-80-web", ("protocol:REST",))]
    assert reasons(desired) == ["InvalidDeclaration"]


def test_a_typo_with_a_good_predecessor_keeps_no_other_declarations_record():
    world = World()
    world.service("web", WEB | annotations(81, NAME="admin"), [{"port": 80}, {"port": 81}])
    desired = world.service("web", annotations(80, NAME="web", TAGS="protocol"))
    assert (ids(desired), desired.incomplete) == (["web-80-web"], False)


@pytest.mark.parametrize("restarted", [False, True])
def test_no_record_stays_on_a_node_port_that_was_given_up(restarted):
    world = World()
    world.node("n1", "192.0.2.1")
    if not restarted:
        world.service("web", WEB, **ON_NODES)
    desired = world.service("web", WEB, type="LoadBalancer")
    assert (ids(desired), desired.incomplete) == ([], False)
    assert reasons(desired) == ["InvalidDeclaration"]


def test_a_manifest_is_not_blamed_for_a_node_port_that_is_yet_to_be_allocated():
    assert reasons(World().service("web", WEB, type="NodePort", clusterIP="")) == ["NoReadyNode"]


def test_a_new_service_of_the_same_name_inherits_no_declaration():
    world = World()
    world.service("web", WEB, metadata={"uid": "1"})
    faulty = annotations(80, NAME="web", TAGS="protocol")
    assert not world.service("web", faulty, metadata={"uid": "2"}).records


def test_nothing_is_left_of_an_earlier_type_or_annotation():
    world = World()
    world.node("n1", "192.0.2.1")
    world.service("web", WEB)
    assert ids(world.service("web", WEB, **ON_NODES)) == ["n1-web-80-web"]
    for left in (annotations(80, TAGS="a:b"), {}):
        desired = world.service("web", left, **ON_NODES)
        assert not (desired.records or desired.incomplete)
    assert not world.put("Service", "web", None).present


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"clusterIP": "None"}, "NoClusterIP"),
        ({"clusterIP": "", "type": "ExternalName"}, "NoClusterIP"),
        ({"type": "LoadBalancer"}, "InvalidDeclaration"),
        ({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}, "Terminating"),
        ({"metadata": {"labels": {OWNER_LABEL: "west"}}}, "NotDeclared"),
    ],
    ids=["headless", "ExternalName", "no node port", "terminating", "imported"],
)
def test_a_service_that_cannot_be_registered_gets_a_reason(fields, reason):
    world = World()
    world.node("n1", "192.0.2.1")
    desired = world.service("web", WEB, **fields)
    assert (ids(desired), reasons(desired)) == ([], [reason])


def test_of_one_name_twice_on_a_port_the_first_wins():
    desired = World().service("web", annotations(80, NAME="a.b", NAME_2="a-b", TAGS_2="x"))
    assert [service.tags for service in services_of(desired)] == [("",)]
    assert desired.problems[0].cause.startswith("SERVICE_80_NAME_2 is ignored")
