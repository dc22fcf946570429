"""What newer versions of Consul, and proxies in front of it, answer."""

import contextlib
import json

import pytest

from adapters.core.errors import Unavailable
from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.registries.consul.agent import ConsulAgent
from adapters.registries.consul.agent_service import AgentService, Check, agent_record, registration
from adapters.registries.consul.catalog import ConsulCatalog
from tests.consul.support import client_of
from tests.http.scripted import ScriptedServer, answer

MARK = OwnerMark("east", "default", "consul")
SOURCE = ObjectRef("Service", "shop", "web")
RECORD = agent_record(
    MARK, SOURCE, AgentService("web-80-web", "web", "10.0.0.1", 80, (), (Check("TTL", "30s"),))
)


def reply(body, status=200, **headers):
    return answer(status, json.dumps(body).encode(), **headers)


STORED = reply({**registration(MARK, RECORD, "web-80-web"), "Service": "web", "Ports": None})
UNKNOWN_SERVICE = answer(404, b'Unknown service ID "web-80-web". Ensure that the service ID is...')


@pytest.fixture
def answering():
    with contextlib.ExitStack() as servers:
        yield lambda *answers: client_of(servers.enter_context(ScriptedServer(*answers)).url)


def shaped(catalog, address="10.0.0.1"):
    return catalog.shape(Instance(SOURCE, "web", address, 80))


@pytest.mark.parametrize(
    "unknown", [UNKNOWN_SERVICE, answer(500, b'Unknown service {"web" {}}')], ids=["404", "500"]
)
def test_a_service_that_went_a_moment_ago_is_already_gone(answering, unknown):
    agent = ConsulAgent(answering(STORED, unknown, UNKNOWN_SERVICE), MARK)
    assert agent.deregister_all([RECORD]) == [None]


def test_an_unknown_check_means_register_again(answering):
    agent = ConsulAgent(answering(STORED, answer(404, b'Unknown check ID "service:x"')), MARK)
    assert agent.renew(RECORD) is False


@pytest.mark.parametrize(
    "failure",
    [
        answer(429, b"Your IP is issuing too many concurrent connections"),
        answer(500, b"No cluster leader"),
        answer(403, b"token does not exist: ACL not found"),
        answer(404, b"404 page not found"),
        answer(200, b"<html>Sign in</html>"),
        reply([]),
        reply({"message": "Sign in"}),
        reply({"error": {"code": 7}}),
        answer(200, b'{"a":' * 5000),
    ],
    ids=[
        "429",
        "no leader",
        "unknown token",
        "a proxy's 404",
        "a web page",
        "other JSON",
        "an object",
        "nested objects",
        "deep nesting",
    ],
)
def test_an_outage_is_never_an_unknown_record_or_an_empty_registry(answering, failure):
    client = answering(failure)
    agent, catalog = ConsulAgent(client, MARK), ConsulCatalog(client, MARK)
    for target, record in ((agent, RECORD), (catalog, shaped(catalog))):
        for verb in (target.register, target.deregister):
            with pytest.raises(Unavailable):
                verb(record)
        with pytest.raises(Unavailable):
            target.records()
    with pytest.raises(Unavailable):
        agent.renew(RECORD)


def test_further_fields_in_a_listing_are_passed_over(answering):
    record = shaped(ConsulCatalog(answering(reply({})), MARK))
    service = {"ID": record.id, "Service": "web", "Address": "10.0.0.1", "Port": 80}
    service |= {"Meta": record.content.meta, "Ports": None, "PeerName": "", "Locality": None}
    listing = reply({"Node": {"Node": "svcmirror-east"}, "Services": [service]})
    assert list(ConsulCatalog(answering(listing, reply([])), MARK).records()) == [record]


def test_a_list_that_acls_emptied_is_not_an_empty_registry(answering):
    trimmed = {"X_Consul_Results_Filtered_By_ACLs": "true"}
    client = answering(reply({"Node": None, "Services": None}, **trimmed), reply({}, **trimmed))
    with pytest.raises(Unavailable, match="hides"):
        ConsulCatalog(client, MARK).records()


@pytest.mark.parametrize("trimmed", [True, False])
def test_a_list_that_acls_trimmed_is_reported_to_plan_and_purge(answering, trimmed):
    listing = {"Node": {"Node": "svcmirror-east"}, "Services": [{"ID": "a", "Service": "web"}]}
    headers = {"X_Consul_Results_Filtered_By_ACLs": "true"} if trimmed else {}
    catalog = ConsulCatalog(answering(reply(listing, **headers), reply([])), MARK)
    catalog.records()
    assert ["hides" in reason for reason in catalog.flush()] == ([True] if trimmed else [])


def test_a_record_that_no_transaction_holds_is_refused_without_being_sent(answering):
    """Consul hangs up on such a body, which could pass for an outage."""
    catalog = ConsulCatalog(answering(lambda connection: None), MARK)
    huge = catalog.shape(Instance(SOURCE, "web", "10.0.0.1", 80, tags=('"' * 260_000,)))
    (refusal,) = catalog.register_all([huge])
    assert "too large" in str(refusal)


@pytest.mark.parametrize("refused", [True, False], ids=["an invalid record", "a lower size limit"])
def test_a_failed_transaction_is_sent_again_in_parts(answering, refused):
    shaper = ConsulCatalog(answering(reply({})), MARK)
    first, second = shaped(shaper), shaped(shaper, "10.0.0.2")
    stored = [reply({"Results": [{"Service": {"ID": record.id}}]}) for record in (second, first)]
    failure = reply({"Errors": [{"OpIndex": 1, "What": "Invalid Service Meta"}]}, 409)
    client = answering(failure if refused else answer(413), *stored)
    outcomes = ConsulCatalog(client, MARK).register_all([first, second])
    expected = "Consul refused service 'web': Invalid Service Meta" if refused else None
    assert [outcome and str(outcome) for outcome in outcomes] == [expected, None]
