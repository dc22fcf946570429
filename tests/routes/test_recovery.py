"""A Service that is faulty at a restart goes on in the shape of its stored records."""

import pytest

from tests.routes.manifests import HOST, HTTPS, gateway, host_rule, ingress, route, rule
from tests.routes.scene import RouteScene
from tests.routes.test_stated import EXTERNAL
from tests.services.scene import HTTP, endpoint, port

PORTS = {"ports": [HTTP, port("api", 9000)]}
ROUTES = (
    ingress(host_rule("other.shop.test"), host_rule(port=9000)),
    gateway(HTTPS),
    route(rule(port=9000), kind="GRPCRoute"),
)
GOOD = [
    {"address-mode": "ingress"},
    {"address-mode": "gateway"},
    {"address": "web.test:8080"},
    {"address": "grpcs://web.test"},
]


def faults(good):
    [key] = good
    return [{"weight": "heavy"}, {key: "no such thing"}, {"port": "apo"}, {"name": "a b", key: ""}]


@pytest.mark.parametrize(("good", "fault"), [(g, f) for g in GOOD for f in faults(g)], ids=str)
def test_the_stored_record_is_made_again(good, fault):
    say = good | {"port": "api", "meta.team": "shop"}
    stored = RouteScene(say, *ROUTES, **PORTS).desired().records
    assert len(stored) == 1

    scene = RouteScene(say | fault, *ROUTES, listed=False, **PORTS)
    scene.observe(stored)
    assert scene.desired().waiting == ("address-mode" in good)
    scene.list_routes()
    assert scene.desired().records == stored
    assert "follows its stored records" in scene.desired().problems[0].cause


def test_once_recovered_it_follows_its_route_and_its_pods():
    stored = RouteScene(GOOD[1], gateway(), route()).desired().records
    scene = RouteScene({"address-mode": "gatway"}, gateway(), route())
    scene.observe(stored)
    scene.slice(endpoint("10.0.0.1", ready=False))
    assert (scene.urls(), HOST in scene.desired().dead) == ([], True)
    scene.slice("10.0.0.2")
    scene.put(route(hosts=["new.shop.test"]))
    assert scene.urls() == ["http://new.shop.test:80"]


def test_records_on_pods_stay_there_when_the_faulty_edit_asked_for_a_route():
    stored = RouteScene({}).desired().records
    scene = RouteScene({"address-mode": "ingress", "weight": "heavy"}, listed=False)
    scene.observe(stored)
    assert (scene.desired().records, scene.started()) == (stored, set())


@pytest.mark.parametrize("fault", [{"enabled": "ture"}, {"weight": "heavy"}, {"port": "apo"}])
def test_an_external_name_is_recovered(fault):
    say = {"enabled": "true", "port": "api"}
    stored = RouteScene(say, **EXTERNAL, **PORTS).desired().records
    scene = RouteScene(say | fault, **EXTERNAL, **PORTS)
    scene.observe(stored)
    assert (scene.desired().records, scene.dialled()) == (stored, ["db.corp.test:9000"])
