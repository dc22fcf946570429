"""The daemon, while Eureka fails, restarts or refuses it."""

import contextlib
import ssl

import pytest
import trustme

from tests.eureka.watching import ips, renewed, stored
from tests.harness.servers.eureka import Eureka
from tests.harness.support.cluster import pod_address
from tests.harness.support.waiting import eventually, eventually_equal
from tests.http.scripted import answer

LOGIN = "mirror", "passw0rd"


@pytest.fixture(scope="module")
def launched_peers(real_server):
    with contextlib.ExitStack() as stack:
        pair = Eureka(LOGIN), Eureka(LOGIN)
        pair[0].peer_with(pair[1])
        for server in pair:
            stack.callback(server.close)
            server.launch()
        yield pair


@pytest.fixture
def peers(launched_peers):
    """Two nodes behind Spring Security. One that an earlier test killed is started again."""
    return [server.start() for server in launched_peers]


@pytest.fixture
def login_file(tmp_path):
    path = tmp_path / "login"
    path.write_text(":".join(LOGIN))
    return path


def test_a_wrong_password_is_explained_and_mended_without_a_restart(
    cluster, peers, to_eureka, login_file, app
):
    cluster.service(app)
    pod = cluster.pod(app=app)
    login_file.write_text("mirror:hunter2")
    daemon = to_eureka(peers[0].url, "--eureka-credentials-file", login_file)
    eventually(lambda: "credentials are missing or wrong" in daemon.output)
    login_file.write_text(":".join(LOGIN))
    stored(peers[0], app, pod)
    assert not any(secret in daemon.output for secret in ("hunter2", LOGIN[1]))


def test_spring_securitys_csrf_check_is_named(cluster, peers, to_eureka):
    cluster.service("csrf")  # The test server keeps the check for this name.
    cluster.pod(app="csrf")
    daemon = to_eureka(peers[0].url.replace("//", "//mirror:passw0rd@"))
    eventually(lambda: "/apps/CSRF answered 401: either the credentials" in daemon.output)
    assert "CSRF check is on" in daemon.output
    assert "w0rd" not in daemon.output


def test_a_peer_takes_over_and_a_cluster_restarted_empty_is_refilled(
    cluster, peers, to_eureka, login_file, app
):
    first, second = peers
    cluster.service(app)
    staying, going = cluster.pods(app, 2)
    # Without a resync, only a renewal can notice that a record is missing.
    options = "--eureka-credentials-file", login_file, "--resync-interval", "1h"
    to_eureka(f"{first.url}/,{second.url}/", *options)
    eventually_equal(lambda: second.addresses(app), ips(staying, going))  # By replication.

    first.kill()
    renewed(second, stored(second, app, staying))
    cluster.remove(going)
    new = cluster.pod(app=app)
    eventually_equal(lambda: second.addresses(app), ips(staying, new))

    second.restart()
    eventually_equal(lambda: second.addresses(app), ips(staying, new))


def test_a_hung_node_is_passed_over(cluster, eureka_fake, proxy, to_eureka, app):
    cluster.service(app)
    old = cluster.pod(app=app)
    wire = proxy(eureka_fake.port)
    to_eureka(f"{wire.url}/eureka,{eureka_fake.url}", "--eureka-timeout", "1s")
    stored(eureka_fake, app, old)
    wire.stall()
    [new] = cluster.roll(app)
    eventually_equal(lambda: eureka_fake.addresses(app), ips(new))


def test_what_changed_during_an_outage_is_written_after_it(cluster, eureka_fake, to_eureka, app):
    cluster.service(app)
    staying, going = cluster.pods(app, 2)
    daemon = to_eureka(eureka_fake.url)
    kept = stored(eureka_fake, app, staying)
    stored(eureka_fake, app, going)

    eureka_fake.fail(503)
    cluster.remove(going)
    new = cluster.pod(app=app)
    eventually(lambda: "answered 503" in daemon.output)
    eureka_fake.heal()

    eventually_equal(lambda: eureka_fake.addresses(app), ips(staying, new))
    assert kept["instanceId"] not in {write.id for write in eureka_fake.writes("deregister")}


def test_a_registry_that_cannot_be_listed_is_still_written_and_renewed(
    cluster, eureka_fake, proxy, to_eureka, app
):
    """Netflix's server answers so for five minutes after it starts without peers."""
    cluster.service(app)
    pod = cluster.pod(app=app)
    wire = proxy(eureka_fake.port)
    wire.answer(403, matching="GET /eureka/v2/apps$")
    to_eureka(f"{wire.url}/eureka/v2")
    renewed(eureka_fake, stored(eureka_fake, app, pod))


def test_the_dashboards_url_is_answered_with_the_apis(cluster, eureka, to_eureka):
    daemon = to_eureka(f"{eureka.origin}/lastn")
    eventually(lambda: f"give --to-eureka {eureka.url}" in daemon.output)


def test_a_private_ca_and_a_client_certificate_are_used(cluster, serve, to_eureka, tmp_path, app):
    authority = trustme.CA()
    ours = authority.issue_cert("svcmirror.test")
    files = {"ca": authority.cert_pem, "cert": ours.cert_chain_pems[0], "key": ours.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = serve(answer(200, b'{"applications":{"apps__hashcode":""}}'), answer(204), tls=context)
    cluster.service(app)
    pod = cluster.pod(app=app)

    options = [f"--eureka-{name}-file={tmp_path / name}" for name in files]
    to_eureka(f"{server.url}/eureka", *options)
    eventually(lambda: any(pod.ip.encode() in request.body for request in server.requests))


@pytest.mark.parametrize("status", [403, 500])
def test_an_app_that_a_gateway_refuses_gets_an_event_and_stops_nobody(
    cluster, eureka, proxy, to_eureka, app, status
):
    (gateway := proxy(eureka.port)).answer(status, matching="/apps/REFUSED")
    cluster.service("refused", selector=None)
    cluster.slice("refused", [pod_address() for _ in range(200)])
    cluster.service(app)
    daemon = to_eureka(f"{gateway.url}/eureka")

    [event] = eventually(lambda: cluster.events("refused"))
    assert event["reason"] == "CallsRefused"
    assert f"/apps/REFUSED answered {status}" in event["message"]
    renewed(eureka, stored(eureka, app, cluster.pod(app=app)))
    assert "target unavailable" not in daemon.output
