"""`svcmirror/address`, and ExternalName Services."""

import pytest

from adapters.core.model import ObjectRef
from tests.routes.scene import RouteScene
from tests.services.scene import endpoint, port

EXTERNAL = {"type": "ExternalName", "externalName": "db.corp.test.", "selector": None}
OPTED_IN = {"enabled": "true"}


@pytest.mark.parametrize(
    ("text", "url", "protocol"),
    [
        ("web.test:8080", "http://web.test:8080", "http"),
        (' "Web.Test.:8080" ', "http://web.test:8080", "http"),
        ("web.test:443", "https://web.test:443", "https"),
        ("HTTPS://web.test/", "https://web.test:443", "https"),
        ("http://web.test:443", "http://web.test:443", "http"),
        ("grpc://web.test:9090", "http://web.test:9090", "grpc"),
        ("tls://192.0.2.7:5432", "https://192.0.2.7:5432", "tls"),
        ("[2001:DB8:0::7]:80", "http://2001:db8::7:80", "http"),
    ],
)
def test_an_address_is_registered_as_stated(text, url, protocol):
    scene = RouteScene({"address": text})
    assert (scene.urls(), scene.only().protocol, scene.reasons()) == ([url], protocol, [])


@pytest.mark.parametrize(
    "text",
    [
        *("web.test", ":80", "web.test:0", "web.test:70000", "web.test:http", "tcp://web.test"),
        *("web test:80", "web.te\nst:80", "wéb.test:80", "*.test:80", "a..test:80", "a:80,b:80"),
        *("10.0.0.256:80", "010.0.0.1:80", "2001:db8::7", "[::7", "a" * 300 + ":80"),
        *(
            "https://web.test/api",
            "https://web.test?a",
            "ftp://web.test",
            "http://me:hunter2@a.test",
        ),
        *("localhost:80", "127.0.0.1:80", "0.0.0.0:80", "[::ffff:127.0.0.1]:80", "[fe80::1]:80"),
        *("localhost.localdomain:80", "host.docker.internal:80", "255.255.255.255:80"),
    ],
)
def test_a_bad_address_gives_one_message_and_the_last_good_one_stays(text):
    scene = RouteScene({"address": "good.test:80"})
    scene.service(say={"address": text})
    [problem] = scene.desired().problems
    assert scene.urls() == ["http://good.test:80"]
    assert problem.cause.startswith("svcmirror/address is ")
    assert problem.cause.endswith("keeps its last good settings")
    assert "hunter2" not in problem.cause + problem.mend


def test_an_address_beside_an_address_mode_is_refused():
    scene = RouteScene({"address": "web.test:80", "address-mode": "pod"})
    assert (scene.urls(), scene.reasons()) == ([], ["InvalidAnnotation"])


def test_a_stated_address_serves_until_a_route_does_but_not_once_it_is_replaced():
    scene = RouteScene({"address": "old.test:80"})
    scene.service(say={"address": "web.test:80"})
    assert "old.test" not in scene.desired().serving
    scene.service(say={"address-mode": "gateway"})
    assert (scene.reasons(), scene.keeps("web.test")) == (["NoRoute"], True)


def test_a_stated_address_is_dead_without_a_ready_endpoint():
    scene = RouteScene({"address": "web.test:80"})
    scene.slice(endpoint("10.0.0.1", ready=False))
    assert (scene.urls(), "web.test" in scene.desired().dead) == ([], True)


@pytest.mark.parametrize(
    ("say", "ports", "urls", "reasons"),
    [
        ({}, [port("http", 80)], [], ["ExternalName"]),
        (OPTED_IN, [port("https", 8443)], ["https://db.corp.test:8443"], []),
        (OPTED_IN | {"port": "5432"}, [], ["http://db.corp.test:5432"], []),
        (OPTED_IN, [], [], ["NoPorts"]),
        ({"address": "https://db.test"}, [], ["https://db.test:443"], []),
        (OPTED_IN | {"address-mode": "pod"}, [port("http", 80)], [], ["AddressModeUnfit"]),
    ],
)
def test_an_external_name_is_registered_if_it_opts_in(say, ports, urls, reasons):
    scene = RouteScene(say, ports=ports, **EXTERNAL)
    assert (scene.urls(), scene.reasons()) == (urls, reasons)


def test_an_external_name_is_followed_and_outlasts_a_typo_and_a_bug():
    scene = RouteScene(OPTED_IN, **EXTERNAL)
    scene.service(say={"enabled": "ture"}, **EXTERNAL | {"externalName": "new.corp.test"})
    assert (scene.dialled(), scene.reasons()) == (["new.corp.test:80"], ["InvalidAnnotation"])
    known = scene.view.fallback(ObjectRef("Service", "shop", "web"), [], scene.now)
    assert "new.corp.test" in known.serving
    scene.service(say=OPTED_IN, **EXTERNAL | {"externalName": "localhost"})
    assert (scene.dialled(), scene.reasons()) == ([], ["InvalidExternalName"])
