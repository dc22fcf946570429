"""Asking by the name at hand in an incident. The fakes suffice: only words are at stake."""

import contextlib
import json
import textwrap

import pytest

from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.support.cluster import Cluster
from tests.harness.support.daemon import FROM_CHECKOUT
from tests.harness.support.terminal import Terminal
from tests.harness.support.waiting import TIMEOUT, eventually


@pytest.fixture
def cluster():
    with FakeControlPlane() as plane:
        yield Cluster(plane, "shop")


@pytest.fixture
def options(cluster, eureka_fake):
    """An export and an import, as in a migration."""
    flows = ["--to-eureka", eureka_fake.url, "--from-eureka", eureka_fake.url]
    imports = ["--import-as", "service", "--import-namespace", "legacy"]
    return ["--kubeconfig", cluster.kubeconfig, *flows, *imports]


@pytest.fixture
def ask(svcmirror, options):
    return lambda *words: svcmirror.run(*words, *options)


def flows(result):
    return [line.partition(":")[0] for line in result.stdout.splitlines() if line[0] != " "]


def test_explain_leaves_out_a_flow_that_knows_nothing_of_what_another_has(
    cluster, ask, eureka_fake
):
    cluster.service("ledger")
    eureka_fake.register("billing", "vm")
    assert flows(ask("explain", "shop/ledger")) == ["eureka"]
    assert flows(ask("explain", "legacy/billing")) == ["import"]
    assert ask("explain", "shop/absent").stdout.count("no such object") == 2


def test_explain_takes_a_name_in_any_case(cluster, ask):
    cluster.service("ledger")
    assert "it has no endpoints" in ask("explain", "Shop / Ledger").stdout


def test_a_service_that_is_registered_as_another_name_does_not_vouch_for_its_own(
    cluster, ask, eureka_fake
):
    cluster.service("web", annotations={"svcmirror/name": "storefront"})
    eureka_fake.register("storefront", "vm")
    result = ask("status", "web")
    assert result.stdout.startswith("problem: no registry lists 'web'")
    assert (result.returncode, "storefront in eureka" in result.stdout) == (1, True)
    assert ask("status", "shop/web").returncode == 0


def test_a_bare_name_finds_the_service_that_has_not_opted_in(cluster, ask):
    cluster.service("cart")
    result = ask("status", "CART", "--opt-in", "-o", "json")
    unlisted, why = json.loads(result.stdout)["problems"]
    assert (result.returncode, unlisted["reason"]) == (1, "NotListed")
    assert (why["source"], "svcmirror/enabled" in why["mend"]) == ("Service/shop/cart", True)


def test_a_name_that_is_not_found_points_to_the_objects_that_lost_theirs(cluster, ask):
    cluster.service("web", annotations={"svcmirror/name": "storefront", "svcmirror/port": "htp"})
    assert "1 problem of objects without a name" in ask("status", "storefront").stdout
    assert "1 problem of objects without a name" in ask("status").stdout.splitlines()[0]


def test_an_import_is_found_by_its_short_host_and_is_not_called_a_loop(
    cluster, svcmirror, options, ask, eureka_fake
):
    eureka_fake.register("billing", "vm")
    cluster.another("legacy")
    daemon = svcmirror.start(*options)
    eventually(lambda: cluster.api.get("Service", "billing", "legacy"))
    daemon.kill()
    for typed in ("billing.legacy:8080", "legacy/billing"):
        result = ask("status", typed)
        assert (result.returncode, "loop" in result.stdout) == (0, False)


def test_watch_keeps_the_trouble_on_a_terminal_whose_lines_wrap(cluster, eureka_fake, tmp_path):
    for number in range(30):
        cluster.service(f"{'long-' * 10}{number}")
    eureka_fake.register("billing", "vm")
    line = [*FROM_CHECKOUT, "status", "-w", "--import-interval", "100ms"]
    line += ["--kubeconfig", cluster.kubeconfig, "--to-eureka", eureka_fake.url]
    with contextlib.closing(Terminal(line, tmp_path)) as terminal:

        def screen(down):
            shown = terminal.shown().rpartition("\x1b[2J\x1b[1;1H")[2]
            return f"{down} with no" in shown and "more lines" in shown and shown.split("\r\n")

        eventually(lambda: screen(down=30))
        eureka_fake.set_status("billing", "vm", "OUT_OF_SERVICE")
        lines = eventually(lambda: screen(down=31))
        assert max(map(len, lines)) > 120
        assert sum(len(textwrap.wrap(each, 120)) or 1 for each in lines) <= 24
        terminal.type("\x03")
        assert terminal.process.wait(TIMEOUT) == 130


def test_an_import_that_another_installation_wrote_is_not_called_missing(
    cluster, svcmirror, options, ask, eureka_fake
):
    eureka_fake.register("billing", "vm")
    cluster.another("legacy")
    daemon = svcmirror.start(*options, "--installation", "prod")
    eventually(lambda: cluster.api.get("Service", "billing", "legacy"))
    daemon.kill()
    answer = ask("status", "billing").stdout
    assert "written by installation prod" in answer
    assert ("give --installation prod" in answer, "problem" in answer) == (True, False)
    assert "missing" not in ask("status").stdout


def test_explain_does_not_deny_an_import_whose_registry_it_cannot_read(ask, eureka_fake):
    eureka_fake.fail(503)
    assert "Import/legacy/billing cannot be decided" in ask("explain", "legacy/billing").stdout


def test_an_import_that_lost_its_instances_says_since_when(
    cluster, svcmirror, options, ask, eureka_fake
):
    eureka_fake.register("billing", "vm")
    eureka_fake.register("orders", "other-vm")
    cluster.another("legacy")
    daemon = svcmirror.start(*options, "--import-interval", "100ms")
    eventually(lambda: cluster.api.get("Service", "billing", "legacy"))
    eureka_fake.evict("billing", "vm")
    eventually(lambda: "no instance to import from eureka since" in ask("status", "billing").stdout)
    daemon.kill()
