import pytest

from adapters.controllers.kube2consul.pdm import CONNECTIONS, PdmInformer
from adapters.core.write_fence import WriteFence
from adapters.http import HttpClient
from adapters.registries.consul.agent_service import AgentService, Check
from tests.harness.support.waiting import eventually
from tests.kube2consul.objects import World, container, reasons, services_of

GATEWAY = container(
    9000, NAME="gw", TAGS="protocol:TCP,network_plane_type:net_api|net_mgt", CHECK_TTL="30s"
)


class PlaneWorld(World):
    def __init__(self, planes):
        super().__init__(planes=planes)
        self.planes, self._answers = planes, planes.subscribe(lambda: None)

    def now(self, pod):
        for change in self.planes.drain(self._answers)[0]:
            self.view.apply(change, 0)
        return self.desired("Pod", pod)

    def addresses(self, pod):
        return [service.address for service in services_of(self.now(pod))]


@pytest.fixture
def world(pdm):
    # No call times out, so a Pod that had to wait for a stalled one would wait for ever.
    client = HttpClient(
        pdm.url,
        option="--pdm-url",
        fence=WriteFence(),
        connections=CONNECTIONS,
        timeout=600,
        deadline=600,
    )
    planes = PdmInformer(client, max_wait=0.01)
    planes.start()
    yield PlaneWorld(planes)
    planes.stop()


def test_a_pod_is_registered_on_each_plane_where_it_has_an_address(pdm, world):
    pdm.attach("shop", "gw-0", net_api="192.0.2.5", other="192.0.2.6")
    assert world.pod("gw-0", GATEWAY).waiting
    eventually(lambda: world.addresses("gw-0"))
    tags = (
        '"base":{"protocol":"TCP"}',
        '"checks":{"ttl":"30s"}',
        '"labels":{"network_plane_type":"net_api","visualRange":"1"}',
    )
    assert services_of(world.now("gw-0")) == [
        AgentService("gw-0-9000-gw-net_api", "gw", "192.0.2.5", 9000, tags, (Check("TTL", "30s"),))
    ]
    assert reasons(world.now("gw-0")) == ["NoPlaneAddress"]


def test_checks_go_to_the_pod_ip_and_an_entry_without_a_plane_gets_a_reason(pdm, world):
    pdm.attach("shop", "gw-0", a="192.0.2.5", b="192.0.2.6")
    on_planes = {"NAME": "gw", "TAGS": "protocol:TCP,network_plane_type:a|b", "CHECK_TCP": "1"}
    world.pod("gw-0", container(9000, **on_planes, NAME_2="plain", TAGS_2="protocol:TCP"))
    assert eventually(lambda: world.addresses("gw-0")) == ["192.0.2.5", "192.0.2.6"]
    desired = world.now("gw-0")
    assert {service.checks[0].value for service in services_of(desired)} == {"10.1.0.7:9000"}
    assert desired.problems[0].cause == (
        "SERVICE_9000_TAGS_2 names no network plane; what it declares gets no new record"
    )


def test_a_slow_answer_delays_only_its_own_pod(pdm, world):
    pdm.stalled.add("slow")
    for name in ("slow", "quick"):
        pdm.attach("shop", name, net_api="192.0.2.5")
        world.pod(name, GATEWAY)
    eventually(lambda: world.addresses("quick"))
    assert world.now("slow").waiting
    pdm.released.set()
    eventually(lambda: world.addresses("slow"))


def test_more_stalled_retries_than_there_are_workers_do_not_delay_a_new_pod(pdm, world):
    names = [f"stuck-{number}" for number in range(2 * CONNECTIONS)]
    for name in names:
        world.pod(name, GATEWAY)
    eventually(lambda: all(world.now(name).problems for name in names))
    pdm.stalled.update(names)
    eventually(lambda: len(pdm.held) >= 4)
    pdm.attach("shop", "new", net_api="192.0.2.5")
    world.pod("new", GATEWAY)
    eventually(lambda: world.addresses("new"))


@pytest.mark.parametrize("planes", [None, {}, {"net_api": ""}], ids=["404", "no plane", "no IP"])
def test_a_failed_lookup_is_reported_removes_nothing_and_is_retried(pdm, world, planes):
    if planes is not None:
        pdm.attach("shop", "gw-0", **planes)
    world.pod("gw-0", GATEWAY)
    eventually(lambda: reasons(world.now("gw-0")) == ["PdmFailed"])
    assert world.now("gw-0").waiting
    pdm.attach("shop", "gw-0", net_api="192.0.2.5")
    eventually(lambda: world.addresses("gw-0"))


def test_a_successor_of_the_same_name_does_not_inherit_the_addresses(pdm, world):
    pdm.attach("shop", "gw-0", net_api="192.0.2.5")
    world.pod("gw-0", GATEWAY, metadata={"uid": "1"})
    eventually(lambda: world.addresses("gw-0"))
    pdm.attach("shop", "gw-0", net_api="192.0.2.6")
    meanwhile = world.pod("gw-0", GATEWAY, metadata={"uid": "2"})
    assert (meanwhile.records, meanwhile.dead) == ({}, {"192.0.2.5"})
    assert eventually(lambda: world.addresses("gw-0")) == ["192.0.2.6"]


def test_an_idle_pdm_is_still_heard_from(world):
    for _ in range(2):
        before = world.planes.last_contact
        eventually(lambda before=before: world.planes.last_contact > before)
    assert world.planes.error is None


@pytest.mark.parametrize("pods", [0, 1])
def test_a_pdm_that_is_cut_off_reads_as_down_until_it_is_back(pdm, proxy, pods):
    link = proxy(pdm.server_port)
    url = f"http://127.0.0.1:{link.port}"
    planes = PdmInformer(HttpClient(url, option="--pdm-url", fence=WriteFence()), max_wait=0.01)
    for number in range(pods):
        planes.want(("shop", f"unknown-to-pdm-{number}"), 1)
    link.refuse()
    planes.start()
    try:
        assert url in eventually(lambda: planes.error)
        link.heal()
        eventually(lambda: planes.error is None)
    finally:
        planes.stop()


def test_an_unready_pod_goes_without_asking(pdm, world):
    pdm.attach("shop", "gw-0", net_api="192.0.2.5")
    world.pod("gw-0", GATEWAY)
    eventually(lambda: world.addresses("gw-0"))
    desired = world.pod("gw-0", GATEWAY, ready=False)
    assert not (desired.records or desired.waiting)
    assert "192.0.2.5" in desired.dead
