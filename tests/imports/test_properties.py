"""What holds for anything that a registry may list."""

import re

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from adapters.core.foreign import ForeignInstance, ForeignPort, ForeignService
from tests.imports.bench import REGISTRIES, Bench, service
from tests.imports.istio_rules import calls, check_entry

steady = settings(
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=20,
    phases=[Phase.generate],
)
every_shape = pytest.mark.parametrize("shape", ["entries", "bridge", "services"])

# A small alphabet makes lookalikes common. The Kelvin sign's lower case is `k`.
texts = st.text("kK\u212a1-_./ é\n", max_size=4) | st.text("k-_", min_size=61, max_size=66)
numbers = st.sampled_from([80, 81, 443, 9000, 0, 65536])
protocols = st.sampled_from(["http", "https", "grpc", "mysql", "udp", "", "highway"])
any_ports = st.builds(ForeignPort, numbers, protocols)
agreeing_ports = st.sampled_from(
    [ForeignPort(number, "") for number in (80, 7070, 9000)]
    + [ForeignPort(80, "http"), ForeignPort(81, "http"), ForeignPort(9000, "grpc")]
)


def listings(ports):
    instances = st.builds(
        ForeignInstance,
        id=texts,
        address=st.sampled_from(["10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "vm.test", "a_b"]),
        ports=st.lists(ports, min_size=1, max_size=3).map(tuple),
        healthy=st.sampled_from([True, True, True, False]),
        version=texts,
        metadata=st.dictionaries(texts, texts, max_size=2),
        region=st.sampled_from(["", "eu"]),
        zone=st.sampled_from(["", "a", "a/b"]),
        machine=texts,
        ip=st.just(""),
    )
    return st.fixed_dictionaries({r: st.lists(instances, max_size=3) for r in REGISTRIES})


def imported(shape, listing, registries=REGISTRIES, bench=None):
    bench = bench or Bench(shape)
    for registry in registries:
        bench.lists(registry, ForeignService("pay", tuple(listing[registry])))
    return bench


@every_shape
@steady
@given(st.sets(st.tuples(st.sampled_from(["", "default", "k", "K", "k-"]), texts), max_size=12))
def test_every_service_gets_a_valid_name_of_its_own(shape, keys):
    services = [service(name, f"10.0.0.{n + 1}", app=app) for n, (app, name) in enumerate(keys)]
    bench = Bench(shape).lists("servicecomb", *services)
    # Nor can a service capture another's callers by taking the name that it was given.
    copycats = [service(name, "10.9.9.9", app="") for name in bench.names()]
    services += [copycat for copycat in copycats if ("", copycat.name) not in keys]
    bench.lists("servicecomb", *services)

    assert len(bench.names()) == len(services)
    assert all(len(bench.addresses(name)) == 1 for name in bench.names())
    for entry in bench.objects(kind="ServiceEntry"):
        check_entry(entry)
    for found in bench.objects(kind="Service"):
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", found["metadata"]["name"])


@every_shape
@steady
@given(listings(any_ports))
def test_entries_are_valid_and_only_healthy_instances_are_dialled_where_they_serve(shape, listing):
    bench = imported(shape, listing)
    for entry in bench.objects(kind="ServiceEntry"):
        check_entry(entry)

    foreign = [one for listed in listing.values() for one in listed if not one.is_own_pod]
    healthy = [one for one in foreign if one.healthy]
    served = {(one.address, *port) for one in healthy for port in one.ports}
    found = calls(bench.objects())
    for _, protocol, address, number in found:
        assert served & {(address, number, spoken) for spoken in (protocol, "", "highway")}
    assert len({call[0] for call in found}) == len({call[:2] for call in found})

    if "ProtocolClash" not in bench.problems("pay"):
        for one in healthy:
            sockets = {(one.address, number) for number, _ in one.ports if 0 < number < 65536}
            if sockets and one.address.startswith("10."):
                assert sockets & {call[2:] for call in found}


@every_shape
@steady
@given(listings(agreeing_ports), st.permutations(REGISTRIES))
def test_a_restart_rewrites_nothing_whatever_lists_first_and_in_whatever_order(
    shape, listing, order
):
    bench = imported(shape, listing)
    bench.restart()
    imported(shape, {registry: found[::-1] for registry, found in listing.items()}, order, bench)
    assert bench.writes == []
