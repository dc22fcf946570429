"""After an outage one watch is back before another, so a sound route can look broken."""

import pytest

from tests.routes.manifests import HOST, gateway, host_rule, ingress, route
from tests.routes.scene import RouteScene
from tests.services.scene import endpoint

MOVED = route(parent={"name": "new"})


def behind(kind, mode="gateway"):
    fronts = [gateway(), route()] if mode == "gateway" else [ingress(host_rule())]
    scene = RouteScene({"address-mode": mode}, *fronts)
    assert scene.urls() == [f"http://{HOST}:80"]
    scene.made[kind].error_log.failed("refused")
    return scene


@pytest.mark.parametrize(
    ("kind", "mode", "half_a_change"),
    [
        ("Gateway", "gateway", lambda scene: scene.put(MOVED)),
        ("HTTPRoute", "gateway", lambda scene: scene.delete("Gateway", "edge")),
        ("GRPCRoute", "gateway", lambda scene: scene.delete("HTTPRoute", "front")),
        ("Service", "ingress", lambda scene: scene.put(ingress(host_rule(port=81)))),
        (
            "Ingress",
            "ingress",
            lambda scene: scene.service(
                say={"address-mode": "ingress"}, ports=[{"name": "http", "port": 81}]
            ),
        ),
    ],
)
def test_a_host_stays_until_the_other_watch_is_back(kind, mode, half_a_change):
    scene = behind(kind, mode)
    half_a_change(scene)
    scene.wait(10)
    assert scene.keeps(HOST)
    scene.made[kind].touch()
    scene.wait(1)
    assert not scene.keeps(HOST)


def test_it_does_not_wait_for_a_watch_that_goes_on_failing():
    scene = behind("Gateway")
    scene.put(MOVED)
    scene.wait(15)
    assert not scene.keeps(HOST)


def test_further_changes_do_not_prolong_the_wait():
    scene = behind("Gateway")
    for host in ("second.shop.test", "third.shop.test"):
        scene.put(route(hosts=[host]))
        scene.wait(8)
    assert not scene.keeps(HOST)


@pytest.mark.parametrize("is_moved", [False, True])
def test_nor_when_no_endpoint_is_ready(is_moved):
    scene = behind("Gateway")
    if is_moved:
        scene.put(MOVED)
    scene.slice(endpoint("10.0.0.1", ready=False))
    assert not scene.keeps(HOST)
