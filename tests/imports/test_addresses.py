"""Each host has an address of its own, and keeps it."""

import copy
import ipaddress

import pytest

from adapters.controllers.imports.naming.address_pool import AddressRanges
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.bench import MARK, RETAIN, Bench, instance, service
from tests.imports.conftest import Imports
from tests.imports.istio_rules import check_entry

SMALL = "198.18.0.0/29"  # .1 to .7
TCP = (5432, "")


def databases(count, first=0):
    return [service(f"db-{n}", instance("10.0.0.1", TCP)) for n in range(first, first + count)]


def addresses(entries):
    """By host. All entries of one must agree."""
    found = {}
    for entry in entries:
        listed = entry["spec"].get("addresses")
        assert found.setdefault(entry["spec"]["hosts"][0].partition(".")[0], listed) == listed
    return found


def assert_distinct(found, count, network):
    ips = {ipaddress.ip_address(ip) for [ip] in found.values()}
    assert len(found) == len(ips) == count
    assert all(ip in ipaddress.ip_network(network) for ip in ips)


def by_hand(name, address, created="2020-01-01T00:00:00Z"):
    metadata = {"name": name, "namespace": "mesh", "creationTimestamp": created}
    return {"metadata": metadata, "spec": {"hosts": [f"{name}.test"], "addresses": [address]}}


def as_released(bench, *allocated):
    """Strips the addresses, and gives each entry the next of istiod's in its status."""
    for record, values in zip(list(bench.stored.values()), allocated, strict=True):
        entry = copy.deepcopy(record.content)
        del entry["spec"]["addresses"]
        bench.stored[record.id] = type(record)(record.id, record.source, entry)
        status = {"addresses": [{"value": value} for value in values]}
        bench.entries[entry["metadata"]["name"]] = entry | {"status": status}
    bench.restart()


@pytest.mark.parametrize("shape", ["entries", "bridge"])
def test_by_default_no_two_of_many_hosts_share_an_address(shape):
    bench = Bench(shape).lists("consul", *databases(600))  # Enough for hashes to collide.
    assert_distinct(addresses(bench.objects()), 600, "244.0.0.0/6")
    assert not {ip.rpartition(".")[2] for [ip] in addresses(bench.objects()).values()} & {
        "0",
        "255",
    }


def test_all_parts_share_the_address_and_the_visibility_and_the_split_is_reported():
    both = instance("10.0.0.2", (8080, "http"), (8443, "https"))
    bench = Bench(export_to=(".", "shop")).lists("eureka", service("pay", "10.0.0.1"))
    before = addresses(bench.objects())
    assert not bench.problems("pay")

    bench.lists("eureka", service("pay", "10.0.0.1", both))
    assert [entry["spec"]["exportTo"] for entry in bench.objects()] == [[".", "shop"]] * 2
    assert addresses(bench.objects()) == before
    assert "ambient mode" in bench.problems("pay")["HostSplit"].cause
    for entry in bench.objects():
        check_entry(entry)


def test_addresses_outlast_restarts_retention_a_wider_range_and_other_shard_counts():
    bench = Bench(ranges=[SMALL], retain=RETAIN)
    for count in range(1, 8):  # The last of them by name comes first, unlike after a restart.
        bench.lists("consul", *databases(count, first=7 - count))
    before = addresses(bench.objects())
    assert_distinct(before, 7, SMALL)

    for network, shard in [(SMALL, (0, 1)), ("198.18.0.0/16", (0, 1)), (SMALL, (1, 3))]:
        later = Bench(ranges=[network], shard=shard, retain=RETAIN)
        later.stored, later.entries = bench.stored, bench.entries
        later.restart()
        assert later.lists("consul", *databases(7)).writes == []
    bench.lists("consul").release()
    assert (bench.addresses(), addresses(bench.objects())) == (set(), before)


def test_a_standby_takes_the_leaders_addresses_over_its_own_guesses():
    leader, standby = Bench(ranges=[SMALL]), Bench(ranges=[SMALL])
    standby.writing = False
    standby.lists("consul", *databases(7))
    for count in range(1, 8):
        leader.lists("consul", *databases(count, first=7 - count))
    guess = Bench(ranges=[SMALL]).lists("consul", *databases(7))
    assert addresses(guess.objects()) != addresses(leader.objects())

    standby.follow(leader)
    assert standby.take_over().writes == []


def test_shards_that_do_not_see_each_other_never_choose_one_address():
    shards = [Bench(ranges=["198.18.0.0/26"], shard=(n, 3)) for n in range(3)]
    entries = [e for shard in shards for e in shard.lists("consul", *databases(40)).objects()]
    assert_distinct(addresses(entries), 40, "198.18.0.0/26")


@pytest.mark.parametrize("field", ["spec", "spec/32", "status"])
def test_an_address_that_another_entry_has_is_passed_over(field):
    [first_choice] = Bench().lists("consul", *databases(1)).spec("db-0")["addresses"]
    other = by_hand("other", first_choice + field.removeprefix("spec"))
    if field == "status":
        other |= {"spec": {}, "status": {"addresses": [{"value": first_choice}]}}
    bench = Bench().sees(other).lists("consul", *databases(1))
    assert bench.spec("db-0")["addresses"] not in ([], [first_choice])


def test_of_two_entries_with_one_address_the_older_keeps_it():
    bench = Bench().lists("consul", *databases(1))
    [address] = bench.spec("db-0")["addresses"]
    bench.sees(by_hand("younger", address, created="2999-01-01T00:00:00Z"))
    assert bench.spec("db-0")["addresses"] == [address]
    bench.sees(by_hand("older", address))
    assert bench.spec("db-0")["addresses"] not in ([], [address])


def test_only_an_import_can_displace_a_host_from_another_namespace():
    bench = Bench().lists("consul", *databases(1))
    [address] = bench.spec("db-0")["addresses"]
    other = by_hand("other", address)
    other["metadata"]["namespace"] = "tenant"
    assert bench.sees(other).spec("db-0")["addresses"] == [address]
    other["metadata"]["labels"] = MARK.labels()
    assert bench.sees(other).spec("db-0")["addresses"] not in ([], [address])


def test_a_host_that_finds_the_range_full_waits_for_a_free_address():
    bench = Bench(ranges=[SMALL]).lists("consul", *databases(7))
    before = addresses(bench.objects())
    bench.lists("consul", *databases(8))
    assert addresses(bench.objects()) == before
    problem = bench.problems("db-7")["AddressRangeFull"]
    assert SMALL in problem.cause and "--import-address-range" in problem.mend

    bench.lists("consul", *databases(7, first=1)).wait(30)
    assert (bench.spec("db-7")["addresses"], bench.problems("db-7")) == (before["db-0"], {})


def test_a_new_range_moves_the_hosts_that_fit_and_drops_none():
    bench = Bench().lists("consul", *databases(8))
    before, bench.rules = addresses(bench.objects()), Bench(ranges=[SMALL]).rules
    bench.restart()
    after = addresses(bench.lists("consul", *databases(8)).objects())
    assert after.pop("db-7") == before["db-7"]
    assert_distinct(after, 7, SMALL)
    assert "AddressRangeFull" in bench.problems("db-7")


@pytest.mark.parametrize(
    ("ranges", "kept"),
    [
        ([SMALL], ["240.240.0.1", "240.240.0.2"]),
        ([SMALL, "fd00::/64"], ["240.240.0.1", "240.240.0.2", "2001:2::1", "2001:2::2"]),
    ],
)
def test_a_host_keeps_the_addresses_that_istiod_gave_its_parts(ranges, kept):
    split = service("pay", "10.0.0.1", instance("10.0.0.2", TCP))
    bench = Bench(ranges=ranges).lists("consul", split)
    as_released(bench, ["240.240.0.1", "2001:2::1"], ["240.240.0.2", "2001:2::2"])
    assert addresses(bench.lists("consul", split).objects()) == {"pay": kept}

    bench.restart()  # By now istiod has cleared the status.
    assert bench.lists("consul", split).writes == []


def test_an_entry_from_before_addresses_is_kept_even_if_the_range_is_full():
    bench = Bench().lists("consul", *databases(8))
    bench.rules = Bench(ranges=[SMALL]).rules
    as_released(bench, *[[]] * 8)
    after = addresses(bench.lists("consul", *databases(8)).objects())
    assert after.pop("db-7") is None
    assert_distinct(after, 7, SMALL)


@pytest.mark.parametrize(
    ("server", "versions"), [("https://10.96.0.1:443", (4,)), ("https://[fd00:96::1]:443", (4, 6))]
)
def test_by_default_only_an_ipv6_cluster_gets_ipv6_addresses(server, versions):
    assert AddressRanges.default(server).versions == versions


# On a real API server.


def test_shards_and_installations_fill_one_range_without_a_collision(
    imports, servicecomb, cluster, mirror, svcmirror, owner
):
    network, elsewhere = "198.18.0.0/27", Imports(cluster.another(), mirror, svcmirror, owner)
    for name in (f"{team}-{n}" for team in "abc" for n in range(5)):
        servicecomb.add(name, "highway://10.0.0.1:5432")
    common = ["--from-servicecomb", servicecomb.url, "--import-address-range", network]
    for shard in "01":
        imports.start(*common, "--import-include", "a-*", "--shards", "2", "--shard", shard)
    imports.start(*common, "--import-include", "b-*", "--installation", "b")
    elsewhere.start(*common, "--import-include", "c-*", "--installation", "c")

    def found():
        return addresses(imports.objects() + elsewhere.objects())

    eventually(lambda: len({ip for [ip] in found().values()}) == 15)
    assert_distinct(found(), 15, network)


def test_an_address_in_use_in_another_namespace_is_not_given(imports, servicecomb, cluster):
    entry = {"apiVersion": "networking.istio.io/v1beta1", "kind": "ServiceEntry"}
    spec = {"hosts": ["db.test"], "addresses": ["198.19.0.1"]}
    tenant = cluster.another()
    tenant.apply(entry | {"metadata": {"name": "db"}, "spec": spec})
    servicecomb.add("db", "highway://10.0.0.1:5432")
    options = ["--from-servicecomb", servicecomb.url, "--import-address-range", "198.19.0.0/31"]
    imports.start(*options).wait_for(reason="AddressRangeFull")
    assert imports.objects() == []


def test_istiods_address_is_kept_through_edits_and_restarts(imports, servicecomb, cluster):
    servicecomb.add("db", "highway://10.0.0.1:5432")
    options = ["--from-servicecomb", servicecomb.url, "--import-export-to", "., Shop"]
    daemon = imports.start(*options)
    written = eventually(lambda: imports.main("db"))
    assert written["spec"]["exportTo"] == [".", "shop"]
    daemon.stop()
    cluster.patch("ServiceEntry", "db", {"spec": {"addresses": None}})
    allocated = [{"host": "db.svcmirror.internal", "value": "240.240.0.7"}]
    cluster.patch("ServiceEntry", "db/status", {"status": {"addresses": allocated}})

    def stored():
        return (imports.main("db") or {}).get("spec", {}).get("addresses")

    daemon = imports.start(*options)
    eventually_equal(stored, ["240.240.0.7"])
    assert imports.main("db")["metadata"]["uid"] == written["metadata"]["uid"]
    cluster.patch("ServiceEntry", "db/status", {"status": {"addresses": None}})  # As istiod does.
    cluster.patch("ServiceEntry", "db", {"spec": {"addresses": ["244.0.0.1"]}})
    eventually_equal(stored, ["240.240.0.7"])
    cluster.delete("ServiceEntry", "db")
    eventually_equal(stored, ["240.240.0.7"])
    daemon.stop()

    servicecomb.add("db", "highway://10.0.0.2:5432")
    imports.start(*options)
    eventually_equal(lambda: imports.addresses("db"), {"10.0.0.1", "10.0.0.2"})
    assert stored() == ["240.240.0.7"]
