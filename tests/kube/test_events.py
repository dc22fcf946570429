"""Problems become Events: once each, and never at the mirror's cost."""

import json

import pytest

from adapters.core.model import Problem, Severity, Subject
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from adapters.kube.events import EventWriter, read_events
from tests.harness.support.accounts import rule
from tests.harness.support.waiting import eventually, eventually_equal
from tests.http.scripted import answer

TYPO = Problem("BadAnnotation", "svcmirror/port names no port", "use one of: http")
SENTINEL = Problem("Sentinel", "written last", severity=Severity.NORMAL)
CART = Subject("v1", "Service", "shop", "cart")
CREATED = answer(201, b"{}")


@pytest.fixture
def writer():
    writers = []

    def make(client, *, start=True):
        writers.append(EventWriter(client))
        if start:
            writers[-1].start()
        return writers[-1]

    yield make
    for one in writers:
        one.stop()


@pytest.fixture
def cart(cluster):
    uid = cluster.service("cart", selector=None)["metadata"]["uid"]
    return Subject("v1", "Service", cluster.namespace, "cart", uid)


def reasons(cluster):
    return sorted(event["reason"] for event in cluster.list("Event"))


def reasons_sent(server):
    return [json.loads(request.body)["reason"] for request in server.requests]


def test_a_problem_is_attached_to_its_object_and_can_be_read_back(cluster, client, writer, cart):
    account = cluster.account(rules=[rule("create patch", "events")])
    events = writer(KubeClient(WriteFence(), kubeconfig=str(account.kubeconfig)))
    till = cart._replace(name="till", uid="")
    events.publish(cart, TYPO)
    events.publish(till, SENTINEL)
    eventually_equal(lambda: reasons(cluster), ["BadAnnotation", "Sentinel"])
    assert read_events(client, cart) == read_events(client, cart._replace(uid="")) == [TYPO]
    assert read_events(client, till) == [SENTINEL]
    assert read_events(client, cart._replace(uid="of-a-successor")) == []
    assert read_events(client, cart._replace(name="a,b=c")) == []


def test_a_restart_refreshes_the_event_instead_of_adding_one(cluster, client, writer, cart):
    writer(client).publish(cart, TYPO)
    [first] = eventually(lambda: cluster.list("Event"))
    name, long_ago = first["metadata"]["name"], "2001-01-01T00:00:00Z"
    cluster.patch("Event", name, {"lastTimestamp": long_ago})
    writer(client).publish(cart, TYPO)
    eventually(lambda: cluster.get("Event", name)["lastTimestamp"] != long_ago)
    assert reasons(cluster) == ["BadAnnotation"]


def test_awkward_text_is_stored_safely(cluster, client, writer, cart):
    subject = cart._replace(name="a" * 199 + "." + "b" * 53)
    cause = "http://user:hunter2@registry \x1b[2J\n" + "é" * 5000
    writer(client).publish(subject, TYPO._replace(cause=cause))
    eventually(lambda: cluster.list("Event"))
    [problem] = read_events(client, subject)
    assert problem.cause.startswith("http://***@registry \\x1b[2J\\néé")
    assert len(problem.cause) < 1024
    assert problem.mend == TYPO.mend


def test_repeats_and_notes_cost_no_request(scripted, writer):
    server = scripted(CREATED)
    events = writer(KubeClient(WriteFence(), server=server.url))
    for _ in range(3):
        events.publish(CART, TYPO)
        events.publish(CART, Problem("NotOptedIn", "it did not ask", severity=Severity.NOTE))
        eventually(lambda: server.requests)
    events.publish(CART, SENTINEL)
    eventually_equal(lambda: reasons_sent(server), ["BadAnnotation", "Sentinel"])


def test_a_lasting_problem_is_written_again_before_its_event_expires(scripted, writer):
    server = scripted(CREATED)
    events = writer(KubeClient(WriteFence(), server=server.url))
    events.repeat_after = 0.01
    eventually(lambda: events.publish(CART, TYPO) or len(server.requests) > 1)


def test_a_flood_is_dropped_rather_than_kept(scripted, writer):
    server = scripted(CREATED)
    events = writer(KubeClient(WriteFence(), server=server.url), start=False)
    events.capacity = 2
    for number in range(100):
        events.publish(CART, Problem(f"Flood{number}", "one of many"))
    events.start()
    eventually(lambda: events.publish(CART, SENTINEL) or "Sentinel" in reasons_sent(server))
    assert reasons_sent(server) == ["Flood0", "Flood1", "Sentinel"]


def test_an_outage_is_retried_but_a_refusal_is_not(scripted, writer):
    server = scripted(answer(503), answer(403), CREATED)
    events = writer(KubeClient(WriteFence(), server=server.url))
    events.publish(CART, TYPO)
    eventually(lambda: len(server.requests) == 2)
    events.publish(CART, SENTINEL)
    eventually_equal(lambda: reasons_sent(server), ["BadAnnotation", "BadAnnotation", "Sentinel"])
