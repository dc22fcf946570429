"""What an ACL hides is not taken for gone, and what is gone is not taken for hidden."""

import contextlib

import pytest

from adapters.core.errors import Unavailable
from adapters.core.foreign import Hidden
from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.registries.consul import acl
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.consul.client import ConsulClient
from tests.consul.support import client_of
from tests.consul.test_reader import READ_NODES, READ_SERVICES, Machine, reader_of
from tests.harness.contracts.reader import Follower, unique

A, B = "10.0.0.1", "10.0.0.2"


def rule(kind, name, policy):
    return f'{kind} "{name}" {{ policy = "{policy}" }}'


class Token:
    """One whose rules can be changed."""

    def __init__(self, consul, *rules):
        self._consul, self._name = consul, unique("policy")
        self._policy = consul.put("acl/policy", {"Name": self._name})["ID"]
        self.secret = consul.put("acl/token", {"Policies": [{"ID": self._policy}]})["SecretID"]
        self.allow(*rules)

    def allow(self, *rules):
        body = {"Name": self._name, "Rules": "\n".join(rules)}
        self._consul.put(f"acl/policy/{self._policy}", body)


@pytest.fixture
def machines(consul_acl):
    with contextlib.closing(Machine(consul_acl)) as a, contextlib.closing(Machine(consul_acl)) as b:
        yield a, b


@pytest.fixture
def cart(machines):
    name = unique("cart")
    for machine, address in zip(machines, (A, B), strict=True):
        machine.add(name, "one/1", address)
    return name


@pytest.fixture
def token(consul_acl):
    return Token(consul_acl, READ_SERVICES, READ_NODES)


@pytest.fixture
def follower(consul_acl, token, monkeypatch):
    monkeypatch.setattr("adapters.registries.consul.reader._BLOCK_SECONDS", 0.1)
    follower = Follower(reader_of(consul_acl.url, token=token.secret))
    yield follower
    follower.reader.stop()


@pytest.mark.parametrize("hidden", ["other nodes", "one node", "the service"])
def test_an_instance_that_is_hidden_stays_until_it_deregisters(
    machines, cart, token, follower, hidden
):
    seen, other = machines
    follower.sees(cart, A, B)
    narrower = {
        "other nodes": [rule("node", seen.node, "read")],
        "one node": [READ_NODES, rule("node", other.node, "deny")],
        "the service": [READ_NODES, rule("service", cart, "deny")],
    }
    token.allow(READ_SERVICES, *narrower[hidden])
    follower.until(lambda: follower.serving(cart) != {A, B} or follower.services[cart].is_partial)
    assert follower.serving(cart) == {A, B}
    other.remove(cart, "one/1")
    follower.sees(cart, A)
    token.allow(READ_SERVICES, READ_NODES)
    follower.until(lambda: not follower.services[cart].is_partial)


def test_an_id_that_passes_to_another_service_is_not_hidden(machines, cart, follower):
    follower.sees(cart, A, B)
    machines[1].add(till := unique("till"), "one/1", B)
    follower.sees(till, B)
    follower.sees(cart, A)
    follower.until(lambda: not follower.services[cart].is_partial)


def test_a_token_that_sees_nodes_but_no_instance_fails(consul_acl, cart, token, follower):
    token.allow(READ_SERVICES, rule("node", consul_acl.node, "read"))
    with pytest.raises(Unavailable, match="every node that has a service"):
        follower.read()


def test_a_narrow_token_imports_what_it_sees_and_tells_what_it_may_not(
    machines, cart, token, follower
):
    seen, other = machines
    other.add(till := unique("till"), till, B)
    token.allow(
        rule("node", seen.node, "read"), *(rule("service", n, "read") for n in (cart, till))
    )
    follower.sees(cart, A)
    assert follower.services[till].is_partial
    assert follower.reader.hidden.services
    assert follower.reader.hidden.instances or follower.services[cart].is_partial


def test_a_newer_consuls_mark_on_a_trimmed_list_is_heeded(cart, follower, monkeypatch):
    request = ConsulClient.request

    def marking(client, method, path, **options):
        reply = request(client, method, path, **options)
        if path in ("/catalog/services", f"/health/service/{cart}"):
            reply.headers["X-Consul-Results-Filtered-By-ACLs"] = "true"
        return reply

    monkeypatch.setattr(ConsulClient, "request", marking)
    assert follower.read()[cart].is_partial
    assert follower.reader.hidden == Hidden(services=True)


def test_the_documented_policy_hides_nothing(cart, follower):
    follower.sees(cart, A, B)
    assert (follower.reader.hidden, follower.services[cart].is_partial) == (Hidden(), False)


def test_without_acls_a_removal_needs_no_second_look(consul, proxy):
    link, cart = proxy(consul.port), unique("cart")
    with contextlib.closing(Machine(consul)) as machine:
        machine.add(cart, cart, A)
        follower = Follower(reader_of(link.url))
        follower.sees(cart, A)
    follower.sees(cart)
    follower.reader.stop()
    assert not any("/txn" in request for request in link.requests)


def test_more_instances_than_a_transaction_holds_are_looked_up(consul_acl, machines, cart, token):
    token.allow(rule("service", "another", "read"))
    there = {acl.InstanceKey(machine.node, "one/1") for machine in machines}
    gone = {acl.InstanceKey(machines[0].node, f"gone-{n}") for n in range(100)}
    assert acl.still_registered(client_of(consul_acl.url, token.secret), there | gone) == there


def test_an_exported_record_that_is_hidden_was_not_deregistered(consul_acl, token, owner):
    writes = [rule("service_prefix", "", "write"), rule("node_prefix", "svcmirror-", "write")]
    token.allow(*writes)
    catalog = ConsulCatalog(
        client_of(consul_acl.url, token.secret), OwnerMark(owner, "default", "consul")
    )
    hidden, gone = records = [
        catalog.shape(Instance(ObjectRef("Service", "shop", name), name, A, 80))
        for name in (unique("cart"), unique("till"))
    ]
    assert catalog.register_all(records) == [None, None]
    catalog.deregister(gone)
    token.allow(*writes, rule("service", hidden.content.name, "deny"))
    assert catalog.deregistered(records) == {gone.id}
