"""Reading Consul for an import."""

import contextlib
import threading

import msgspec
import pytest

from adapters.core.errors import Unavailable
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.client import ConsulAccess, ConsulClient
from adapters.registries.consul.health import instance_of
from adapters.registries.consul.reader import CONNECTIONS, ConsulReader
from adapters.registries.consul.schema import ServiceEntry
from tests.harness.contracts.reader import INTERVAL, Follower, ReaderContract, unique
from tests.harness.support.waiting import eventually

READ_SERVICES = 'service_prefix "" { policy = "read" }'
READ_NODES = 'node_prefix "" { policy = "read" }'


def reader_of(url, fence=None, token=None):
    client = ConsulClient(
        url,
        option="--from-consul",
        fence=fence or WriteFence(),
        access=ConsulAccess(token=token),
        connections=CONNECTIONS,
    )
    return ConsulReader(client, INTERVAL)


class Machine:
    """A node in the catalog. No agent runs there, so nothing dials its services."""

    reader = staticmethod(reader_of)

    def __init__(self, server):
        self.port, self.node, self._server = server.port, unique("vm"), server
        self.address = "10.0.9.1"

    def register(self, **parts):
        self._server.put("catalog/register", {"Node": self.node, "Address": self.address, **parts})

    def add(self, name, id, address, port=8080, metadata=None):
        service = {"ID": id, "Service": name, "Address": address, "Port": port, "Meta": metadata}
        self.register(Service=service)

    def remove(self, name, id):
        self._server.put("catalog/deregister", {"Node": self.node, "ServiceID": id})

    def set_health(self, name, id, healthy):
        self.check(id, "passing" if healthy else "critical")

    def check(self, id, status):
        """Without an id, it is a check of the node."""
        self.register(Check={"Name": f"check-{id}", "ServiceID": id, "Status": status})

    def close(self):
        self._server.put("catalog/deregister", {"Node": self.node})


@pytest.fixture
def machine(consul):
    with contextlib.closing(Machine(consul)) as machine:
        yield machine


@pytest.fixture
def guarded_machine(consul_acl):
    with contextlib.closing(Machine(consul_acl)) as machine:
        yield machine


@pytest.fixture
def following():
    with contextlib.ExitStack() as readers:

        def follow(url, token=None):
            reader = reader_of(url, token=token)
            readers.callback(reader.stop)
            return Follower(reader)

        yield follow


class TestConsul(ReaderContract):
    @pytest.fixture
    def registry(self, machine):
        return machine


def test_consul_itself_and_its_meshs_proxies_are_left_out(consul, machine, following):
    machine.add(cart := unique("cart"), cart, "10.0.0.1")
    sidecar = {"Kind": "connect-proxy", "Proxy": {"DestinationServiceName": cart}, "Port": 21000}
    machine.register(Service={"Service": f"{cart}-sidecar", **sidecar})
    gateway = {"Kind": "mesh-gateway", "Service": f"{cart}-gateway", "Port": 8443}
    machine.register(Service=gateway)
    found = following(consul.url).read()
    assert [name for name in found if name.startswith(cart) or name == "consul"] == [cart]


@pytest.mark.parametrize(
    ("kind", "is_read"),
    [("mesh-gateway", False), ("terminating-gateway", False), ("ingress-gateway", True)],
)
def test_a_gateway_is_left_out_unless_it_takes_calls_from_outside_the_mesh(kind, is_read):
    service = {"ID": "a", "Kind": kind, "Address": "10.0.0.1", "Port": 8443}
    entry = {"Node": {"Node": "vm"}, "Service": service, "Checks": []}
    assert bool(instance_of(msgspec.convert(entry, ServiceEntry))) == is_read


def test_a_nodes_health_and_address_reach_its_services(consul, machine, following):
    machine.add(cart := unique("cart"), cart, "")
    follower = following(consul.url)
    follower.sees(cart, "10.0.9.1")
    machine.check("", "critical")
    follower.sees(cart)
    machine.check("", "warning")
    follower.sees(cart, "10.0.9.1")
    machine.address = "10.0.9.2"
    machine.register()
    follower.sees(cart, "10.0.9.2")


def test_names_differing_in_case_are_one_service(consul, machine, following):
    cart = unique("cart")
    machine.add(cart, "a", "10.0.0.1")
    machine.add(cart.upper(), "b", "10.0.0.2")
    following(consul.url).sees(cart, "10.0.0.1", "10.0.0.2")


def test_a_name_that_consul_cannot_look_up_harms_only_itself(consul, machine, following):
    usable = unique("a b/c?d#%")
    for id, name in enumerate([usable, "a//b", "..", "a/../b", "a\tb"]):
        machine.add(name, str(id), "10.0.0.1")
    assert usable in following(consul.url).read()


def test_nothing_is_learnt_from_a_server_that_may_still_be_replaying_its_log(
    consul, machine, following, proxy
):
    cart, link = unique("cart"), proxy(consul.port)
    link.answer(200, "[]", matching="/health/(?!.*consistent)")
    machine.add(cart, "one", "10.0.0.1")
    follower = following(link.url)
    follower.sees(cart, "10.0.0.1")
    machine.check("one", "critical")
    follower.sees(cart)
    assert all("consistent" in request for request in link.requests if "index=" in request)


def test_a_failing_check_rereads_its_own_service_only(consul, machine, following, proxy):
    cart, till, link = unique("cart"), unique("till"), proxy(consul.port)
    for name in (cart, till):
        machine.add(name, name, "10.0.0.1")
    follower = following(link.url)
    follower.read()

    def followed_without_a_sweep():
        """The agent's own first sync calls for one, so this may take several tries."""
        link.requests.clear()
        machine.check(cart, "critical")
        follower.sees(cart)
        machine.check(cart, "passing")
        follower.sees(cart, "10.0.0.1")
        return not any(f"/health/service/{till}" in request for request in link.requests)

    eventually(followed_without_a_sweep)


def test_a_check_that_came_and_went_between_two_listings_is_not_kept(consul, machine, following):
    machine.add(cart := unique("cart"), cart, "10.0.0.1")
    follower = following(consul.url)
    fetch = follower.reader._fetch

    def fetch_during_maintenance(name):
        if name != cart:
            return fetch(name)
        machine.check(cart, "critical")
        try:
            return fetch(name)
        finally:
            consul.put("catalog/deregister", {"Node": machine.node, "CheckID": f"check-{cart}"})

    follower.reader._fetch = fetch_during_maintenance
    assert not follower.read()[cart].instances[0].healthy
    follower.reader._fetch = fetch
    follower.sees(cart, "10.0.0.1")


def test_many_services_share_a_few_connections_and_cost_nothing_while_idle(
    consul, machine, following, proxy, monkeypatch
):
    monkeypatch.setattr("adapters.registries.consul.reader._BLOCK_SECONDS", 0.05)
    names = [unique("many") for _ in range(300)]
    machine.register()
    for start in range(0, len(names), 60):
        services = [{"ID": name, "Service": name, "Port": 80} for name in names[start : start + 60]]
        verb = {"Verb": "set", "Node": machine.node}
        consul.put("txn", [{"Service": verb | {"Service": service}} for service in services])
    link = proxy(consul.port)
    follower = following(link.url)
    assert follower.read().keys() >= set(names)

    def idles_on_blocking_queries():
        link.requests.clear()
        for _ in range(5):
            follower.read()
        return all("index=" in request for request in link.requests)

    eventually(idles_on_blocking_queries)
    assert link.connections <= CONNECTIONS


def test_garbage_for_one_service_fails_the_read(consul, machine, following, proxy):
    machine.add(cart := unique("cart"), cart, "10.0.0.1")
    link = proxy(consul.port)
    link.answer(200, '[{"Node": {}, "Service": {}}]', matching=f"health/service/{cart}")
    with pytest.raises(Unavailable, match="not a list of instances"):
        following(link.url).read()


@pytest.mark.parametrize(
    ("rules", "missing"),
    [(None, "service_prefix"), (READ_NODES, "service_prefix"), (READ_SERVICES, "node_prefix")],
    ids=["no token", "nodes only", "services only"],
)
def test_a_token_without_read_rights_is_not_an_empty_registry(
    consul_acl, guarded_machine, following, rules, missing
):
    guarded_machine.add(cart := unique("cart"), cart, "10.0.0.1")
    with pytest.raises(Unavailable, match=missing):
        following(consul_acl.url, rules and consul_acl.token(rules)).read()


@pytest.mark.parametrize("left", [READ_SERVICES, READ_NODES], ids=["services", "nodes"])
def test_rights_lost_in_mid_read_remove_nothing(consul_acl, guarded_machine, following, left):
    guarded_machine.add(cart := unique("cart"), cart, "10.0.0.1")
    rules = {"Name": unique("reader"), "Rules": f"{READ_SERVICES}\n{READ_NODES}"}
    policy = consul_acl.put("acl/policy", rules)["ID"]
    token = consul_acl.put("acl/token", {"Policies": [{"ID": policy}]})["SecretID"]
    follower = following(consul_acl.url, token)
    follower.sees(cart, "10.0.0.1")
    fetch = follower.reader._fetch

    def fetch_after_the_loss(name):
        consul_acl.put(f"acl/policy/{policy}", rules | {"Rules": left})
        return fetch(name)

    follower.reader._fetch = fetch_after_the_loss
    guarded_machine.check(cart, "passing")
    with pytest.raises(Unavailable, match="hides"):
        for _ in range(5):
            assert cart in follower.read()


def test_a_restart_without_data_is_followed(own_consul, following, monkeypatch):
    monkeypatch.setattr("adapters.registries.consul.reader._BLOCK_SECONDS", 2)
    machine, follower = Machine(own_consul), following(own_consul.url)
    for number in range(20):  # So that the index will go backwards.
        machine.add("cart", str(number), "10.0.0.1")
    follower.sees("cart", "10.0.0.1")
    own_consul.restart_empty()
    machine.add("cart", "0", "10.0.0.2")
    follower.sees("cart", "10.0.0.2")
    assert follower.reader.outages
    machine.add("till", "1", "10.0.0.3")
    follower.sees("till", "10.0.0.3")


def test_a_restart_between_a_read_and_its_blocking_queries_is_followed(
    own_consul, following, monkeypatch
):
    monkeypatch.setattr("adapters.registries.consul.reader._BLOCK_SECONDS", 600)
    monkeypatch.setattr("adapters.registries.consul.reader._BLOCK_TIMEOUT", 600)
    restarted, block = threading.Event(), ConsulReader._block
    monkeypatch.setattr(ConsulReader, "_block", lambda *call: restarted.wait() and block(*call))
    machine = Machine(own_consul)
    for number in range(20):  # So that the index will go backwards.
        machine.add("cart", str(number), "10.0.0.1")
    machine.check("", "passing")
    follower = following(own_consul.url)
    follower.sees("cart", "10.0.0.1")

    own_consul.restart_empty()
    machine.add("cart", "0", "10.0.0.2")
    restarted.set()

    follower.sees("cart", "10.0.0.2")
    machine.add("till", "1", "10.0.0.3")
    follower.sees("till", "10.0.0.3")


def test_a_refresh_reads_everything_though_no_query_ends(own_consul, following, monkeypatch):
    monkeypatch.setattr(ConsulReader, "_watch", lambda _: None)
    machine, follower = Machine(own_consul), following(own_consul.url)
    machine.add("cart", "cart", "10.0.0.1")
    follower.sees("cart", "10.0.0.1")
    machine.add("till", "till", "10.0.0.2")
    follower.reader.refresh()
    follower.sees("till", "10.0.0.2")


def test_a_restart_is_noticed_though_no_query_broke_and_every_index_grew(
    own_consul, following, monkeypatch
):
    monkeypatch.setattr(ConsulReader, "_watch", lambda _: None)
    # Only one service is known to have changed.
    monkeypatch.setattr(ConsulReader, "_await_change", lambda reader: reader._stale.add("cart"))
    machine, follower = Machine(own_consul), following(own_consul.url)
    machine.add("till", "till", "10.0.0.1")
    machine.add("cart", "cart", "10.0.0.1")
    follower.sees("cart", "10.0.0.1")
    own_consul.restart_empty()
    for number in range(30):
        Machine(own_consul).add("export", str(number), "10.0.0.2")
    machine.check("", "passing")
    assert (follower.read().keys(), follower.reader.outages) == ({"export"}, 1)


NAMED_PORTS = [{"Name": "web", "Port": 80, "Default": True}, {"Name": "grpc", "Port": 90}]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"id": "vm/a", "ports": ((80, ""),), "zone": "rack-1", "machine": "vm"}),
        ({"Port": 0}, {"ports": ()}),
        ({"Tags": ["blue", "GRPC"]}, {"ports": ((80, "grpc"),)}),
        ({"Tags": ["http"], "Meta": {"protocol": "tcp"}}, {"ports": ((80, "tcp"),)}),
        ({"Meta": {"secure": "true"}}, {"ports": ((80, "https"),)}),
        ({"Tags": ["version=1", "a=b=c"]}, {"metadata": {"version": "1", "a": "b=c"}}),
        ({"Tags": ["version=1"], "Meta": {"version": "2"}}, {"version": "2"}),
        ({"Locality": {"Region": "eu", "Zone": "eu-1"}}, {"region": "eu", "zone": "eu-1"}),
        (
            {"Port": 0, "Ports": NAMED_PORTS, "Tags": ["http"]},
            {"ports": ((80, "http"), (90, "grpc"))},
        ),
    ],
)
def test_an_entry_is_read_by_consuls_conventions(fields, expected):
    node = {"Node": "vm", "Address": "10.0.9.1", "Meta": {"zone": "rack-1"}}
    service = {"ID": "a", "Address": "", "Port": 80, **fields}
    entry = {"Node": node, "Service": service, "Checks": None}
    found = instance_of(msgspec.convert(entry, ServiceEntry))
    assert {name: getattr(found, name) for name in expected} == expected
