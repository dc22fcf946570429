"""An imported name leads to this cluster's Pods once its service has moved there."""

import pytest

from adapters.controllers.names.owners import NameOwners, OwnerRule
from adapters.controllers.names.policy import NamePolicy
from adapters.core.model import Instance, ObjectRef
from adapters.core.scope import Shard, shard_of
from adapters.core.traffic import choose_addresses
from tests.imports.bench import HOLD, MARK, RETAIN, Bench, instance, service
from tests.imports.moving import Move
from tests.services.scene import HTTP, PlainFormat, endpoint, port

VM, PODS = "192.0.2.1", ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"]
VMS = [f"192.0.2.{n}" for n in range(1, 10)]
SIDECAR = {"security.istio.io/tlsMode": "istio"}


@pytest.fixture(params=["entries", "services"])
def form(request):
    return request.param


def ours(address, installation="default"):
    metadata = {"svcmirror-owner": MARK.owner, "svcmirror-installation": installation}
    return instance(address, (3000, "http"), metadata=metadata)


def beside(*vms, form="entries", say=None, **options):
    move = Move(form, **options)
    move.cluster.service("ledger", say=say)
    move.cluster.pods(*PODS)
    return move.lists("eureka", service("ledger", *vms))


def vms_leave(move, *left):
    """As Eureka's delta announces it. Its cache goes on listing one Pod of long ago."""
    gone = [service("ledger", *VMS)]
    return move.lists("eureka", service("ledger", ours("10.0.9.9"), *left), deregistered=gone)


def moved(**options):
    return vms_leave(beside(VM, **options))


def test_the_pods_take_over_on_the_callers_port_when_the_last_vm_leaves(form):
    move = beside(VM, form=form)
    assert move.calls() == {(8080, "http", VM, 8080)}
    address = move.spec("ledger").get("addresses")

    vms_leave(move)

    assert move.calls() == {(8080, "http", pod, 3000) for pod in PODS}
    assert move.spec("ledger").get("addresses") == address
    assert list(move.problems("ledger")) == ["ServedByPods"]


def test_the_pods_serve_while_no_vm_is_healthy_and_give_way_to_one_that_is(form):
    move = beside(VM, form=form)
    move.lists("eureka", service("ledger", instance(VM, healthy=False)))
    assert move.addresses() == set(PODS)
    move.lists("eureka", service("ledger", VM))
    assert move.addresses() == {VM}


def test_the_pods_follow_the_cluster_while_the_registry_is_down(form):
    move = moved(form=form).fails("eureka")
    move.cluster.pods(*PODS[:2], "10.0.0.5", unready=PODS[:1])
    assert move.wait(3).addresses() == {PODS[1], "10.0.0.5"}


def test_a_name_that_only_this_cluster_served_is_not_imported(form):
    assert beside(ours(PODS[0]), form=form, say={"traffic": "50%"}).objects() == []


def test_the_name_stays_for_as_long_as_its_service_is_mirrored(form):
    move = moved(form=form, retain=RETAIN)
    move.cluster.pods()
    move.lists("eureka").wait(2 * RETAIN).wait(1)
    assert (move.names(), move.addresses()) == ({"ledger"}, set())
    assert "NoReadyPods" in move.problems("ledger")
    move.cluster.pods(*PODS)
    assert move.addresses() == set(PODS)

    move.cluster.service("ledger", say={"enabled": "false"})
    assert (move.wait(RETAIN - 1).names(), move.addresses()) == ({"ledger"}, set())
    assert move.wait(1).names() == set()


@pytest.mark.parametrize("say", [{"name": "books"}, {"targets": "consul"}, {"traffic": "0%"}])
def test_pods_that_leave_the_name_get_no_more_calls(say):
    move = moved()
    move.cluster.service("ledger", say=say)
    assert move.addresses() == set()


@pytest.mark.parametrize("registry_first", [True, False])
@pytest.mark.parametrize("traffic", [{}, {"traffic": "25%"}])
def test_a_restart_writes_nothing_even_with_no_retention(form, registry_first, traffic):
    move = moved(form=form, retain=0.0, say=traffic)
    move.wait(2 * RETAIN).restart()
    reads = [lambda: move.lists("eureka"), move.cluster.lists]
    for read in reads if registry_first else reversed(reads):
        move.settle()
        read()
    assert (move.writes, move.addresses()) == ([], set(PODS))


def test_the_name_survives_a_last_vm_that_left_while_svcmirror_was_stopped(form):
    move = beside(VM, form=form, retain=0.0)
    move.restart()
    move.lists("eureka", service("ledger", ours(PODS[0])), deregistered=[service("ledger", VM)])
    assert move.names() == {"ledger"}
    move.cluster.lists()
    assert move.addresses() == set(PODS)


def test_the_pods_serve_beside_a_held_vm_and_through_a_restart():
    move = beside(VM).fails("eureka").lists("eureka")
    assert move.addresses() == {VM, *PODS}
    move.restart()
    move.cluster.lists()
    assert move.writes == []
    assert move.lists("eureka").wait(HOLD).addresses() == set(PODS)


def test_a_standby_takes_over_without_a_write(form):
    leader, standby = moved(form=form), Move(form)
    standby.writing = False
    standby.cluster.service("ledger")
    standby.cluster.pods(*PODS)
    standby.lists("eureka").follow(leader)
    assert standby.take_over().wait(60).writes == []
    standby.cluster.pods(*PODS, unready=PODS[1:])
    assert standby.addresses() == {PODS[0]}


def test_the_service_may_belong_to_another_shard():
    total = next(n for n in range(2, 9) if shard_of("mesh/ledger", n) != shard_of("shop/ledger", n))
    assert moved(shard=(shard_of("mesh/ledger", total), total)).addresses() == set(PODS)
    assert not Shard(shard_of("mesh/ledger", total), total).owns("shop", "ledger")


def test_a_deleted_object_is_written_again(form):
    move = moved(form=form)
    for record in list(move.stored.values()):
        move.store(record, gone=True)
    move.cluster.pods(*PODS, unready=PODS[1:])
    assert move.calls() == {(8080, "http", PODS[0], 3000)}


def test_a_mass_removal_that_nobody_announced_is_held():
    move, many = moved(retain=RETAIN), [f"10.0.0.{n}" for n in range(1, 31)]
    move.cluster.pods(*many)
    move.cluster.objects.clear()
    move.cluster.lists()
    assert move.wait(10).addresses() == set(many)
    assert move.view.guards["import/eureka-pods"].held == len(many)
    assert move.wait(HOLD).addresses() == set()


# Shares of traffic.


@pytest.mark.parametrize(("share", "count"), [("0%", 0), ("10%", 1), ("25%", 3), ("100%", 4)])
def test_the_chosen_pods_are_included_beside_the_vms(form, share, count):
    move = beside(*VMS, form=form, say={"traffic": share})
    chosen = choose_addresses(PODS, count)
    assert move.calls() == {(8080, "http", vm, 8080) for vm in VMS} | {
        (8080, "http", pod, 3000) for pod in chosen
    }
    assert ("PodsIncluded" in move.problems("ledger")) == bool(count)


def test_a_chosen_pod_that_dies_is_replaced_and_all_serve_once_the_vms_are_gone():
    move = beside(*VMS, say={"traffic": "10%"})
    [chosen] = move.addresses() - set(VMS)
    move.cluster.pods(*PODS, unready=[chosen])
    assert move.addresses() - set(VMS) == choose_addresses(set(PODS) - {chosen}, 1)
    assert vms_leave(move).addresses() == set(PODS) - {chosen}


def test_a_registry_that_comes_back_empty_does_not_raise_the_share():
    move = beside(*VMS, say={"traffic": "10%"})
    before = move.addresses()
    assert move.fails("eureka").settle().lists("eureka").addresses() == before


def test_nor_does_one_that_restarts_between_two_reads():
    move = beside(*VMS, say={"traffic": "10%"})
    before = move.addresses()
    move.outages["eureka"] += 1
    assert move.lists("eureka").addresses() == before


def test_a_restart_keeps_the_share_while_the_registry_is_down():
    move = beside(*VMS, say={"traffic": "25%"})
    move.restart()
    move.fails("eureka").cluster.lists()
    assert move.writes == []
    move.cluster.service("ledger", say={"traffic": "0%"})
    assert move.addresses() == set(VMS)


def test_a_bad_share_keeps_the_last_good_one():
    move = beside(*VMS, say={"traffic": "25%"})
    move.cluster.service("ledger", say={"traffic": "ten"})
    assert move.addresses() == {*VMS, *choose_addresses(PODS, 3)}


@pytest.mark.parametrize(("share", "count"), [("10%", 1), ("100%", 4), ("0%", 0)])
def test_it_leads_to_pods_whatever_address_is_registered(share, count):
    move = beside(*VMS, say={"traffic": share, "address-mode": "cluster-ip"})
    assert move.addresses() == {*VMS, *choose_addresses(PODS, count)}


# Whose name it is.


def rival(move):
    move.cluster.service("ledger", "dev")
    move.cluster.pods("10.0.7.7", namespace="dev")
    return move


def test_a_namesake_in_another_namespace_gets_no_calls():
    assert rival(moved()).addresses() == set(PODS)


def test_after_a_restart_the_holders_records_settle_a_contested_name():
    move = rival(moved())
    move.restart()
    move.lists("eureka").cluster.lists()
    move.cluster.pods(*PODS, "10.0.0.5", unready=PODS[:1])
    assert move.addresses() == set(PODS[1:])

    source = ObjectRef("Service", "shop", "ledger")
    record = PlainFormat().shape(Instance(source, "ledger", PODS[1], 3000))
    move.export.take_listing({record.id: record})
    assert move.settle().addresses() == {*PODS[1:], "10.0.0.5"}


def test_the_operators_owner_has_the_name():
    names = NamePolicy(NameOwners([OwnerRule.parse("ledger=dev")]))
    assert vms_leave(rival(beside(VM, policy={"names": names}))).addresses() == {"10.0.7.7"}


def test_a_name_in_another_registry_is_another_name():
    move = beside(ours(PODS[0]))
    move.lists("consul", service("ledger", instance(VM, healthy=False)))
    assert (move.names(), move.addresses()) == ({"ledger"}, set())


def test_endpoints_that_are_no_pods_are_left_out():
    move = moved()
    move.cluster.slice("10.96.0.99", name="by-hand", service="ledger")
    assert move.addresses() == set(PODS)


def test_pods_that_another_installation_exports_are_reported():
    bench = Bench(retain=RETAIN).lists("eureka", service("ledger", VM))
    listed = service("ledger", ours(PODS[0], "exports"))
    bench.lists("eureka", listed, deregistered=[service("ledger", VM)])
    assert bench.addresses() == set()
    assert "--to-eureka" in bench.problems("ledger")["ExportedElsewhere"].mend


# Ports, families and the mesh.

GRPC = port("grpc", 9090)


@pytest.mark.parametrize(
    ("vm", "ports", "expected"),
    [
        ([(8080, "http")], [port("web", 80, targetPort=3000)], {8080: 3000}),
        ([(8080, "")], [HTTP], {8080: 3000}),
        ([(8080, "http"), (8081, "http")], [HTTP, port("admin", 8081)], {8080: 3000, 8081: 3000}),
        ([(8080, "http"), (9000, "grpc")], [HTTP, GRPC], {8080: 3000, 9000: 9090}),
        ([(8080, "http")], [HTTP, GRPC], {8080: 3000}),
        ([(8080, "http"), (7070, "tcp")], [HTTP], {8080: 3000}),
        ([(8443, "https")], [HTTP], {}),
        ([(8443, "https")], [port("web", 80, targetPort=3000)], {}),
    ],
)
def test_each_port_leads_to_the_pods_port_of_its_protocol(form, vm, ports, expected):
    move = Move(form)
    move.cluster.service("ledger", ports=ports)
    move.cluster.pods(PODS[0], ports={p["name"]: p.get("targetPort", p["port"]) for p in ports})
    move.lists("eureka", service("ledger", instance(VM, *vm)))
    move.lists("eureka", deregistered=[service("ledger", instance(VM, *vm))])
    move.cluster.pods(*PODS, ports={p["name"]: p.get("targetPort", p["port"]) for p in ports})

    assert {called: dialled for called, _, _, dialled in move.calls()} == expected
    assert ("PortNotServed" in move.problems("ledger")) == (len(expected) < len(vm))
    kept = {port.number for o in move.objects() for port in move.rules.renderer.ports(o)}
    assert kept == {number for number, _ in vm}


def test_pods_of_another_family_do_not_cost_the_service_its_cluster_ip():
    move = moved(form="services")
    move.cluster.service("ledger", ipFamilies=["IPv6"])
    move.cluster.slice(endpoint("fd00::1", "pod-1"), name="ledger", service="ledger", family="IPv6")
    assert (move.wait(3).addresses(), move.spec("ledger")["ipFamilies"]) == (set(), ["IPv4"])
    assert "FamilyMismatch" in move.problems("ledger")

    move.cluster.service("ledger", ipFamilies=["IPv6", "IPv4"])
    move.cluster.pods(PODS[0], name="second")
    assert move.addresses() == {PODS[0]}


def test_a_pod_with_a_sidecar_is_marked_for_mutual_tls_and_the_vms_are_not():
    move = beside(instance(VM, metadata=SIDECAR), say={"traffic": "100%"})
    assert move.spec("ledger")["location"] == "MESH_EXTERNAL"

    move.cluster.pod("pod-1", SIDECAR | {"version": "v2", "istio.io/rev": "a", "token": "t"})

    spec = move.spec("ledger")
    labels = {each["address"]: each["labels"] for each in spec["endpoints"]}
    assert spec["location"] == "MESH_INTERNAL"
    assert labels[PODS[0]] == SIDECAR | {"version": "v2", "svcmirror/registry": "this-cluster"}
    assert labels[PODS[1]] == {"svcmirror/registry": "this-cluster"}
    assert labels[VM] == {"svcmirror/registry": "eureka"}
    assert not any("serviceAccount" in each for each in spec["endpoints"])


def test_a_bug_for_one_service_still_drops_its_dead_pods(monkeypatch):
    move = moved()
    monkeypatch.setattr("adapters.controllers.services.exported_pods._ports", lambda *_: 1 / 0)
    move.cluster.pods(*PODS, unready=PODS[:1])
    assert move.addresses() == set(PODS[1:])


@pytest.mark.parametrize(
    "fault", [{"name": "not a name!"}, {"weight": "heavy"}, {"traffic": "ten"}]
)
def test_a_service_that_is_faulty_at_a_restart_keeps_its_ready_pods(fault):
    move = moved()
    move.cluster.service("ledger", say=fault)
    move.restart()
    move.lists("eureka").cluster.lists()
    assert move.addresses() == set(PODS)
    move.cluster.pods(*PODS, unready=PODS[:1])
    assert move.addresses() == set(PODS[1:])


def test_a_deleted_service_leaves_the_name_at_once():
    move = moved(retain=RETAIN)
    move.cluster.delete("Service", "ledger")
    assert move.addresses() == set()
    assert "Retained" in move.problems("ledger")
