"""The daemon, while a registry or the cluster lets it down."""

import gzip
import itertools
import signal

import pytest

from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.accounts import rule
from tests.harness.support.istio import GROUP, install_crds
from tests.harness.support.waiting import eventually, eventually_equal
from tests.imports.registries import InConsul, InEureka, InServiceComb


def is_up(daemon, registry):
    return daemon.metric("svcmirror_source_up", source=registry.name)


_witnesses = (f"10.9.{n // 250}.{n % 250 + 1}" for n in itertools.count())


def addresses_after_a_change(imports, registry, name):
    """The service's other addresses, once one that is added to this registry has got through."""
    registry.add(name, witness := next(_witnesses))
    found = eventually(lambda: witness in (now := imports.addresses(name)) and now)
    return {address for address in found if not address.startswith("10.9.")}


def test_a_registry_that_fails_in_any_way_loses_nothing_and_holds_up_no_other(
    imports, registries, prefix, proxy
):
    name, addresses = f"{prefix}-orders", {"10.0.0.1", "10.0.0.2", "10.0.0.3"}
    links = {registry: proxy(registry.server.port) for registry in registries}
    for registry, address in zip(registries, sorted(addresses), strict=True):
        registry.add(name, address)
    sources = [word for registry, link in links.items() for word in registry.option(link.url)]
    # With so short a hold, a failure that was taken for an empty listing would show.
    daemon = imports.start(*sources, "--import-include", name, "--removal-hold", "1ms")
    eventually_equal(lambda: imports.addresses(name), addresses)

    faults = [
        lambda link: link.refuse(),
        lambda link: link.answer(200, "<html>Welcome</html>"),
    ]
    eureka, consul, servicecomb = registries
    for victims, survivor in [([eureka, consul], servicecomb), ([servicecomb], consul)]:
        for fault in faults:
            for victim in victims:
                fault(links[victim])
                links[victim].reset()
            eventually(lambda: not any(is_up(daemon, victim) for victim in victims))  # noqa: B023
            assert addresses_after_a_change(imports, survivor, name) == addresses
            for victim in victims:
                links[victim].heal()
            eventually(lambda: all(is_up(daemon, registry) for registry in registries))


def test_a_silent_registry_and_an_oversized_reply_delete_nothing(
    imports, in_consul, in_servicecomb, prefix, proxy
):
    in_servicecomb.add(prefix, "10.0.0.1")
    link = proxy(in_servicecomb.server.port)
    sources = [*in_servicecomb.option(link.url), *in_consul.option()]
    daemon = imports.start(*sources, "--import-include", prefix, "--removal-hold", "1ms")
    eventually_equal(lambda: imports.addresses(prefix), {"10.0.0.1"})

    link.stall_replies()
    assert addresses_after_a_change(imports, in_consul, prefix) == {"10.0.0.1"}

    # Unpacked, it is valid JSON that lists no service.
    padded = gzip.compress(b"{}") + gzip.compress(b" " * 2**20) * 257
    link.answer(200, padded, headers={"Content-Encoding": "gzip"})
    link.reset()
    eventually(lambda: any("more than" in e["error"] for e in daemon.events("source failed")))
    link.refuse()
    assert addresses_after_a_change(imports, in_consul, prefix) == {"10.0.0.1"}


def test_a_restart_while_a_registry_is_down_keeps_its_endpoints(
    imports, either_form, in_consul, in_servicecomb, prefix
):
    shared, alone = f"{prefix}-shared", f"{prefix}-alone"
    in_servicecomb.add(shared, "10.0.0.1")
    in_servicecomb.add(alone, "10.0.0.2")
    in_consul.add(shared, "10.0.0.3")
    options = [*in_servicecomb.option(), *in_consul.option(), "--import-include", f"{prefix}-*"]
    daemon = imports.start(*options)
    eventually_equal(lambda: imports.addresses(shared), {"10.0.0.1", "10.0.0.3"})
    eventually_equal(lambda: imports.addresses(alone), {"10.0.0.2"})
    daemon.kill()

    in_servicecomb.server.fail()
    in_servicecomb.remove(alone, "10.0.0.2")
    in_consul.add(shared, "10.0.0.4")
    in_consul.remove(shared, "10.0.0.3")
    imports.start(*options, "--removal-hold", "1ms").wait_ready()
    eventually_equal(lambda: imports.addresses(shared), {"10.0.0.1", "10.0.0.4"})
    assert addresses_after_a_change(imports, in_consul, alone) == {"10.0.0.2"}

    in_servicecomb.server.heal()
    eventually(lambda: "10.0.0.2" not in imports.addresses(alone))


@pytest.fixture(params=["consul", "eureka", "servicecomb"])
def restartable(request):
    """A registry of the test's own, and how to restart it without its data."""
    if request.param == "eureka":
        server = request.getfixturevalue("eureka_fake")
        return InEureka(server), server.restart
    if request.param == "consul":
        server = request.getfixturevalue("own_consul")
        return InConsul(server), server.restart_empty
    server = request.getfixturevalue("servicecomb")
    return InServiceComb(server), server.restart_empty


def test_a_registry_that_restarts_and_refills_slowly_loses_nothing_until_the_hold_is_released(
    imports, restartable
):
    imports.form, (registry, restart) = "service", restartable
    first, *others, last = names = [f"app-{n}" for n in range(5)]
    for name in names:
        registry.add(name, "10.0.0.1")
    daemon = imports.start(*registry.option(), "--removal-hold", "1h")
    eventually_equal(lambda: len(imports.objects()), 10)
    before = imports.versions()

    daemon.freeze()  # So that no poll finds it down, or empty.
    restart()
    registry.add(first, "10.0.0.1")
    daemon.thaw()
    assert daemon.wait_for("mass removal held")["source"] == f"import/{registry.name}"
    for back, name in enumerate(others):
        eventually_equal(lambda: daemon.metric("svcmirror_held_removals"), 4 - back)
        registry.add(name, "10.0.0.1")
    eventually_equal(lambda: daemon.metric("svcmirror_held_removals"), 1)
    addresses_after_a_change(imports, registry, "witness")
    assert imports.versions().items() >= before.items()

    registry.remove(first, "10.0.0.1")
    eventually_equal(lambda: imports.addresses(first), set())
    assert imports.addresses(last) == {"10.0.0.1"}
    daemon.signal(signal.SIGUSR2)
    eventually_equal(lambda: imports.addresses(last), set())


def test_a_registry_that_stays_empty_is_believed_in_the_end(imports, in_servicecomb):
    for n in range(25):
        in_servicecomb.add(f"app-{n}", "10.0.0.1")
    hurried = ["--removal-hold", "500ms", "--import-retain", "1s"]
    daemon = imports.start(*in_servicecomb.option(), *hurried)
    eventually_equal(lambda: len(imports.objects()), 25)
    in_servicecomb.server.restart_empty()
    eventually_equal(imports.objects, [])
    daemon.wait_for("mass removal held", source="import/servicecomb")


def test_missing_rights_are_named_and_the_documented_ones_are_enough(imports, servicecomb, cluster):
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    servicecomb.add("cart", "rest://10.0.0.2:8080")
    account = cluster.account()
    options = ["--from-servicecomb", servicecomb.url, "--import-retain", "0s"]
    daemon = imports.start(*options, kubeconfig=account.kubeconfig)
    eventually(lambda: 'cannot list resource \\"serviceentries\\"' in daemon.output)

    cluster.grant(account, [rule("list watch", "serviceentries", GROUP)])
    eventually(lambda: 'cannot patch resource \\"serviceentries\\"' in daemon.output)

    cluster.grant(account, [rule("get create patch delete", "serviceentries", GROUP)])
    eventually_equal(lambda: imports.versions().keys(), {"pay", "cart"})
    servicecomb.delete_service("cart")
    eventually_equal(lambda: imports.versions().keys(), {"pay"})


def test_a_missing_crd_is_named_and_then_waited_for(real_server, servicecomb, svcmirror):
    servicecomb.add("pay", "rest://10.0.0.1:8080")
    with ControlPlane(controllers=()) as plane:
        daemon = svcmirror.start(
            *("--kubeconfig", plane.kubeconfig(), "--import-namespace", "default"),
            *("--from-servicecomb", servicecomb.url),
        )
        eventually(lambda: f"serviceentries.{GROUP}" in daemon.output)
        assert "CustomResourceDefinition" in daemon.output and daemon.probe("/readyz") != 200

        install_crds(plane.api)
        eventually(lambda: plane.api.get("ServiceEntry", "pay", "default"))
