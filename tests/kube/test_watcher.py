"""An informer follows the cluster through every fault, and a failed read never looks empty."""

import dataclasses
import json
import shutil
import threading
import time

import pytest

from adapters.core.informer import Change
from adapters.core.threads import dead_threads
from adapters.core.write_fence import WriteFence
from adapters.kube import watcher
from adapters.kube.client import KubeClient
from adapters.kube.cluster_watches import ClusterWatches
from adapters.kube.resource import Resource
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.accounts import rule
from tests.harness.support.cluster import Cluster
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal
from tests.http.scripted import answer

NUMBERS = Resource("v1", "ConfigMap", "configmaps", lambda raw: int(raw["data"]["number"]))


def store(cluster, name, number=1, **labels):
    metadata = {"name": name, "labels": labels}
    data = {"number": str(number)}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def numbers(informer):
    return {name: number for (_, name), number in informer.items().items()}


def settles(informer, **expected):
    __tracebackhide__ = True
    eventually_equal(lambda: numbers(informer), expected)


@pytest.fixture
def follow():
    informers = []

    def start(namespace="", resource=NUMBERS, *, timeout=3600, kubeconfig=None, server=None):
        client = KubeClient(WriteFence(), kubeconfig=kubeconfig and str(kubeconfig), server=server)
        [informer] = ClusterWatches(client, timeout).informers(
            resource, [namespace] if namespace else []
        )
        informers.append(informer)
        informer.max_wait = 0.1
        informer.start()
        return informer

    yield start
    for informer in informers:
        informer.stop()


@pytest.fixture
def route(cluster, proxy):
    return proxy(cluster.control_plane.port)


def test_it_lists_in_pages_and_then_follows_changes(cluster, follow, monkeypatch):
    monkeypatch.setattr(watcher, "_FIRST_PAGE", 2)
    monkeypatch.setattr(watcher, "_MAX_PAGE", 2)
    for name in "abcde":
        store(cluster, name)
    store(cluster.another(), "elsewhere")
    informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig)
    assert informer.synced.wait(TIMEOUT)
    assert numbers(informer) == dict.fromkeys("abcde", 1)
    subscription = informer.subscribe(lambda: None)
    store(cluster, "a", 2)
    store(cluster, "f")
    cluster.delete("ConfigMap", "b")
    settles(informer, a=2, c=1, d=1, e=1, f=1)
    assert (
        Change("ConfigMap", (cluster.namespace, "b"), None, True) in informer.drain(subscription)[0]
    )


def test_a_selector_and_metadata_only_hold_for_the_list_and_the_watch(cluster, follow):
    selector = f"test={cluster.namespace}"
    resource = dataclasses.replace(NUMBERS, decode=set, label_selector=selector, metadata_only=True)
    store(cluster, "listed", test=cluster.namespace)
    store(cluster, "leaving", test=cluster.namespace)
    store(cluster, "unlabelled")
    informer = follow(resource=resource, kubeconfig=cluster.kubeconfig)
    eventually_equal(lambda: set(numbers(informer)), {"listed", "leaving"})
    store(cluster, "leaving")
    store(cluster, "watched", test=cluster.namespace)
    eventually_equal(lambda: set(numbers(informer)), {"listed", "watched"})
    assert all("data" not in fields for fields in informer.items().values())


def test_an_unreadable_object_harms_only_itself(cluster, follow, logged):
    store(cluster, "never-good", "x")
    store(cluster, "goes-bad")
    informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig)
    settles(informer, **{"goes-bad": 1})
    store(cluster, "goes-bad", "x")
    store(cluster, "goes-bad", "y")
    store(cluster, "later")
    settles(informer, later=1, **{"goes-bad": 1})
    reported = [record.object.split("/")[1] for record in logged("object unreadable")]
    assert reported == ["never-good", "goes-bad"]
    cluster.delete("ConfigMap", "goes-bad")
    settles(informer, later=1)


def test_a_silent_connection_is_noticed_and_reopened(cluster, follow, route):
    store(cluster, "a")
    informer = follow(
        cluster.namespace, kubeconfig=cluster.kubeconfig, server=route.https_url, timeout=1
    )
    settles(informer, a=1)
    route.stall()
    connections = route.connections
    store(cluster, "b")
    eventually(lambda: route.connections > connections)
    assert numbers(informer) == {"a": 1}
    route.heal()
    settles(informer, a=1, b=1)


def test_what_a_watch_missed_arrives_as_its_outcome_alone(cluster, follow, route):
    """Or every flow would act on a deletion that has been undone since."""
    for name in ("remade", "flapped", "deleted"):
        store(cluster, name)
    informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig, server=route.https_url)
    settles(informer, remade=1, flapped=1, deleted=1)
    route.refuse()
    eventually(lambda: informer.error)
    cluster.delete("ConfigMap", "remade")
    cluster.delete("ConfigMap", "deleted")
    for name, number in [("flapped", 0), ("remade", 2), ("flapped", 1), ("remade", 3)]:
        store(cluster, name, number)
    cluster.service("another-kind", selector=None)  # So no event says that the backlog has ended.
    told, put = [], informer.put
    informer.put = lambda key, item: (told.append((key[1], item)), put(key, item))
    route.heal()
    settles(informer, remade=3, flapped=1)
    eventually_equal(lambda: set(told), {("remade", 3), ("deleted", None), ("flapped", 1)})


def test_a_refresh_makes_contact_on_a_quiet_watch(cluster, follow):
    informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig)
    assert informer.synced.wait(TIMEOUT)
    store(cluster, "a")
    settles(informer, a=1)
    cluster.service("another-kind", selector=None)  # The cluster's version moves on without us.
    asked = time.monotonic()
    informer.refresh()
    eventually(lambda: informer.last_contact > asked)


def test_a_missing_right_is_named_and_used_once_granted(cluster, follow):
    account = cluster.account()
    store(cluster, "a")
    informer = follow(cluster.namespace, kubeconfig=account.kubeconfig)
    eventually(lambda: 'cannot list resource "configmaps"' in (informer.error or ""))
    assert not informer.synced.is_set()
    cluster.grant(account, [rule("list", "configmaps")])
    eventually(lambda: 'cannot watch resource "configmaps"' in (informer.error or ""))
    cluster.grant(account, [rule("watch", "configmaps")])
    store(cluster, "b")
    settles(informer, a=1, b=1)
    eventually(lambda: informer.error is None)


def test_a_rotated_token_is_picked_up(cluster, follow, tmp_path):
    plane, token = cluster.control_plane, tmp_path / "token"
    token.write_text("expired")
    store(cluster, "a")
    informer = follow(
        cluster.namespace, kubeconfig=plane.kubeconfig(user={"tokenFile": str(token)})
    )
    eventually(lambda: "401" in (informer.error or ""))
    token.write_text(plane.admin_token)
    settles(informer, a=1)


def test_stopping_interrupts_an_idle_watch(cluster, follow):
    before = set(threading.enumerate())
    informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig)
    [thread] = [t for t in set(threading.enumerate()) - before if t.name == informer.name]
    assert informer.synced.wait(TIMEOUT)
    store(cluster, "a")
    settles(informer, a=1)
    informer.stop()
    eventually(lambda: not thread.is_alive())
    assert informer.name not in dead_threads()


def test_it_survives_a_restart_and_then_a_restore_from_backup(real_server, follow, proxy):
    with ControlPlane(controllers=()) as plane:
        cluster, route = Cluster(plane), proxy(plane.port)
        store(cluster, "a")
        store(cluster, "b")
        informer = follow(cluster.namespace, kubeconfig=cluster.kubeconfig, server=route.https_url)
        settles(informer, a=1, b=1)
        subscription = informer.subscribe(lambda: None)

        route.refuse()
        cluster.delete("ConfigMap", "b")
        plane.stop_api_server()
        plane.etcd.stop()
        data, backup = plane.etcd.directory / "data", plane.etcd.directory / "backup"
        shutil.copytree(data, backup)
        plane.etcd.start()
        plane.start_api_server()
        assert numbers(informer) == {"a": 1, "b": 1}
        route.heal()
        settles(informer, a=1)
        unannounced = Change("ConfigMap", (cluster.namespace, "b"), None, False)
        assert unannounced in informer.drain(subscription)[0]

        for number in range(2, 201):  # Far more versions than a restart makes by itself.
            store(cluster, "a", number)
        settles(informer, a=200)
        plane.stop_api_server()
        plane.etcd.stop()
        shutil.rmtree(data)
        backup.rename(data)
        plane.etcd.start()
        plane.start_api_server()
        settles(informer, a=1)


def test_flows_share_equal_feeds():
    watches = ClusterWatches(KubeClient(WriteFence(), server="http://127.0.0.1:1"), 45)
    a, b = watches.informers(NUMBERS, ["a", "b", "a"])
    assert watches.informers(dataclasses.replace(NUMBERS), ["b"]) == [b]
    assert (a.namespace, a.started) == ("a", False)
    [everywhere] = watches.informers(dataclasses.replace(NUMBERS, namespaced=False), ["a", "b"])
    assert everywhere.namespace is None


# Faults that a sound API server cannot be made to show.


def config_map(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}, "data": {"number": 1}}


def page(names, version, more=""):
    metadata = {"resourceVersion": str(version), "continue": more}
    items = [config_map(name, version) for name in names]
    return answer(200, json.dumps({"metadata": metadata, "items": items}).encode())


def event(change, raw):
    return json.dumps({"type": change, "object": raw}).encode() + b"\n"


def idle_watch(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    connection.recv(1)


@pytest.mark.parametrize(
    "fault",
    [answer(429, Retry_After=0), answer(410, b"{}"), answer(200, b"{}"), lambda connection: None],
    ids=["throttled", "expired", "not a list", "cut"],
)
def test_a_list_that_fails_midway_is_never_shown(scripted, follow, fault):
    server = scripted(page("a", 5, more="next"), fault, page("b", 6), idle_watch)
    informer = follow(server=server.url)
    assert informer.synced.wait(TIMEOUT)
    assert numbers(informer) == {"b": 1}
    assert "continue" not in server.requests[2].target


def test_a_watch_resumes_after_its_last_whole_event_or_bookmark(scripted, follow):
    bookmark = event("BOOKMARK", {"metadata": {"resourceVersion": "8"}})
    events = event("ADDED", config_map("b", 6)) + bookmark + event("ADDED", config_map("c", 9))[:-9]
    server = scripted(page("a", 5), answer(200, events), page("", 9), idle_watch)
    informer = follow(server=server.url)
    eventually(lambda: "resourceVersion=8&" in server.requests[3].target)
    assert numbers(informer) == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "line", [event("ERROR", {"code": 410}), event("ERROR", {"code": 504}), b"{oops\n", b"{}\n"]
)
def test_a_watch_that_cannot_be_resumed_is_followed_by_a_list(scripted, follow, line):
    server = scripted(page("ab", 5), answer(200, line), page("a", 6), idle_watch)
    settles(follow(server=server.url), a=1)


def test_a_resumed_watch_is_not_current_until_it_has_caught_up(scripted, follow):
    too_old = answer(200, event("ADDED", config_map("b", 6)) + event("ERROR", {"code": 410}))
    server = scripted(page("a", 5), answer(503), page("", 9), too_old, lambda link: link.recv(1))
    informer = follow(server=server.url)
    eventually(lambda: len(server.requests) == 5)
    assert numbers(informer) == {"a": 1}
    assert "503" in informer.error


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def short_watch(first=b"\n", last=b"\n", *, is_cut=False):
    """One that the server ends after the second that was asked for."""

    def reply(connection):
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        connection.sendall(head + chunk(first))
        if not is_cut:
            time.sleep(1)
            connection.sendall(chunk(last) + chunk(b""))

    return reply


def after_an_outage(scripted, follow, *answers):
    """It held a and b at version 5, and the server is at 9. Also returns its first Changes."""
    is_subscribed, told = threading.Event(), []

    def outage(connection):
        is_subscribed.wait(TIMEOUT)
        connection.sendall(answer(503, Connection="close"))

    informer = follow(server=scripted(page("ab", 5), outage, page("", 9), *answers).url)
    assert informer.synced.wait(TIMEOUT)
    subscription = informer.subscribe(lambda: told.extend(subscription.unread.values()))
    informer.drain(subscription)
    is_subscribed.set()
    return informer, told


A_DELETED = event("DELETED", config_map("a", 6))


@pytest.mark.parametrize(
    "first_half",
    [
        [short_watch(A_DELETED, is_cut=True), page("", 9)],
        [answer(200, A_DELETED + event("ERROR", {"code": 500})), page("", 9)],
        [short_watch(last=A_DELETED)],
    ],
    ids=["cut", "failed", "out of time"],
)
def test_half_a_backlog_is_never_shown(scripted, follow, first_half):
    rest = answer(200, event("ADDED", config_map("a", 7)) + event("ADDED", config_map("c", 9)))
    informer, told = after_an_outage(scripted, follow, *first_half, rest, idle_watch)
    settles(informer, a=1, b=1, c=1)
    assert [change.key[1] for change in told] == ["c"]


def test_a_backlog_that_keeps_being_cut_gives_way_to_a_list(scripted, follow):
    """Or a dead endpoint would stay for as long as the cuts go on."""
    cuts = [short_watch(A_DELETED, is_cut=True), page("", 9), short_watch(is_cut=True)]
    informer, told = after_an_outage(scripted, follow, *cuts, page("b", 9), idle_watch)
    settles(informer, b=1)
    assert told == [Change("ConfigMap", ("", "a"), None, True)]


def test_a_backlog_is_shown_after_one_short_watch(scripted, follow):
    informer, _ = after_an_outage(scripted, follow, short_watch(A_DELETED), idle_watch)
    settles(informer, b=1)


def test_a_list_overrules_half_a_backlog_but_its_deletions_stay_announced(scripted, follow):
    events = A_DELETED + event("DELETED", config_map("b", 7)) + event("ADDED", config_map("c", 8))
    too_old = answer(200, events + event("ERROR", {"code": 410}))
    later = answer(200, event("ADDED", config_map("d", 10)))
    informer, told = after_an_outage(scripted, follow, too_old, page("b", 9), later, idle_watch)
    settles(informer, b=1, d=1)
    assert told == [Change("ConfigMap", ("", "a"), None, True)]


def test_a_watch_that_keeps_ending_at_once_is_a_reported_fault(scripted, follow):
    informer = follow(server=scripted(page("a", 5)).url)  # A list is no event: it has no line end.
    eventually(lambda: "ended the watch at once" in (informer.error or ""))
    assert numbers(informer) == {"a": 1}
