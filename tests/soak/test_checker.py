"""The checker's parts that need no server."""

import json
import socket

import pytest

from scripts.programs.soak import trends
from scripts.programs.soak.history import History
from scripts.programs.soak.registries import InConsul, InEureka, InServiceComb
from scripts.programs.soak.wire import Tap
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import eventually_equal

INSTANCE = "/v4/default/registry/microservices/a1/instances/x"


def transaction(kind, verb, **fields):
    return json.dumps([{kind: {"Verb": verb, kind: fields}}]).encode()


@pytest.mark.parametrize(
    ("registry", "method", "path", "body", "verb"),
    [
        (InEureka, "DELETE", "/eureka/apps/CART/x", b"", "deregister"),
        (InEureka, "PUT", "/eureka/apps/CART/x/status?value=DOWN", b"", "unknown"),
        (InConsul, "PUT", "/v1/txn", transaction("Service", "delete", ID="x"), "deregister"),
        (InConsul, "PUT", "/v1/txn", transaction("Node", "delete", Node="n"), "unknown"),
        (InConsul, "PUT", "/v1/catalog/deregister", b"{}", "unknown"),
        (InServiceComb, "DELETE", INSTANCE, b"", "deregister"),
        (InServiceComb, "PUT", f"{INSTANCE}/status?value=DOWN", b"", "deregister"),
        (InServiceComb, "DELETE", "/v4/default/registry/microservices/a1", b"", "unknown"),
    ],
)
def test_no_way_of_removing_a_record_passes_unseen(registry, method, path, body, verb):
    assert [write.verb for write in registry.writes(method, path, body)] == [verb]


def test_a_request_is_heard_whole_even_if_the_proxy_answers_it():
    heard = []
    with (
        socket.create_server((LOOPBACK, 0)) as server,
        Tap(server.getsockname()[1], lambda *request: heard.append(request)) as tap,
        socket.create_connection((LOOPBACK, tap.port)) as client,
    ):
        tap.answer(500)
        client.sendall(b"PUT /v1/txn HTTP/1.1\r\nContent-Length: 4\r\n\r\n[1")
        eventually_equal(lambda: tap.requests, ["PUT /v1/txn"])
        client.sendall(b"2]")
        eventually_equal(lambda: heard, [("PUT", "/v1/txn", b"[12]")])


def test_an_address_stops_being_live_before_its_end_is_sent():
    history = History()
    with history.changing("10.0.0.1"):
        assert history.is_live("10.0.0.1")
    with history.changing("10.0.0.1", ending=True):
        assert not history.is_live("10.0.0.1")


def test_a_flood_shows_even_after_a_long_quiet():
    paced = [count / 40 for count in range(150)]
    assert trends.burst(paced, rate=40) == pytest.approx(1)
    assert trends.burst([0.0, *[60.0] * 150], rate=40) == 150


def test_a_leak_is_growth_but_a_warm_up_and_a_spike_are_not():
    flat = [trends.Usage(30, 10, 10)] * 8 + [trends.Usage(80, 40, 30)] * 31
    assert trends.growth([*flat, trends.Usage(200, 90, 90)]) == []
    leaking = [trends.Usage(80, 40, 30 + count) for count in range(41)]
    assert trends.growth(leaking) == ["descriptors went from 44 to 66"]


@pytest.mark.parametrize(
    ("mebibytes_at", "levels_off"),
    [
        pytest.param(lambda n: min(78 + n / 10, 90), True, id="a long warm-up"),
        pytest.param(lambda n: 90 + 1.5 * (n > 220), True, id="one late peak of a pool"),
        pytest.param(lambda n: 90 + 20 * (n % 10 == 9), True, id="spikes"),
        pytest.param(lambda n: 90 + n / 25, False, id="a slow leak"),
        pytest.param(lambda n: 90 + max(0, n - 200) / 20, False, id="a leak that begins late"),
    ],
)
def test_memory_must_level_off_even_if_it_grew_little_in_all(mebibytes_at, levels_off):
    grown = trends.growth([trends.Usage(mebibytes_at(n), 40, 30) for n in range(300)])
    assert [each.partition(":")[0] for each in grown] == (
        [] if levels_off else ["memory did not level off"]
    )
