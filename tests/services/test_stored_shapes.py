"""A Service that is faulty when svcmirror starts follows its Pods in its stored records' shape."""

from functools import partial

import pytest

from adapters.core import limits
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.eureka import shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registry import EurekaRegistry
from adapters.registries.servicecomb.registry import ServiceCombRegistry
from tests.services.scene import HTTP, MARK, Scene, endpoint, port, serving

EUREKA = EurekaClient(
    "http://127.0.0.1:1/eureka", option="--to-eureka", fence=WriteFence()
)  # Not called.
FORMATS = {
    "eureka": partial(Scene, EurekaRegistry(EUREKA, MARK)),
    "eurekamirror": partial(
        Scene, EurekaRegistry(EUREKA, MARK, shape=shapes.eurekamirror), every_port=True
    ),
    "consul": partial(Scene, ConsulCatalog(None, MARK), consul_annotations=True),
    "servicecomb": partial(Scene, ServiceCombRegistry(None, MARK)),
}
PORTS = [
    port("http", 80, targetPort=3000, nodePort=30080),
    port("https", 443, targetPort=3000, nodePort=30443),
    port("grpc", 9000, targetPort="rpc", nodePort=30900),
    port("http-management", 81, targetPort="actuator", nodePort=30081),
]
DETAILS = {
    "name": "Front",
    "tags": r"blue, a\,b",
    "weight": "5",
    "health-path": "/up?deep=1",
    "meta.team.name": "shop",
    "meta.tier": "gold",  # It overrides a label.
}
SETTINGS = {
    "defaults": {},
    "TLS": DETAILS | {"port": "https"},
    "named target": DETAILS | {"port": "grpc"},
    "cluster IP": DETAILS | {"address-mode": "cluster-ip", "port": "https"},
    "node port": DETAILS | {"address-mode": "node-port", "port": "grpc"},
    "load balancer": {"address-mode": "load-balancer"},
}
FAULTS = [
    {"tag": "v1", "tags": ""},
    {"name": "front end"},
    {"port": "htpp"},
    {"port": "70000", "address-mode": "pods"},
    {"enabled": "flase", "targets": "eurka"},
    {"weight": "heavy", "name": "renamed", "address-mode": "pod", "port": "http"},
    {"health-path": "/" + "x" * 250_000},
    {"tags": ",".join(map(str, range(5000)))},
    {"meta.team.name": "x" * 250_000},
    {f"meta.k{number}": "" for number in range(101)},
]


def release(scene, number):
    """Two Pods, with labels, addresses, Nodes and a zone that no other release has."""
    entries = []
    for index in (1, 2):
        name, node = f"web-{number}-{index}", f"n{number}-{index}"
        labels = {"app.kubernetes.io/version": f"v{number}", f"only-{number}": "", "tier": "x"}
        scene.pod(name, {"app": "web", **labels})
        scene.node(node, InternalIP=f"10.9.{number}.{index}", ExternalIP=f"10.8.{number}.{index}")
        entries.append(endpoint(f"10.0.{number}.{index}", name, node=node, zone=f"z{number}"))
    ports = {"http": 3000, "https": 3000, "grpc": 9000 + number, "http-management": 8080 + number}
    scene.slice(*entries, ports=ports)
    scene.wait(2)
    return scene


def started(new_scene, say, number, **spec):
    scene = new_scene()
    scene.list_nodes()
    usual = {"type": "LoadBalancer", "ports": PORTS, "ingress": [{"hostname": "lb.test"}]}
    scene.service(say=say, **usual | spec)
    return release(scene, number)


def effects(scene):
    return {problem.cause.rpartition("; ")[2] for problem in scene.desired().problems}


@pytest.mark.parametrize("say", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("new_scene", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("found", [1, 2], ids=["same Pods", "replaced Pods"])
def test_its_records_are_those_that_it_would_have_had_without_the_fault(new_scene, say, found):
    stored = started(new_scene, say, 1).desired().records
    for fault in FAULTS:
        sound, faulty = started(new_scene, say, found), started(new_scene, say | fault, found)
        faulty.observe(stored)
        assert faulty.desired().records == sound.desired().records != {}, str(fault)[:80]
        assert effects(faulty) == {"the Service follows its stored records"}

        faulty.slice()
        faulty.wait(2)
        faulty.observe({})
        assert not faulty.desired().records
        assert release(faulty, 3).desired().records == release(sound, 3).desired().records


def test_by_type_is_told_from_node_port_once_the_nodes_are_read():
    stored = started(Scene, {"address-mode": "by-type"}, 1, type="NodePort").desired().records
    scene = Scene()
    scene.observe(stored)  # The registry may answer before the API server does.
    scene.service(say={"tag": "v1"}, type="NodePort", ports=PORTS)
    assert release(scene, 2).desired().waiting
    scene.node("n1-1", InternalIP="10.9.1.1", ExternalIP="10.8.1.1")
    scene.list_nodes()
    assert scene.dialled() == ["10.8.2.1:30080", "10.8.2.2:30080"]


def test_meta_whose_annotation_was_removed_along_with_the_fault_stays():
    stored = started(Scene, DETAILS, 1).desired().records
    scene = started(Scene, {"tag": "v1"}, 1)
    scene.observe(stored)
    assert release(scene, 2).instances()[0].metadata["team.name"] == "shop"


def test_a_label_that_changed_meanwhile_is_not_frozen():
    stored = serving()
    stored.pod("web-1", {"version": "1"})
    scene = serving(say={"tag": "v1"})
    scene.pod("web-1", {"version": "2"})
    scene.observe(stored.desired().records)
    assert scene.only().metadata["version"] == "2"


def test_a_port_that_only_consul_k8s_declared_is_followed():
    key, policy = "consul.hashicorp.com/service-port", {"consul_annotations": True}
    scene = serving(say={key: "99 99"}, policy=policy)
    scene.observe(serving(say={key: "9999"}, policy=policy).desired().records)
    assert scene.dialled() == ["10.0.0.1:9999"]


def test_a_port_that_the_service_has_lost_is_not_guessed():
    say = {"port": "http", "address-mode": "cluster-ip"}
    scene = serving(say=say, ports=[port("admin", 81)], served={"admin": 81})
    scene.observe(serving(say=say).desired().records)
    assert scene.dialled() == []
    assert effects(scene).pop().endswith("but gets no new one")


def test_pods_are_followed_when_their_port_gets_another_name_and_number():
    scene = serving(say={"port": "http"})
    scene.service(say={"port": "http"}, ports=[HTTP | {"name": "web", "port": 81}])
    scene.slice("10.0.0.2", ports={"web": 3000})
    scene.wait(2)
    assert (scene.dialled(), scene.reasons()) == (["10.0.0.2:3000"], ["PortNotFound"])


def test_the_event_says_what_the_fault_does():
    scene = serving(say={"nmae": "shop"})
    scene.observe({})
    assert (scene.dialled(), effects(scene)) == ([], {"the Service is not registered"})
    scene.service(say={"tag": "v1"})
    assert (scene.only().tags, effects(scene)) == (
        (),
        {"the Service is registered without its tags"},
    )
    scene.service(say={"tags": "v1"})
    scene.service(say={"tag": "v2"})
    assert effects(scene) == {"the Service keeps its last good settings"}


def test_a_correction_replaces_the_stored_shape():
    scene = serving(say={"tag": "v1"})
    scene.observe(serving(say={"name": "old"}).desired().records)
    scene.service(say={"tags": "v1"})
    assert (scene.only().name, scene.only().tags, scene.reasons()) == ("web", ("v1",), [])


@pytest.mark.parametrize("prefix", ["svcmirror/meta.", "consul.hashicorp.com/service-meta-"])
def test_meta_is_taken_up_to_the_limit_and_refused_beyond_it(prefix):
    scene = FORMATS["consul"]()
    scene.slice("10.0.0.1")
    full = {f"{prefix}k{number:03}": "é" * 254 for number in range(16)}  # 512 bytes each.
    scene.service(say=full)
    records = scene.desired().records
    assert (len(records), scene.reasons()) == (1, [])
    scene.service(say=full | {f"{prefix}z": ""})
    [problem] = scene.desired().problems
    assert (scene.desired().records, problem.reason) == (records, "InvalidAnnotation")
    assert "100 entries and 8 KiB" in problem.mend


def test_an_oversized_value_that_an_earlier_release_stored_is_not_copied():
    [record] = serving().desired().records.values()
    meta = {"note": "x" * 250_000, "team": "shop"}
    scene = serving(say={f"meta.{key}": value for key, value in meta.items()})
    scene.observe({record.id: record._replace(content=record.content._replace(metadata=meta))})
    assert scene.only().metadata == {"team": "shop", "istio.protocol": "http"}


def test_a_pod_with_too_many_labels_is_registered_with_the_shortest():
    scene = serving()
    scene.pod("web-1", {f"example.test/k{n}": "x" * 63 for n in range(3000)} | {"version": "1"})
    metadata = dict(scene.only().metadata)
    del metadata["istio.protocol"]
    assert (metadata["version"], scene.reasons()) == ("1", ["TooManyLabels"])
    assert limits.fits(metadata)
    scene.pod("web-1", {"version": "1"})
    assert scene.reasons() == []


def test_a_value_that_the_registry_refuses_costs_only_its_own_setting():
    scene = serving(say={"tags": "v1", "meta.note": "x" * 200})
    scene.observe({})
    assert (scene.only().tags, "note" in scene.only().metadata) == (("v1",), False)
    assert effects(scene) == {"the Service is registered without its meta"}
