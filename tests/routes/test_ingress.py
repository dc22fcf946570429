"""Which Ingresses give a record, and what is said of the others."""

import pytest

from tests.routes.manifests import HOST, backend, host_rule, ingress
from tests.routes.scene import RouteScene
from tests.services.scene import HTTP, endpoint, port

MODE = {"address-mode": "Ingress"}
PLAIN, SECURE = f"http://{HOST}:80", f"https://{HOST}:443"


@pytest.mark.parametrize(
    ("front", "urls"),
    [
        (ingress(host_rule()), [PLAIN]),
        (ingress(host_rule(port="http")), [PLAIN]),
        (ingress(host_rule(path="/*", path_type="ImplementationSpecific")), [PLAIN]),
        (ingress(host_rule(), host_rule(path="/api")), [PLAIN]),
        (ingress(host_rule(service="ssl-redirect", port="use-annotation"), host_rule()), [PLAIN]),
        (ingress(host_rule(path="/api", service="api"), host_rule()), [PLAIN]),
        (ingress(host_rule(), host_rule("www.shop.test")), [PLAIN, "http://www.shop.test:80"]),
        (ingress(host_rule(), tls=[{"hosts": [HOST]}]), [SECURE]),
        (ingress(host_rule(), tls=[{"hosts": ["*.shop.test"]}]), [SECURE]),
        (ingress(host_rule(), tls=[{"secretName": "any"}]), [SECURE]),
        (ingress(host_rule(), tls=[{"hosts": ["*.test", "other.shop.test"]}]), [PLAIN]),
        (ingress({"host": HOST}, defaultBackend=backend()), [PLAIN]),
        (ingress(defaultBackend=backend()), ["http://192.0.2.7:80"]),
        (ingress(host_rule(""), tls=[{}]), ["http://192.0.2.7:80"]),
        (ingress(host_rule(""), host_rule()), [PLAIN]),
    ],
)
def test_a_usable_ingress_gives_its_host_port_and_tls(front, urls):
    scene = RouteScene(MODE, front)
    assert (scene.urls(), scene.reasons(), scene.started()) == (urls, [], {"Ingress"})


@pytest.mark.parametrize(
    ("front", "reason"),
    [
        (ingress(host_rule(path="/web")), "RoutePartial"),
        (ingress(host_rule(path_type="Exact")), "RoutePartial"),
        (ingress(host_rule("*.shop.test")), "RouteWildcard"),
        (ingress(host_rule("localhost")), "RouteHostLocal"),
        (ingress(host_rule(port=81)), "RouteToOtherPort"),
        (ingress(host_rule(port="admin")), "RouteToOtherPort"),
        (ingress(host_rule(service="api"), host_rule()), "RouteShadowed"),
        (ingress(host_rule(service="api"), defaultBackend=backend()), "NoRoute"),
    ],
)
def test_one_that_becomes_unusable_loses_its_record_and_says_why(front, reason):
    scene = RouteScene(MODE, ingress(host_rule()), ports=[HTTP, port("admin", 9000)])
    assert scene.urls() == [PLAIN]
    scene.put(front)
    [problem] = scene.desired().problems
    assert (scene.urls(), scene.keeps(HOST)) == ([], False)
    assert (problem.reason, problem.severity.value, bool(problem.mend)) == (reason, "warning", True)


def test_an_unusable_one_beside_a_usable_one_is_no_warning():
    public = ingress(host_rule("www.shop.test", "/web"), name="public")
    scene = RouteScene(MODE, ingress(host_rule()), public)
    assert scene.urls() == [PLAIN]
    assert [each.severity.value for each in scene.desired().problems] == ["normal"]


def test_one_in_another_namespace_does_not_count():
    scene = RouteScene(MODE)
    scene.put(ingress(host_rule()), namespace="bank")
    assert (scene.urls(), scene.reasons()) == ([], ["NoRoute"])


def test_without_an_address_in_its_status_it_keeps_a_record_but_gets_none():
    scene = RouteScene(MODE)
    scene.put(ingress(host_rule()), {})
    assert (scene.urls(), scene.keeps(HOST), scene.reasons()) == ([], True, ["RoutePending"])


@pytest.mark.parametrize(("older", "urls"), [({}, []), ({"ingressClassName": "other"}, [PLAIN])])
def test_an_older_ingress_at_the_same_proxy_takes_the_host(older, urls):
    scene = RouteScene(MODE, ingress(host_rule()))
    scene.put(ingress(host_rule(service="api"), name="old", **older), created="2020")
    assert scene.urls() == urls


def test_an_older_canary_does_not_take_the_host():
    canary = ingress(host_rule(service="web-next"), name="canary")
    canary["metadata"]["annotations"] = {"nginx.ingress.kubernetes.io/canary": "true"}
    scene = RouteScene(MODE, ingress(host_rule()))
    scene.put(canary, created="2020")
    assert scene.urls() == [PLAIN]


def test_without_a_ready_endpoint_the_host_is_dead():
    scene = RouteScene(MODE, ingress(host_rule()))
    scene.slice(endpoint("10.0.0.1", ready=False))
    assert (scene.urls(), HOST in scene.desired().dead) == ([], True)


def test_the_record_names_no_port_that_the_proxy_does_not_serve():
    ports = [HTTP, port("management", 9000), port("grpc", 9090)]
    metadata = RouteScene(MODE, ingress(host_rule()), ports=ports).only().metadata
    assert metadata == {"app": "web", "istio.protocol": "http", "svcmirror-via": "ingress"}
