import contextlib
import socket

import pytest

from adapters.core.errors import Rejected, Unavailable
from adapters.core.model import ObjectRef, OwnerMark
from adapters.registries.consul.agent import ConsulAgent
from adapters.registries.consul.agent_service import AgentService, Check, agent_record, registration
from adapters.registries.consul.protocol_rule import ProtocolRule
from adapters.registries.consul.stranded import StrandedRecords
from tests.consul.support import client_of, smallest_token, tidied
from tests.harness.contracts.target import TargetContract
from tests.harness.servers.consul import Consul
from tests.harness.support.waiting import eventually, eventually_equal

TTL = Check("TTL", "1h")


@pytest.fixture
def server(any_consul):
    with tidied(any_consul):
        yield any_consul


class TestAgent(TargetContract):
    @pytest.fixture
    def connect(self, server):
        token = smallest_token(server, "--consul-agent")
        return lambda mark, fence: ConsulAgent(client_of(server.url, token, fence), mark)

    @pytest.fixture
    def connect_nowhere(self, dead_url):
        return lambda mark, fence: ConsulAgent(client_of(dead_url, fence=fence), mark)

    def record(self, target, mark, name, version=1):
        checks = (Check("TTL", f"{version}h"),)
        return declared(mark, id=f"{name}-{mark.owner}", tags=(f"v{version}",), checks=checks)


@pytest.fixture
def mark(owner):
    return OwnerMark(owner, "default", "consul-agent")


@pytest.fixture
def agent(server, mark):
    return ConsulAgent(client_of(server.url, smallest_token(server, "--consul-agent")), mark)


@pytest.fixture
def tcp_check():
    """Of a port that is ours, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield Check("TCP", f"127.0.0.1:{held.getsockname()[1]}", "1h")


def declared(mark, namespace="shop", **fields):
    name = f"api-{mark.owner}"
    service = AgentService("web-80-api", name, "127.0.0.1", 80, ("",))._replace(**fields)
    return agent_record(mark, ObjectRef("Pod", namespace, service.id), service)


def register_by_hand(server, service, **fields):
    body = {"ID": service.id, "Name": service.name, "Address": service.address}
    server.put("agent/service/register", body | {"Port": 80, "Tags": service.tags} | fields)
    return server.get("agent/services")[service.id]


def checks_of(server, service_id, field="Status"):
    checks = server.get("agent/checks").values()
    return {check["CheckID"]: check[field] for check in checks if check["ServiceID"] == service_id}


def speaking(protocol):
    return (f'"base":{{"protocol":"{protocol}"}}',)


def test_an_identical_record_of_kube2consul_is_taken_over_in_place(server, agent, mark):
    record = declared(mark, checks=(TTL,))
    register_by_hand(server, record.content, Check={"TTL": "1h"})
    created = eventually(lambda: server.instances(record.content.name))[0]["Service"]["CreateIndex"]
    assert not agent.records()
    agent.register(record)
    assert agent.records() == [record]
    assert checks_of(server, "web-80-api") == {"service:web-80-api": "passing"}
    eventually(lambda: server.instances(record.content.name)[0]["Service"]["Meta"])
    (entry,) = server.instances(record.content.name)
    assert entry["Service"]["CreateIndex"] == created  # So it was never absent.


def test_a_take_over_does_not_make_a_passing_check_start_again(server, agent, mark):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        check = Check("TCP", f"127.0.0.1:{listener.getsockname()[1]}", "1h")
        record = declared(mark, checks=(check,))
        register_by_hand(server, record.content, Check=check.definition() | {"Status": "passing"})
        agent.register(record)
        assert agent.records() == [record]
        assert checks_of(server, "web-80-api") == {"service:web-80-api": "passing"}
        agent.deregister(record)


def test_a_check_that_kube2consul_left_goes_unless_it_is_wanted(server, agent, mark, tcp_check):
    record = declared(mark)
    register_by_hand(server, record.content, Check=tcp_check.definition())
    agent.register(record)
    assert not checks_of(server, "web-80-api")


@pytest.mark.parametrize("difference", [{"Port": 81}, {"Tags": ["x"]}, {"Meta": {"team": "a"}}])
def test_a_foreign_service_with_our_id_is_never_touched(server, agent, mark, difference):
    record = declared(mark, checks=(TTL,))
    foreign = register_by_hand(server, record.content, Check={"TTL": "1h"}, **difference)
    assert agent.renew(record) is False
    agent.deregister(record)
    agent.register(record)
    assert agent.records() == [record]
    assert record.id in server.get("agent/services")
    assert agent.renew(record) is True
    agent.deregister(record)
    assert not agent.records()
    assert server.get("agent/services")["web-80-api"] == foreign
    assert checks_of(server, "web-80-api") == {"service:web-80-api": "critical"}


def test_two_namespaces_with_one_id_both_stay_and_keep_their_places(server, agent, mark):
    first, second = declared(mark, "a"), declared(mark, "b")
    agent.register(first)
    agent.register(second)
    assert sorted(agent.records()) == sorted([first, second])
    assert {"web-80-api", second.id} <= server.get("agent/services").keys()
    agent.deregister(first)
    agent.register(second)
    assert agent.records() == [second]
    assert "web-80-api" not in server.get("agent/services")


def test_a_record_under_both_its_ids_shows_as_drift_and_loses_the_copy(server, agent, mark):
    record = declared(mark)
    agent.register(record)
    server.put("agent/service/register", registration(mark, record, record.id))
    (doubled,) = agent.records()
    assert not agent.matches(record, doubled)
    agent.register(record)
    assert agent.records() == [record]
    assert record.id not in server.get("agent/services")


def test_a_renewal_revives_a_lapsed_ttl_among_other_checks(server, agent, mark, tcp_check):
    record = declared(mark, checks=(TTL, tcp_check))
    agent.register(record)
    server.put("agent/check/fail/service:web-80-api:1")
    assert agent.renew(record)
    assert checks_of(server, "web-80-api")["service:web-80-api:1"] == "passing"


def test_a_lost_check_shows_as_drift_and_is_restored(server, agent, mark):
    record = declared(mark, checks=(TTL,))
    agent.register(record)
    server.put("agent/check/deregister/service:web-80-api")
    (damaged,) = agent.records()
    assert not agent.matches(record, damaged)
    assert agent.renew(record) is False
    agent.register(damaged)
    assert agent.records() == [record]
    assert agent.matches(damaged, record)  # Or it would be written again and again.


def test_changed_checks_replace_the_old_but_not_maintenance_mode(server, agent, mark, tcp_check):
    agent.register(declared(mark, checks=(TTL, tcp_check)))
    server.put("agent/service/maintenance/web-80-api", enable="true")
    for checks, kinds in [((tcp_check,), ["tcp"]), ((TTL,), ["ttl"]), ((), [])]:
        agent.register(declared(mark, checks=checks))
        found = checks_of(server, "web-80-api", "Type")
        del found["_service_maintenance:web-80-api"]
        assert list(found.values()) == kinds


def test_long_check_definitions_are_read_back_whole(agent, mark, tcp_check):
    url = f"http://{tcp_check.value}/é{'x' * 1500}"
    record = declared(mark, checks=(Check("HTTP", url, "1h", "2s"),))
    agent.register(record)
    assert agent.records() == [record]


def test_odd_characters_in_an_id_stay_text(agent, mark):
    record = declared(mark, id="web-80-a b?c#d%2F/é", checks=(TTL,))
    agent.register(record)
    assert agent.renew(record)
    agent.deregister(record)
    assert not agent.records()


@pytest.mark.parametrize("service_id", ["", "web-80-a//b", "web-80-a/../b"])
def test_an_id_that_could_not_be_removed_is_never_registered(agent, mark, service_id):
    with pytest.raises(Rejected):
        agent.register(declared(mark, id=service_id))
    assert not agent.records()


def test_a_record_that_the_agent_finds_invalid_is_rejected_alone(agent, mark):
    with pytest.raises(Rejected, match="Invalid service address"):
        agent.register(declared(mark, address="0.0.0.0"))


def test_a_script_check_reaches_the_agent_only_if_allowed(server, agent, mark):
    record = declared(mark, checks=(Check("Script", "true", "1h"),))
    agent.register(record)
    assert not checks_of(server, "web-80-api")
    willing = ConsulAgent(client_of(server.url, server.root_token), mark, allow_scripts=True)
    with pytest.raises(Rejected, match="refuses the script check"):
        willing.register(record)


@pytest.mark.parametrize(
    ("existing", "admitted"),
    [(speaking("REST"), True), (("protocol:REST",), True), (speaking("TCP"), False), ((), False)],
    ids=["a Pod", "a Service", "another protocol", "no protocol"],
)
def test_a_pod_joins_a_name_only_with_its_protocol(server, agent, mark, existing, admitted):
    first = declared(mark, id="first", tags=existing)
    joining = declared(mark, tags=speaking("REST"))
    register_by_hand(server, first.content)
    eventually(lambda: server.instances(first.content.name))
    (outcome,) = agent.register_all([joining])
    assert (outcome and outcome.problem.reason) == (None if admitted else "ProtocolConflict")
    server.put("agent/service/deregister/first")
    eventually_equal(lambda: agent.register_all([joining]), [None])


def test_an_only_instance_may_change_its_protocol(server, agent, mark):
    before, after = (declared(mark, tags=speaking(protocol)) for protocol in ("REST", "TCP"))
    agent.register(before)
    eventually(lambda: server.instances(before.content.name))
    agent.register(after)
    assert agent.records() == [after]


def test_replicas_that_start_together_share_one_lookup_of_the_protocol(consul, proxy, mark):
    link, now = proxy(consul.port), 0
    rule = ProtocolRule(client_of(link.url), clock=lambda: now)
    for protocol, pause, lookups in [("REST", 0, 1), ("REST", 1, 1), ("TCP", 1, 2), ("TCP", 60, 3)]:
        now += pause
        rule.check(declared(mark, tags=speaking(protocol)).content, "any")
        assert len(link.requests) == lookups


def test_a_failed_lookup_of_the_protocol_lets_the_pod_through(consul, proxy, mark):
    link = proxy(consul.port)
    link.answer(500, matching="/v1/catalog/service/")
    agent, record = ConsulAgent(client_of(link.url), mark), declared(mark, tags=speaking("REST"))
    with tidied(consul):
        agent.register(record)
        assert agent.records() == [record]


def test_a_token_without_rights_is_denied_and_does_not_see_an_empty_agent(consul_acl, mark):
    token = consul_acl.token('key "other" { policy = "read" }')
    agent = ConsulAgent(client_of(consul_acl.url, token), mark)
    with pytest.raises(Rejected, match=f"deny the token service 'api-{mark.owner}'"):
        agent.register(declared(mark))
    with pytest.raises(Unavailable, match="every service"):
        agent.records()


def test_records_on_another_agent_are_reported_until_purged_there(consul_acl, mark, caplog):
    token = smallest_token(consul_acl, "--consul-agent")
    gossip = f"127.0.0.1:{consul_acl.get('agent/self')['Member']['Port']}"
    config = {"server": False, "bootstrap": False, "node_name": mark.owner, "retry_join": [gossip]}
    second = Consul(config=config)
    second.root_token = consul_acl.root_token
    record = declared(mark)
    stranded = StrandedRecords(client_of(consul_acl.url, token), mark, lambda _: True, interval=0)

    def search():
        stranded.search()
        return stranded.items()

    with second, tidied(consul_acl):
        former = ConsulAgent(client_of(second.url, token), mark)
        former.register(record)
        ConsulAgent(client_of(consul_acl.url, token), mark).register(record)
        eventually_equal(search, {mark.owner: ("web-80-api",)})
        (warning,) = (r for r in caplog.records if r.msg == "records stranded on another agent")
        assert (warning.node, warning.count) == (mark.owner, 1)
        former.deregister(record)
        eventually_equal(search, {})
        with contextlib.suppress(OSError):  # It may be gone before it has answered.
            second.put("agent/leave")


@pytest.mark.parametrize(("ttl", "interval"), [("30s", 10), ("1m30s", 30), ("1h", 30)])
def test_a_ttl_is_renewed_at_a_third_of_its_length_or_sooner(mark, ttl, interval):
    agent = ConsulAgent(client_of("http://127.0.0.1:8500"), mark)
    assert agent.renewal_interval(declared(mark, checks=(Check("TTL", ttl),)), 30) == interval
    assert agent.renewal_interval(declared(mark), 30) is None
