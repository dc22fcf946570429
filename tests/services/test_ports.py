"""Callers, Spring Boot Admin and grpc-spring are each sent to the right port and address."""

import pytest

from adapters.controllers.services.metadata import MetadataFilter, parse_pattern
from tests.services.scene import HTTP, Scene, endpoint, port, serving
from tests.services.test_stored_shapes import FORMATS
from tests.services.test_translation import with_ports

THREE_PORTS = (
    port("management", 81, targetPort=3001, nodePort=30081),
    port("grpc", 90, targetPort=3002, nodePort=30090),
    HTTP | {"nodePort": 30080},
)
V4, V6 = "203.0.113.5", "2001:db8::5"


def named(*names, **options):
    return with_ports(*(port(name, 8000 + n) for n, name in enumerate(names)), **options)


def stored_metadata(scene):
    content = next(iter(scene.desired().records.values())).content
    return next(
        getattr(content, field)
        for field in ("metadata", "meta", "properties")
        if hasattr(content, field)
    )


class TestChoice:
    @pytest.mark.parametrize(
        "name",
        [
            *("actuator", "http-actuator", "management", "https-mgmt", "admin", "http-admin2"),
            *("health", "http-healthz", "readiness-probe", "status-port", "debug", "tcp-jmx"),
            *("prometheus", "http-envoy-prom", "http-monitoring", "stats"),
            *("http-actuators", "http-administration", "http-ready", "http-mon"),
        ],
    )
    def test_a_port_for_operating_the_service_comes_last(self, name):
        scene = named(name, "web")
        assert (scene.only().port, scene.reasons()) == (8001, [])

    def test_of_those_the_one_for_metrics_is_the_very_last(self):
        assert named("http-metrics", "actuator").only().port == 8001

    def test_the_services_own_name_does_not_make_a_port_one_of_those(self):
        scene = Scene()
        scene.service("user-admin", ports=[port("grpc", 90), port("http-user-admin", 80)])
        scene.slice("10.0.0.1", service="user-admin", ports={"grpc": 90, "http-user-admin": 80})
        assert scene.only("user-admin").port == 80

    def test_a_toss_up_is_named_until_the_owner_chooses(self):
        scene = named("tcp-replication", "tcp-clients")
        [problem] = scene.desired().problems
        assert (scene.only().port, problem.reason) == (8000, "PortAmbiguous")
        assert problem.cause.startswith("port tcp-replication (8000) is registered")
        assert problem.cause.endswith("tcp-clients (8001)")
        assert named("tcp-replication", "tcp-clients", say={"port": "8000"}).reasons() == []

    def test_a_udp_port_comes_after_any_tcp_port(self):
        scene = with_ports(port("gossip", 7946, protocol="UDP"), port("http-admin", 8080))
        assert scene.only().port == 8080

    def test_a_main_port_that_loses_only_for_stating_no_protocol_is_named(self):
        assert named("http-internal", "web").reasons() == ["PortAmbiguous"]
        assert named("http", "web").reasons() == []

    def test_a_toss_up_between_grpc_ports_is_named_until_the_owner_chooses(self):
        ports = "http", "grpc-replication", "grpc-clients"
        [problem] = named(*ports).desired().problems
        assert problem.cause.startswith("port grpc-replication (8001) is the gRPC_port")
        assert named(*ports, say={"meta.gRPC_port": "8002"}).reasons() == []

    @pytest.mark.parametrize("name", ["jmx-management", "tcp-jmx-mgmt"])
    def test_a_jmx_port_is_not_the_actuators(self, name):
        assert "management.port" not in named("http", name).only().metadata

    def test_two_ways_to_one_target_port_are_no_toss_up(self):
        assert with_ports(HTTP, port("http-alt", 8080, targetPort=3000)).reasons() == []


class TestOtherPorts:
    @pytest.mark.parametrize("registry", FORMATS)
    @pytest.mark.parametrize(
        ("mode", "management", "grpc"),
        [
            ("pod", "3001", "3002"),
            ("cluster-ip", "81", "90"),
            ("node-port", "30081", "30090"),
            ("load-balancer", "81", "90"),
        ],
    )
    def test_they_are_named_as_dialled_in_every_registry(self, registry, mode, management, grpc):
        scene = FORMATS[registry]()
        scene.node("n1", InternalIP="192.168.0.1")
        scene.list_nodes()
        say = {"address-mode": mode} | ({"port": "http"} if registry == "eurekamirror" else {})
        scene.service(say=say, ports=THREE_PORTS, type="LoadBalancer", ingress=[{"ip": V4}])
        served = {each["name"]: each["targetPort"] for each in THREE_PORTS}
        scene.slice(endpoint("10.0.0.1", node="n1"), ports=served)
        metadata = stored_metadata(scene)
        key = "management-port" if registry == "consul" else "management.port"
        assert (metadata[key], metadata["gRPC_port"]) == (management, grpc)

    @pytest.mark.parametrize(
        ("names", "expected"),
        [
            (["http", "admin", "grpc-web", "grpc-health"], {}),
            (["actuator"], {}),
            (["grpc"], {"gRPC_port": "8000"}),
            (["http", "grpc-management", "tcp-grpc"], {"gRPC_port": "8002"}),
            (["https", "management"], {"management.port": "8001"}),
            (["https", "http-mgmt"], {"management.port": "8001", "management.scheme": "http"}),
        ],
    )
    def test_only_a_port_that_says_so_is_named(self, names, expected):
        metadata = named(*names).only().metadata
        assert {k: v for k, v in metadata.items() if k.startswith(("manage", "gRPC"))} == expected

    def test_a_number_that_serves_http_too_is_not_called_the_grpc_port(self):
        assert (
            "gRPC_port" not in with_ports(HTTP, port("grpc", 90, targetPort=3000)).only().metadata
        )

    def test_a_port_that_the_pod_lacks_is_not_named(self):
        metadata = serving(ports=THREE_PORTS, served={"http": 3000}).only().metadata
        assert metadata == {"istio.protocol": "http"}

    def test_the_owners_entries_win_in_any_spelling_that_those_clients_read(self):
        say = {"meta.gRPC.port": "1", "meta.management-port": "2"}
        metadata = with_ports(*THREE_PORTS, say=say).only().metadata
        assert metadata.keys().isdisjoint({"gRPC_port", "management.port"})
        assert (metadata["gRPC.port"], metadata["management-port"]) == ("1", "2")

    def test_the_owners_management_port_does_not_get_another_ports_scheme(self):
        scene = named("https", "http-mgmt", say={"meta.management.port": "8000"})
        assert "management.scheme" not in scene.only().metadata


class TestFamilies:
    def dual_stack(self, mode, families, **spec):
        cluster_ips = [{"IPv4": "10.96.0.7", "IPv6": "fd96::7"}[each] for each in families]
        scene = Scene()
        scene.node("n1", InternalIP=V4, ExternalIP=V6)
        scene.list_nodes()
        scene.service(
            say={"address-mode": mode},
            ports=[HTTP | {"nodePort": 30080}],
            type="LoadBalancer",
            ipFamilies=families,
            clusterIP=cluster_ips[0],
            clusterIPs=cluster_ips,
            **spec,
        )
        scene.slice(endpoint("fd00::1", node="n1"), name="six", family="IPv6")
        if "selector" not in spec:
            scene.slice(endpoint("10.0.0.1", node="n1"))
        return [instance.address for instance in scene.instances()]

    @pytest.mark.parametrize(
        ("families", "address"),
        [(["IPv4"], V4), (["IPv6"], V6), (["IPv4", "IPv6"], V4), (["IPv6", "IPv4"], V6)],
    )
    @pytest.mark.parametrize(
        ("mode", "spec"),
        [
            ("node-port", {}),
            ("load-balancer", {"ingress": [{"ip": V4}, {"ip": V6}]}),
            ("by-type", {"ingress": [{"ip": V4}, {"ip": V6}]}),
            ("by-type", {"externalIPs": [V4, V6]}),
        ],
    )
    def test_every_mode_follows_the_first_family(self, mode, spec, families, address):
        assert self.dual_stack(mode, families, **spec) == [address]

    def test_a_load_balancer_that_has_only_the_other_family_is_still_registered(self):
        assert self.dual_stack("load-balancer", ["IPv6"], ingress=[{"ip": V4}]) == [V4]

    def test_an_external_ip_that_nothing_forwards_is_passed_over(self):
        spec = {"externalIPs": [V6], "ingress": [{"hostname": "lb.test"}]}
        assert self.dual_stack("by-type", ["IPv4"], **spec) == ["lb.test"]

    @pytest.mark.parametrize(
        ("mode", "families", "addresses"),
        [
            ("cluster-ip", ["IPv4", "IPv6"], ["fd96::7"]),
            ("node-port", ["IPv4", "IPv6"], [V6]),
            ("cluster-ip", ["IPv4"], []),
            ("node-port", ["IPv4"], []),
        ],
    )
    def test_hand_made_endpoints_are_reached_only_in_their_family(self, mode, families, addresses):
        assert self.dual_stack(mode, families, selector=None) == addresses

    def test_endpoints_that_the_service_cannot_forward_to_are_reported(self):
        scene = Scene()
        scene.service(selector=None, say={"address-mode": "cluster-ip"})
        scene.slice("fd00::1", family="IPv6")
        assert scene.reasons() == ["FamilyMismatch"]


class TestConsul:
    @pytest.mark.parametrize(("name", "reported"), [("cart.shop", 1), ("n" * 64, 1), ("n" * 63, 0)])
    @pytest.mark.parametrize("registry", ["consul", "eureka"])
    def test_a_name_that_its_dns_cannot_find_is_reported(self, registry, name, reported):
        scene = FORMATS[registry]()
        scene.service(say={"name": name})
        scene.slice("10.0.0.1")
        assert len(scene.desired().records) == 1
        assert scene.reasons() == ["NameNotInDns"] * reported * (registry == "consul")

    @pytest.mark.parametrize("weight", ["1", "90", ""])
    def test_a_weight_is_in_meta_too(self, weight):
        scene = FORMATS["consul"]()
        scene.service(say={"weight": weight})
        scene.slice("10.0.0.1")
        assert stored_metadata(scene).get("weight", "") == weight


class TestPublishedMetadata:
    LABELS = {"app": "web", "db.Password": "hunter2", "example.test/api-key": "k", "token": "t"}  # noqa: RUF012

    @pytest.mark.parametrize("mode", ["pod", "cluster-ip"])
    def test_likely_credentials_are_published_only_when_annotated(self, mode):
        say = {"address-mode": mode, "meta.user.password": "meant"}
        scene = serving(say=say, selector=self.LABELS)
        scene.pod("web-1", self.LABELS)
        expected = {"app": "web", "user.password": "meant", "istio.protocol": "http"}
        assert scene.only().metadata == expected

    def test_one_that_an_earlier_release_stored_is_not_kept_for_a_faulty_service(self):
        [record] = serving().desired().records.values()
        scene = serving(say={"tag": "v1"})
        scene.pod("web-1", self.LABELS)
        scene.observe(
            {record.id: record._replace(content=record.content._replace(metadata=self.LABELS))}
        )
        assert scene.only().metadata == {"app": "web", "istio.protocol": "http"}

    def test_patterns_leave_out_labels_and_annotated_entries(self):
        patterns = tuple(map(parse_pattern, ["'*.istio.io/*'", "TEAM", "istio*"]))
        scene = serving(
            say={"meta.team": "a"}, policy={"metadata_filter": MetadataFilter(patterns)}
        )
        scene.pod("web-1", {"security.istio.io/tlsMode": "istio", "teams": "b"})
        assert scene.only().metadata == {"teams": "b", "istio.protocol": "http"}


@pytest.mark.parametrize("key", ["svcmirror-traffic", "svcmirror-via", "svcmirror-guest-of"])
def test_no_annotation_sets_a_key_that_svcmirror_reads_back(key):
    assert key not in named("http", say={f"meta.{key}": "10"}).only().metadata
