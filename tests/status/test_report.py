"""The report as a pure function of what a view, a planner and a listing hold."""

import contextlib
import json

import pytest
from msgspec.structs import replace

from actors.cli.status_text import MAX_ROWS, details, overview
from actors.context import Flow
from actors.reconcile.planner import Planner
from actors.reconcile.work_queue import Update
from actors.status.build import build_report
from actors.status.pods import ClusterPods
from actors.status.state import FlowState, ObjectState, RegistryState, exported_services
from adapters.core.foreign import ForeignInstance, ForeignPort, ForeignService
from adapters.core.model import Instance, ObjectRef
from adapters.core.neighbours import Origin
from adapters.core.write_fence import WriteFence
from adapters.registries.eureka.descriptor import EurekaDescriptor
from adapters.registries.eureka.registry import EurekaRegistry
from tests.actors.toys import ToyTarget
from tests.services.scene import MARK, Scene, endpoint

WEB = ObjectRef("Service", "shop", "web")


class Cluster(Scene):
    """Also keeps the objects, as the informers do."""

    def __init__(self):
        super().__init__()
        self.items = {"Service": {}, "EndpointSlice": {}, "Pod": {}}
        apply = self.view.apply

        def keep(change, now):
            self.items[change.kind][change.key] = change.item
            return apply(change, now)

        self.view.apply = keep

    def report(self, **listed):
        planner = Planner(60)
        for ref, desired in self.answers.items():
            planner.reconcile(Update(ref, desired, True), self.now)
        flow = FlowState.of(Flow("eureka", None, ToyTarget(None, None), None), planner, None)
        services = [ForeignService(name, tuple(found)) for name, found in listed.items()]
        items = self.items
        pods = ClusterPods(items["Service"], items["EndpointSlice"].values(), items["Pod"])
        registry = RegistryState("eureka", services, ["eureka"])
        return build_report(Origin(*MARK[:2]), [flow], [registry], pods)


def instance(address, mark=None, *, id=None, status="UP", **fields):
    metadata = mark.metadata(WEB) if mark else {}
    ports = (ForeignPort(3000),)
    return ForeignInstance(
        id or address, address, ports, status == "UP", metadata=metadata, status=status, **fields
    )


def warnings(row):
    return [each.reason for each in row.problems if each.severity.value == "warning"]


@pytest.fixture
def web():
    cluster = Cluster()
    cluster.service()
    cluster.slice(endpoint("10.0.0.1", "web-1"))
    return cluster


def test_a_pod_that_also_registers_itself_is_this_clusters_and_a_duplicate(web):
    itself = instance("web-1.shop.local", ip="10.0.0.1")
    (row,) = web.report(web=[instance("10.0.0.1", MARK, id="ours"), itself]).names
    assert (row.healthy.this_cluster, row.share, warnings(row)) == (2, 100, ["Duplicates"])
    assert (row.instances[0].origin, row.instances[0].duplicate_of) == (
        "self-registered (Pod shop/web-1)",
        "ours",
    )


def test_vms_that_report_one_inner_address_are_not_duplicates():
    vms = [instance(f"{host}.example.com", ip="172.17.0.2") for host in "ab"]
    (row,) = Cluster().report(pay=vms).names
    assert (row.healthy.outside, warnings(row)) == (2, [])


def test_another_clusters_pod_at_the_same_address_does_not_stand_for_ours(web):
    (row,) = web.report(web=[instance("10.0.0.1", MARK._replace(owner="east"))]).names
    assert (row.healthy.other_clusters, row.share, warnings(row)) == (1, 0, ["NotRegistered"])
    assert [each.pod for each in row.missing] == ["web-1"]


def test_a_dead_pod_that_is_still_listed_is_a_problem(web):
    (row,) = web.report(web=[instance("10.0.0.1", MARK), instance("10.0.0.9", MARK)]).names
    assert warnings(row) == ["NotWithdrawn"]


def test_each_missing_pod_has_its_reason(web):
    web.pod("web-3", {"app": "web"}, deletionTimestamp="2026-01-01T00:00:00Z")
    web.pod("web-4", {"app": "web"})
    web.pod("db-1", {"app": "db"})
    web.slice(
        endpoint("10.0.0.1", "web-1"),
        endpoint("10.0.0.2", "web-2", ready=False),
        endpoint("10.0.0.3", "web-3"),
    )
    (row,) = web.report(web=[instance("10.0.0.1", MARK)]).names
    assert {each.pod: each.why.split(":")[0] for each in row.missing} == {
        "web-2": "not ready",
        "web-3": "terminating",
        "web-4": "in no EndpointSlice",
    }


def test_a_drained_service_shows_the_share_that_it_asked_for(web):
    web.service(say={"traffic": "0%"})
    (row,) = web.report(web=[instance("10.9.0.1")]).names
    assert (row.share, row.asked_share) == (0, 0)
    assert [each.why for each in row.missing] == ["ready, but beyond its Service's share of 0%"]


def test_both_sides_of_a_name_conflict_are_in_its_row(web):
    web.service(namespace="dev")
    web.slice(endpoint("10.0.1.1", "web-1"), namespace="dev")
    (row,) = web.report(web=[instance("10.0.0.1", MARK)]).names
    assert row.sources == ("Service/dev/web", "Service/shop/web")
    assert "NameTaken" in warnings(row)
    assert [each.why for each in row.missing] == ["ready, but left out: NameTaken"]


@pytest.mark.parametrize(
    "typed",
    [
        "cart",
        ' "CART" ',
        "shop/web",
        "Shop / Web",
        "lb://CART/pay",
        "http://user:password@cart/pay",
        "web.shop.svc.cluster.local:80",
    ],
)
def test_a_name_is_found_however_it_is_typed(web, typed):
    web.service(say={"name": "cart"})
    report = web.report(cart=[instance("10.0.0.1", MARK)], other=[instance("10.9.0.1")])
    assert [row.name for row in report.about(typed).names] == ["cart"]


def test_a_registrys_name_outranks_a_service_that_is_registered_as_another(web):
    web.service(say={"name": "cart"})
    report = web.report(web=[instance("10.9.0.1")])
    assert [row.name for row in report.about("web").names] == ["web"]


def test_a_name_in_consuls_dns_is_looked_for_in_consul_only(web):
    report = web.report(web=[instance("10.0.0.1", MARK)])
    in_consul = replace(report.names[0], registry="consul")
    report = replace(report, names=(*report.names, in_consul))
    assert report.about("web.service.consul.").names == (in_consul,)


def test_trouble_comes_first_and_5000_names_fit_a_screen(web):
    listed = {f"app-{n}": [instance("10.9.0.1")] for n in range(4997)}
    listed["web"] = [instance("10.0.0.1", MARK)]
    listed["x-limping"] = [instance("10.9.0.1"), instance("10.9.0.2", status="STARTING")]
    listed["z-down"] = [instance("10.9.0.1", status="DOWN")]
    report = web.report(**listed)
    lines = list(overview(report, fold=True))
    assert lines[0] == "5,000 names: 1 with no healthy instance, 1 with other problems"
    assert [line.split()[0] for line in lines[3:6]] == ["z-down", "x-limping", "web"]
    assert len(lines) == MAX_ROWS + 5
    assert len(json.loads(json.dumps(report.to_json()))["names"]) == 5000


def test_an_emptied_registry_fits_a_screen_too_and_says_why_a_name_is_empty(web):
    web.slice(endpoint("10.0.0.1", "web-1", ready=False))
    report = web.report(**{f"app-{n}": [instance("10.9.0.1", status="DOWN")] for n in range(99)})
    lines = list(overview(report, fold=True))
    assert "none of its endpoints is ready" in lines[3]
    assert lines[MAX_ROWS + 3] == "and more in trouble: 60 NoHealthyInstances"
    assert len(list(overview(report, fold=False))) == 103


def test_an_exports_own_listing_and_neighbours_give_its_names(web, eureka_fake):
    client = EurekaDescriptor().client(eureka_fake.url, "--to-eureka", WriteFence())
    with contextlib.closing(EurekaRegistry(client, MARK)) as registry:
        records = [registry.shape(Instance(WEB, "web", f"10.0.0.{n}", 3000)) for n in (1, 2)]
        registry.register_all(records)
        eureka_fake.set_status("web", records[1].id, "OUT_OF_SERVICE")
        eureka_fake.register("web", "vm")
        stored = {each.id: each for each in registry.records()}
    objects = {WEB: ObjectState(web.desired(), {}, {}, ())}
    state = FlowState(Flow("eureka", None, registry, None), objects, stored)
    (service,) = exported_services(state, MARK)
    assert {(each.address, each.healthy) for each in service.instances} == {
        ("10.0.0.1", True),
        ("10.0.0.2", False),
        ("10.9.9.9", True),
    }


def test_a_registrys_text_cannot_forge_a_row():
    report = Cluster().report(pay=[instance("10.9.0.1", id="a\n10.0.0.1:80  UP\x1b[2J")])
    assert all(line.isprintable() for line in details(report))
