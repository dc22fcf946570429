"""What a Service and its endpoints become."""

import pytest

from adapters.controllers.services.address_modes.catalog import ClusterIpMode
from adapters.controllers.services.policy import NameTemplate
from adapters.controllers.services.protocol import protocol_of
from adapters.core.model import OwnerMark, Severity
from adapters.core.scope import Scope, Shard, shard_of
from adapters.kube.objects import ServicePort
from adapters.kube.selector import Selector
from tests.services.scene import HTTP, Scene, endpoint, port, serving

CONSUL = "consul.hashicorp.com/service-"
WITH_CONSUL = {"consul_annotations": True}


def with_ports(*ports, **options):
    served = {each["name"]: each.get("targetPort", each["port"]) for each in ports}
    return serving(ports=ports, served=served, **options)


class TestPorts:
    @pytest.mark.parametrize(
        ("mode", "dialled"), [("pod", "10.0.0.1:3000"), ("cluster-ip", "10.96.0.7:80")]
    )
    def test_an_address_is_never_mixed_with_the_other_kinds_port(self, mode, dialled):
        assert serving(say={"address-mode": mode}).dialled() == [dialled]

    @pytest.mark.parametrize(
        ("ports", "chosen"),
        [
            ([port("metrics", 9090), port("http", 8080)], 8080),
            ([port("http-metrics", 9090), port("http", 8080)], 8080),
            ([port("metrics", 9090), port("grpc", 50051)], 50051),
            ([port("grpc", 50051), port("web", 8443, appProtocol="https")], 8443),
            ([port("sql", 5432), port("admin", 5433)], 5432),
            ([port("metrics", 9090)], 9090),
            ([port("", 6379)], 6379),
        ],
    )
    def test_each_pod_is_one_instance_on_the_port_that_callers_want(self, ports, chosen):
        assert with_ports(*ports).only().port == chosen

    @pytest.mark.parametrize("choice", ["admin", " Admin ", "81", "'81'", "3001"])
    def test_the_annotation_chooses_by_name_port_or_target_port(self, choice):
        scene = with_ports(HTTP, port("admin", 81, targetPort=3001), say={"port": choice})
        assert scene.dialled() == ["10.0.0.1:3001"]

    @pytest.mark.parametrize(("mode", "number"), [("pod", "9102"), ("cluster-ip", "9090")])
    def test_other_ports_are_metadata_as_dialled_at_that_address(self, mode, number):
        scene = with_ports(HTTP, port("metrics", 9090, targetPort=9102), say={"address-mode": mode})
        ports = {key: value for key, value in scene.only().metadata.items() if "port" in key}
        assert ports == {"port-metrics": number}

    def test_a_slice_port_that_nobody_can_dial_is_not_published(self):
        scene = Scene()
        scene.service()
        scene.slice("10.0.0.1", ports={"http": 99999})
        assert (scene.dialled(), scene.reasons()) == ([], ["PortNotServed"])

    def test_a_named_target_port_may_differ_from_pod_to_pod(self):
        scene = Scene()
        scene.service(ports=[port("http", 80, targetPort="web")])
        scene.slice("10.0.0.1", name="a", ports={"http": 3000})
        scene.slice("10.0.0.2", name="b", ports={"http": 4000})
        scene.slice("10.0.0.3", name="c", ports={})
        assert scene.dialled() == ["10.0.0.1:3000", "10.0.0.2:4000"]
        assert scene.reasons() == ["PortNotServed"]

    def test_every_port_gives_one_instance_for_each_number(self):
        ports = [port("dns", 53, protocol="UDP"), port("dns-tcp", 53), port("metrics", 9153)]
        scene = with_ports(*ports, policy={"every_port": True})
        assert [(i.port, i.protocol) for i in scene.instances()] == [(53, "tcp"), (9153, "")]

    def test_a_service_without_ports_needs_a_number(self):
        scene = serving(ports=[], served={}, clusterIP="None")
        assert (scene.dialled(), scene.reasons()) == ([], ["NoPorts"])
        scene.service(ports=[], clusterIP="None", say={"port": "7000"})
        assert (scene.dialled(), scene.reasons()) == (["10.0.0.1:7000"], [])

    @pytest.mark.parametrize(
        ("fields", "protocol"),
        [
            ({"name": "HTTP-api"}, "http"),
            ({"name": "http2"}, "http2"),
            ({"name": "grpc-web-ui"}, "grpc-web"),
            ({"name": "grpc-api"}, "grpc"),
            ({"name": "redis"}, "redis"),
            ({"name": "httpd"}, ""),
            ({"name": "db", "port": 3306}, "tcp"),
            ({"name": "http", "protocol": "UDP"}, "udp"),
            ({"name": "http", "app_protocol": "GRPC"}, "grpc"),
            ({"name": "http", "app_protocol": "example.com/own"}, ""),
            ({"name": "", "app_protocol": "kubernetes.io/h2c"}, "http2"),
            ({"name": "", "app_protocol": "kubernetes.io/wss"}, "https"),
        ],
    )
    def test_the_protocol_follows_istio(self, fields, protocol):
        assert protocol_of(ServicePort(**{"port": 80, "target_port": 80} | fields)) == protocol

    def test_only_a_tls_port_is_secure(self):
        assert with_ports(port("https", 8443)).only().secure
        assert not with_ports(port("http", 8443)).only().secure


class TestContent:
    def test_labels_zone_protocol_and_annotations_reach_the_instance(self):
        scene = Scene()
        say = {"name": "Shop", "tags": r"a, b\,c,,a", "weight": " 5", "health-path": "up"}
        scene.service(say=say | {"meta.team": "blue", "meta.version": "pinned"})
        scene.pod("web-1", {"app.kubernetes.io/name": "web", "version": "v1"})
        scene.slice(endpoint("10.0.0.1", "web-1", zone="eu-1a"))
        found = scene.only()
        assert (found.name, found.tags, found.weight, found.health_path) == (
            "Shop",
            ("a", "b,c"),
            5,
            "/up",
        )
        assert found.metadata == {
            "app.kubernetes.io/name": "web",
            "version": "pinned",
            "team": "blue",
            "zone": "eu-1a",
            "istio.protocol": "http",
        }

    def test_a_pod_label_cannot_steer_load_balancers_by_accident(self):
        scene = serving()
        scene.pod("web-1", {"weight": "heavy", "zone": "dmz", "app": "web"})
        assert scene.only().metadata == {"app": "web", "istio.protocol": "http"}

    def test_the_template_names_what_no_annotation_does(self):
        policy = {"name_template": NameTemplate.parse("{name}.{namespace}")}
        assert serving(policy=policy).only().name == "web.shop"
        assert serving(policy=policy, say={"name": "front"}).only().name == "front"

    @pytest.mark.parametrize(
        "text", ["", "web", "{namespace}", "{name}/{namespace}", "{name}{nme}"]
    )
    def test_an_unusable_template_is_refused(self, text):
        with pytest.raises(ValueError, match=r"\{name\}"):
            NameTemplate.parse(text)


class TestFamilies:
    @pytest.mark.parametrize(
        ("families", "address"), [(["IPv4", "IPv6"], "10.0.0.1"), (["IPv6", "IPv4"], "fd00::1")]
    )
    def test_a_dual_stack_pod_is_one_instance_in_the_first_family(self, families, address):
        scene = serving(ipFamilies=families)
        scene.slice(endpoint("fd00::1", "web-1"), name="six", family="IPv6")
        assert scene.only().address == address

    def test_the_second_family_does_not_stand_in_while_the_first_is_late(self):
        scene = Scene()
        scene.service(ipFamilies=["IPv4", "IPv6"])
        scene.slice(endpoint("fd00::1", "web-1"), family="IPv6")
        assert scene.dialled() == []

    @pytest.mark.parametrize(("family", "address"), [("IPv6", "fd00::9"), ("FQDN", "db.example")])
    def test_a_selectorless_service_takes_the_slices_that_it_has(self, family, address):
        scene = Scene()
        scene.service(selector=None, clusterIP="None", ipFamilies=["IPv4", "IPv6"])
        scene.slice(address, family=family)
        assert scene.only().address == address


class TestScope:
    @pytest.mark.parametrize(
        ("policy", "service", "reason"),
        [
            ({}, {"say": {"enabled": " False"}}, "Disabled"),
            ({}, {"say": {"enabled": "no", "weight": "heavy"}}, "Disabled"),
            ({}, {"say": {"targets": "consul, ServiceComb"}}, "OtherTargets"),
            ({}, {"type": "ExternalName"}, "ExternalName"),
            ({}, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, "Terminating"),
            (
                {},
                {
                    "metadata": {"labels": OwnerMark("other", "x", "import").labels()},
                    "say": {"enabled": "1"},
                },
                "Imported",
            ),
            ({"opt_in": True}, {}, "NotOptedIn"),
            ({"selector": Selector.parse("team=a")}, {"say": {"enabled": "true"}}, "NotSelected"),
            ({"scope": Scope(namespaces=("blog",))}, {}, "NamespaceNotWatched"),
            ({"scope": Scope(excluded=frozenset({"shop"}))}, {}, "NamespaceExcluded"),
            ({"scope": Scope(shard=Shard(1 - shard_of("shop/web", 2), 2))}, {}, "OtherShard"),
            (WITH_CONSUL, {"say": {f"{CONSUL}sync": "false"}}, "Disabled"),
        ],
    )
    def test_a_service_left_out_says_why_and_keeps_nothing(self, policy, service, reason):
        desired = serving(policy=policy, **service).desired()
        assert [(p.reason, p.severity) for p in desired.problems] == [(reason, Severity.NOTE)]
        assert not (desired.records or desired.incomplete or desired.waiting)

    @pytest.mark.parametrize(
        ("policy", "service"),
        [
            ({"opt_in": True}, {"say": {"enabled": '"yes"'}}),
            ({"selector": Selector.parse("team=a")}, {"metadata": {"labels": {"team": "a"}}}),
            ({}, {"say": {"targets": "consul,eureka"}}),
            ({}, {"say": {"enabled": "", "name": " ", "port": "''"}}),
            ({}, {"say": {f"{CONSUL}sync": "false"}}),
            ({"opt_in": True, **WITH_CONSUL}, {"say": {f"{CONSUL}sync": "true"}}),
        ],
    )
    def test_a_service_in_scope_is_mirrored(self, policy, service):
        scene = serving(policy=policy, **service)
        assert (scene.dialled(), scene.reasons()) == (["10.0.0.1:3000"], [])

    def test_the_clusters_own_services_are_left_out_by_default(self):
        scene = Scene()
        scene.service("kubernetes", "default")
        scene.service("kube-dns", "kube-system")
        assert scene.reasons("kubernetes", "default") == ["ApiServer"]
        assert scene.reasons("kube-dns", "kube-system") == ["NamespaceNotWatched"]

    def test_a_service_follows_its_endpoints_again_once_it_is_turned_back_on(self):
        scene = serving()
        scene.service(say={"enabled": "false"})
        scene.slice("10.0.0.2")
        scene.wait(3)
        scene.service()
        assert scene.dialled() == ["10.0.0.2:3000"]


class TestAddressModes:
    NODE_PORT = (HTTP | {"nodePort": 30080},)

    def on_nodes(self, mode="node-port", **service):
        scene = serving(
            **{"type": "NodePort", "ports": self.NODE_PORT, "say": {"address-mode": mode}} | service
        )
        scene.node("n1", InternalIP="192.168.0.1", ExternalIP="198.51.100.1", zone="eu-1a")
        scene.node("n2", InternalIP="192.168.0.2")
        scene.node("idle", InternalIP="192.168.0.3")
        scene.list_nodes()
        return scene

    def test_each_node_with_a_ready_pod_is_one_instance(self):
        scene = self.on_nodes()
        scene.slice(endpoint("10.0.0.2", node="n1"), endpoint("10.0.0.3", node="n2"), name="b")
        assert scene.dialled() == ["192.168.0.1:30080", "192.168.0.2:30080"]
        assert scene.instances()[0].metadata == {
            "app": "web",
            "zone": "eu-1a",
            "istio.protocol": "http",
        }
        scene.slice(
            endpoint("10.0.0.2", node="n1"), endpoint("10.0.0.3", node="n2", ready=False), name="b"
        )
        assert scene.dialled() == ["192.168.0.1:30080"]
        assert "192.168.0.2" in scene.desired().dead

    def test_records_follow_a_nodes_address_and_readiness(self):
        scene = self.on_nodes()
        scene.node("n1", InternalIP="192.168.0.9")
        assert scene.dialled() == ["192.168.0.9:30080"]
        scene.node("n1", InternalIP="192.168.0.9", ready="Unknown")
        assert (scene.dialled(), scene.reasons()) == ([], ["NoNodeAddress"])
        assert "192.168.0.9" in scene.desired().dead

    def test_nodes_are_read_only_when_needed_and_nothing_is_removed_until_then(self):
        scene = serving(type="NodePort", ports=self.NODE_PORT)
        assert not scene.node_informer.was_started
        scene.service(type="NodePort", ports=self.NODE_PORT, say={"address-mode": "NodePort"})
        assert scene.node_informer.was_started
        assert scene.desired().waiting
        scene.node_informer.error_log.failed("403 Forbidden")
        scene.wait(1)
        assert scene.reasons() == ["NodesUnreadable"]

    def test_a_load_balancer_is_registered_once_it_has_an_address(self):
        balanced = {"type": "LoadBalancer", "say": {"address-mode": "load-balancer"}}
        scene = serving(**balanced)
        assert (scene.dialled(), scene.reasons()) == ([], ["AddressPending"])
        assert scene.desired().incomplete  # So any records at its Pods' addresses stay until then.
        scene.service(**balanced, ingress=[{"ip": "203.0.113.5"}, {"hostname": "lb.example"}])
        assert scene.dialled() == ["203.0.113.5:80", "lb.example:80"]
        assert not scene.desired().incomplete

    def test_a_cluster_ip_with_nothing_ready_behind_it_is_dead(self):
        scene = serving(policy={"address_mode": ClusterIpMode()})
        scene.slice(endpoint("10.0.0.1", "web-1", ready=False))
        assert (scene.dialled(), scene.reasons()) == ([], ["NoReadyEndpoints"])
        assert "10.96.0.7" in scene.desired().dead

    @pytest.mark.parametrize(
        ("service", "dialled"),
        [
            ({"type": "ClusterIP"}, "10.0.0.1:3000"),
            ({"type": "NodePort"}, "198.51.100.1:30080"),
            ({"type": "LoadBalancer", "ingress": [{"ip": "203.0.113.5"}]}, "203.0.113.5:80"),
            ({"type": "NodePort", "externalIPs": ["203.0.113.9"]}, "203.0.113.9:80"),
        ],
    )
    def test_by_type_picks_addresses_as_consul_k8s_does(self, service, dialled):
        assert self.on_nodes("by-type", **service).dialled() == [dialled]

    @pytest.mark.parametrize(
        ("mode", "service"),
        [
            ("cluster-ip", {"clusterIP": "None"}),
            ("node-port", {}),
            ("load-balancer", {"type": "NodePort"}),
        ],
    )
    def test_a_mode_that_the_type_cannot_serve_is_reported(self, mode, service):
        scene = serving(say={"address-mode": mode}, **service)
        assert (scene.dialled(), scene.reasons()) == ([], ["AddressModeUnfit"])

    def test_the_old_addresses_count_as_serving_after_a_change_of_mode(self):
        scene = self.on_nodes()
        scene.service(type="NodePort", ports=self.NODE_PORT, say={"address-mode": "cluster-ip"})
        assert scene.dialled() == ["10.96.0.7:80"]
        assert {"192.168.0.1", "10.0.0.1"} <= scene.desired().serving


class TestConsulAnnotations:
    def test_they_are_honoured(self):
        said = {
            "name": " shop ",
            "port": "admin",
            "tags": r"a\,b, c",
            "weight": "7",
            "meta-team": "blue",
        }
        say = {CONSUL + key: value for key, value in said.items()}
        found = with_ports(HTTP, port("admin", 81), policy=WITH_CONSUL, say=say).only()
        assert (found.name, found.port, found.tags, found.weight) == ("shop", 81, ("a,b", "c"), 7)
        assert found.metadata["team"] == "blue"

    def test_ours_win(self):
        say = {f"{CONSUL}name": "theirs", "name": "ours", f"{CONSUL}meta-k": "1", "meta.k": "2"}
        found = serving(policy=WITH_CONSUL, say=say).only()
        assert (found.name, found.metadata["k"]) == ("ours", "2")

    @pytest.mark.parametrize(("number", "dialled"), [("3000", 3000), ("80", 3000), ("9999", 9999)])
    def test_a_port_number_need_not_be_declared(self, number, dialled):
        assert serving(policy=WITH_CONSUL, say={f"{CONSUL}port": number}).only().port == dialled

    @pytest.mark.parametrize("key", ["sync", "weight"])
    def test_what_consul_k8s_passed_over_is_only_reported(self, key):
        scene = serving(policy=WITH_CONSUL, say={CONSUL + key: "maybe"})
        assert (scene.dialled(), scene.reasons()) == (["10.0.0.1:3000"], ["InvalidAnnotation"])
