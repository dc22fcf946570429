"""Which HTTPRoutes and GRPCRoutes give a record, and what is said of the others."""

import pytest

from adapters.core.scope import Scope, Shard, shard_of
from tests.routes.manifests import (
    FROM_ALL,
    HOST,
    HTTP,
    HTTPS,
    answer,
    condition,
    gateway,
    route,
    rule,
)
from tests.routes.scene import RouteScene

MODE = {"address-mode": "gateway"}
PLAIN, SECURE = f"http://{HOST}:80", f"https://{HOST}:443"
ROOT, SUBPATH = {"path": {"type": "PathPrefix", "value": "/"}}, {"path": {"value": "/web"}}


def selecting(**labels):
    namespaces = {"from": "Selector", "selector": {"matchLabels": labels}}
    return {"allowedRoutes": {"namespaces": namespaces}}


@pytest.mark.parametrize(
    ("listeners", "front", "url"),
    [
        ([HTTP], route(), PLAIN),
        ([HTTP], route(rule(SUBPATH), rule(SUBPATH, ROOT)), PLAIN),
        ([HTTP | {"port": 8080}], route(), f"http://{HOST}:8080"),
        ([HTTP, HTTPS], route(), SECURE),
        ([HTTP, HTTPS], route(parent={"sectionName": "http"}), PLAIN),
        ([HTTP, HTTPS], route(parent={"port": 80}), PLAIN),
        ([HTTP, HTTPS | {"hostname": "other.test"}], route(), PLAIN),
        ([HTTP, HTTPS | {"protocol": "TLS"}], route(), PLAIN),
        ([HTTP, HTTPS | {"allowedRoutes": {"kinds": [{"kind": "GRPCRoute"}]}}], route(), PLAIN),
        ([HTTP | {"hostname": HOST}], route(hosts=()), PLAIN),
        ([HTTP | {"hostname": HOST}], route(hosts=["*.test"]), PLAIN),
        ([HTTP | {"hostname": "*.test"}], route(hosts=[HOST, "test", "a.org"]), PLAIN),
        ([HTTP], route(hosts=[HOST, "*.shop.test"]), PLAIN),
        ([HTTP, HTTPS | selecting(team="shop")], route(), PLAIN),
        ([HTTP | selecting(team="shop"), HTTPS | selecting(team="shop")], route(), SECURE),
        ([HTTP, HTTPS | selecting(**{"kubernetes.io/metadata.name": "shop"})], route(), SECURE),
    ],
)
def test_a_usable_route_gives_its_host_and_its_listeners_port_and_tls(listeners, front, url):
    scene = RouteScene(MODE, gateway(*listeners), front)
    assert (scene.urls(), scene.reasons()) == ([url], [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (route(rule(SUBPATH)), "RoutePartial"),
        (route(rule({"path": {"type": "Exact", "value": "/"}})), "RoutePartial"),
        (route(rule({"headers": [{"name": "canary", "value": "1"}]})), "RoutePartial"),
        (route(rule({"method": "GET"})), "RoutePartial"),
        (route(hosts=["*.shop.test"]), "RouteWildcard"),
        (route(hosts=["localhost"]), "RouteHostLocal"),
        (route(rule(port=81)), "RouteToOtherPort"),
        (route(rule(service="api"), rule()), "RouteShadowed"),
        (route(rule(service="api"), name="a-first"), "RouteShadowed"),
        (route(rule(weight=0)), "NoRoute"),
        (route(rule(namespace="bank")), "NoRoute"),
        (route(rule(group="multicluster.x-k8s.io", kind="ServiceImport")), "NoRoute"),
        (route(parent={"name": "egde"}), "RouteNotAccepted"),
        (route(parent={"sectionName": "htp"}), "RouteNotAccepted"),
        (route(parent={"group": "", "kind": "Service"}), "RouteNotAccepted"),
        (gateway(HTTP | {"hostname": "*.web.shop.test"}), "RouteNotAccepted"),
        (gateway(HTTP | selecting(team="a"), HTTPS | selecting(team="b")), "RouteAmbiguous"),
        (
            gateway(HTTP, HTTP | {"name": "own", "hostname": HOST} | selecting(team="b")),
            "RouteShadowed",
        ),
    ],
)
def test_one_that_becomes_unusable_loses_its_record_and_says_why(change, reason):
    scene = RouteScene(MODE, gateway(), route())
    scene.put(change)
    [problem] = scene.desired().problems
    assert (scene.urls(), scene.keeps(HOST)) == ([], False)
    assert (problem.reason, problem.severity.value, bool(problem.mend)) == (reason, "warning", True)


def test_a_refusal_is_passed_on_in_the_controllers_words():
    scene = RouteScene(MODE, gateway())
    scene.put(route(), answer(route(), "False", "NotAllowedByListeners"))
    assert (scene.urls(), scene.keeps(HOST)) == ([], False)
    assert "NotAllowedByListeners" in scene.desired().problems[0].cause


def test_a_gateway_in_another_namespace_is_followed_while_it_allows_the_route():
    scene = RouteScene(MODE, route(parent={"namespace": "infra"}))
    scene.put(gateway(HTTP | FROM_ALL, HTTPS), namespace="infra")
    assert scene.urls() == [PLAIN]
    scene.put(gateway(HTTP, HTTPS), namespace="infra")
    assert (scene.urls(), scene.reasons()) == ([], ["RouteNotAccepted"])


@pytest.mark.parametrize(("reason", "url"), [("Invalid", PLAIN), ("Pending", SECURE)])
def test_a_listener_that_does_not_work_is_passed_over(reason, url):
    scene = RouteScene(MODE, route())
    broken = {"name": "https", "conditions": [condition("False", reason, kind="Programmed")]}
    scene.put(gateway(HTTP, HTTPS), {"listeners": [broken]})
    assert scene.urls() == [url]


def test_with_no_host_anywhere_the_gateways_address_serves_but_not_with_tls():
    scene = RouteScene(MODE, route(hosts=()))
    status = {"addresses": [{"value": "192.0.2.7"}, {"value": "2001:db8::7"}]}
    scene.put(gateway(HTTP, HTTPS), status)
    assert scene.urls() == ["http://192.0.2.7:80"]
    scene.put(gateway(HTTPS), status)
    assert (scene.urls(), scene.reasons()) == ([], ["RouteWildcard"])


def test_an_edit_that_the_status_has_yet_to_follow_changes_nothing():
    scene = RouteScene(MODE, gateway())
    scene.put(route(), generation=2)
    assert (scene.urls(), scene.reasons()) == ([PLAIN], [])


@pytest.mark.parametrize(
    "status",
    [
        {},
        answer(route(), "Unknown", "Pending", generation=2),
        answer(route(), "False", "NoMatchingParent", generation=1),
        answer(route(parent={"name": "former"})),
    ],
    ids=["none", "undecided", "an outdated refusal", "of a former parent"],
)
def test_a_route_whose_status_lags_keeps_a_record_but_gets_none(status):
    scene = RouteScene(MODE, gateway(), route(name="second", hosts=["www.shop.test"]))
    scene.put(route(), status, generation=2)
    assert scene.urls() == ["http://www.shop.test:80"]
    assert (scene.keeps(HOST), scene.reasons()) == (True, ["RoutePending"])
    assert not scene.keeps("www.shop.test")  # Under a former name, say.
    assert not scene.keeps("10.0.0.1")


@pytest.mark.parametrize("listed", [True, False], ids=["its status lags", "it cannot be read"])
def test_a_drain_does_not_wait_for_a_route(listed):
    scene = RouteScene(MODE, gateway(), listed=listed)
    scene.put(route(), {})
    assert scene.keeps(HOST)
    scene.service(say=MODE | {"traffic": "0%"})
    assert not scene.keeps(HOST)


def test_a_grpc_route_may_name_its_service_but_not_one_method():
    whole, one = {"method": {"service": "shop.Web"}}, {"method": {"method": "Get"}}
    scene = RouteScene(MODE, gateway(HTTPS), route(rule(whole), kind="GRPCRoute"))
    assert (scene.urls(), scene.only().metadata["gRPC_port"]) == ([SECURE], "443")
    scene.put(gateway(HTTP))
    assert (scene.urls(), scene.only().protocol) == ([PLAIN], "grpc")
    scene.put(route(rule(one), kind="GRPCRoute"))
    assert (scene.urls(), scene.reasons()) == ([], ["RoutePartial"])


@pytest.mark.parametrize("say", [{}, {"address-mode": "gatway"}, {"address": "a.test:80"}])
def test_routes_are_not_watched_until_a_service_asks_for_them(say):
    scene = RouteScene(say, listed=False)
    assert scene.started() == set()
    scene.service(say=MODE)
    assert (scene.started(), scene.desired().waiting) == (
        {"Gateway", "HTTPRoute", "GRPCRoute"},
        True,
    )


@pytest.mark.parametrize("index", [0, 1])
def test_only_the_services_own_shard_watches_and_registers_its_route(index):
    scope = Scope(shard=Shard(index, 2))
    scene = RouteScene(MODE, listed=False, policy={"scope": scope})
    is_ours = index == shard_of("shop/web", 2)
    assert bool(scene.started()) == is_ours
    scene.put(gateway())
    scene.put(route())
    scene.list_routes()
    assert scene.urls() == ([PLAIN] if is_ours else [])
