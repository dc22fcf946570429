"""What a running daemon serves at --admin-listen, and to whom."""

import contextlib
import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from actors.page.server import LIMITS
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.page.support import get, healthy, status


def test_it_follows_pods_without_reading_the_registry_again(serve, shop, eureka_fake):
    eureka_fake.register("cart", "vm-1")
    shop.service("cart")
    failing, _ = shop.pods("cart", 2)
    listings = eureka_fake.counts()["listings"] + 2  # At the start, and once the lag has passed.
    daemon = serve("--resync-interval", "1h")
    eventually_equal(lambda: healthy(daemon), {"cart": (2, 0, 1)})
    eventually_equal(lambda: eureka_fake.counts()["listings"], listings)

    shop.pods("cart", 2)
    shop.set_ready(failing, False)

    eventually_equal(lambda: healthy(daemon), {"cart": (3, 0, 1)})
    missing = [(failing.name, "not ready")]
    eventually_equal(
        lambda: [(m["pod"], m["why"]) for m in status(daemon)["names"][0]["missing"]], missing
    )
    assert eureka_fake.counts()["listings"] == listings


def test_with_an_import_it_says_what_the_commands_say(serve, shop, eureka_fake, svcmirror):
    shop.another("imported")
    eureka_fake.register("billing", "vm-1")
    shop.service("cart")
    shop.pods("cart", 2)
    options = ["--from-eureka", eureka_fake.url, "--import-interval", "1s"]
    options += ["--import-as", "service", "--import-namespace", "imported"]
    daemon = serve(*options)
    eventually_equal(lambda: healthy(daemon), {"billing": (0, 0, 1), "cart": (2, 0, 0)})
    eventually(lambda: not any(row["problems"] for row in status(daemon)["names"]))
    scope = ["--kubeconfig", shop.kubeconfig, "-n", "shop", "--owner", "west"]

    ran = svcmirror.run("status", "-o", "json", *scope, "--to-eureka", eureka_fake.url, *options)
    logged = svcmirror.run("tree", "-o", "json", daemon.log)

    printed, served = json.loads(ran.stdout), status(daemon)
    for row in printed["names"]:  # The daemon keeps no notes on what it was never meant to mirror.
        row["problems"] = [each for each in row["problems"] if each["severity"] != "note"]
    assert {key: served[key] for key in printed} == printed
    assert [row["name"] for row in get(daemon, "/status?name=CART").json()["names"]] == ["cart"]

    def timeless(actor):
        fields = {key: value for key, value in actor.items() if key not in ("age", "last_error")}
        return fields | {"children": [timeless(child) for child in actor["children"]]}

    from_log = json.loads(logged.stdout)["runs"][0]["root"]
    assert timeless(get(daemon, "/tree").json()["root"]) == timeless(from_log)


def test_a_record_that_is_out_of_service_is_not_healthy(serve, shop, eureka_fake):
    shop.service("cart")
    shop.pod(app="cart")
    daemon = serve()
    (record,) = eventually(eureka_fake.instances)

    eureka_fake.set_status("cart", record["instanceId"], "OUT_OF_SERVICE")

    eventually(lambda: "no instance takes traffic: 1 OUT_OF_SERVICE" in get(daemon, "/").text)
    assert healthy(daemon) == {"cart": (0, 0, 0)}


def test_a_refusal_is_shown_under_the_name(serve, shop, eureka_fake):
    shop.service("cart")
    daemon = serve("--resync-interval", "1h")
    eventually_equal(lambda: healthy(daemon), {"cart": (0, 0, 0)})
    eureka_fake.fail(400)

    shop.pod(app="cart")

    eventually(lambda: any("400" in p["cause"] for p in status(daemon)["names"][0]["problems"]))


def test_a_registry_that_is_down_never_looks_empty_and_its_password_is_hidden(
    serve, shop, eureka_fake
):
    shop.service("cart")
    shop.pod(app="cart")
    eureka_fake.fail(503)
    daemon = serve(url=eureka_fake.url.replace("://", "://admin:Hunter-2-Hunter@"))
    eventually(lambda: "503" in " ".join(status(daemon)["unread"]))
    assert healthy(daemon) == {}

    eureka_fake.heal()
    eventually(lambda: healthy(daemon) == {"cart": (1, 0, 0)} and not status(daemon)["unread"])
    eureka_fake.fail(503)

    eventually(lambda: status(daemon)["unread"])
    assert healthy(daemon) == {"cart": (1, 0, 0)}
    for path in ("/", "/status", "/tree"):
        eventually(lambda path=path: "answered 503" in get(daemon, path).text)
        assert "Hunter" not in get(daemon, path).text


def test_held_removals_are_shown_until_they_are_released(serve, shop, eureka_fake):
    shop.service("cart", selector=None)
    shop.slice("cart", [f"10.3.0.{n}" for n in range(1, 26)])
    first = serve()
    eventually_equal(lambda: eureka_fake.counts()["instances"], 25)
    first.stop()
    shop.delete("Service", "cart")

    daemon = serve()

    (hold,) = eventually(lambda: status(daemon)["holds"])
    assert (hold["source"], hold["held"]) == ("eureka", 25)
    assert 0 < hold["seconds_left"] <= 300
    page = get(daemon, "/").text
    assert "25 removals held in eureka" in page
    assert "SIGUSR2" in page
    daemon.signal(signal.SIGUSR2)
    eventually(lambda: not status(daemon)["holds"] and not healthy(daemon))


def test_a_standby_names_the_leader_and_raises_no_false_alarm(serve, shop):
    shop.service("cart")
    shop.pod(app="cart")
    election = ["--leader-elect", "--lease-duration", "6s", "--lease-identity"]
    leader = serve(*election, "one")
    leader.wait_for("lease acquired")
    standby = serve(*election, "two")

    eventually(lambda: "<code>one</code> leads" in get(standby, "/").text)
    eventually_equal(
        lambda: status(standby)["notes"], ["Only the leader knows the names in eureka."]
    )
    assert (healthy(standby), status(standby)["replica"]["leading"]) == ({}, False)

    leader.stop()
    eventually(lambda: "This replica leads, as <code>two</code>" in get(standby, "/").text)
    eventually_equal(lambda: healthy(standby), {"cart": (1, 0, 0)})


def test_it_answers_before_the_cluster_does(shop, eureka_fake, svcmirror):
    shop.control_plane.stop_api_server()
    options = ["--kubeconfig", shop.kubeconfig, "--to-eureka", eureka_fake.url]
    daemon = svcmirror.start(*options, "--admin-listen", "127.0.0.1:0")

    assert "identity has not been read yet" in get(daemon, "/").text
    assert get(daemon, "/tree").json()["root"] is None


def test_only_its_own_port_host_and_queries_are_answered(serve):
    daemon = serve()
    for path in ("/", "/status", "/tree", "/page.js"):
        assert daemon.probe(path) == 404
        assert get(daemon, path, Host="shop.example").status_code == 403
        reply = get(daemon, path, Host="localhost:9000")
        assert reply.status_code == 200
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")
    for path in ("/metrics", "/server.py", "/static/page.js"):
        assert get(daemon, path).status_code == 404
    refusals = {
        "/?page=0": "page must be a number",
        "/?show=broken": "show must be one of",
        f"/?q={'a' * 301}": "longer than 300",
        "/status?nmae=cart": "takes only: name",
    }
    for path, cause in refusals.items():
        reply = get(daemon, path)
        assert (reply.status_code, cause in reply.text) == (400, True), path


def test_idle_clients_keep_nobody_out(serve, shop):
    daemon = serve()
    address = ("127.0.0.1", urlsplit(daemon.page_url).port)
    with contextlib.ExitStack() as clients:
        idle = [
            clients.enter_context(socket.create_connection(address, TIMEOUT))
            for _ in range(2 * LIMITS.clients)
        ]
        shop.service("cart")
        shop.pod(app="cart")

        eventually_equal(lambda: healthy(daemon), {"cart": (1, 0, 0)})
        assert idle[0].recv(1) == b""


def test_it_is_off_by_default(shop, eureka_fake, svcmirror):
    daemon = svcmirror.start("--kubeconfig", shop.kubeconfig, "--to-eureka", eureka_fake.url)
    daemon.wait_for("starting")
    assert not daemon.events("serving the status page")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_the_probes_port_is_refused(svcmirror, eureka_fake, host):
    port = free_port()
    ports = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"{host}:{port}"]
    ran = svcmirror.run("--to-eureka", eureka_fake.url, *ports)
    assert ran.returncode == 2
    assert "give the status page a port of its own" in ran.stderr
