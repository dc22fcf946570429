"""Adds the folder `toy` to a copy of the checkout, and changes no other file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from adapters.registries.descriptor import RegistryDescriptor
from scripts.programs.render_deploy import helm
from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.fixtures.daemon import BRISK
from tests.harness.servers.tools import ROOT, tool
from tests.harness.support.cluster import Cluster
from tests.harness.support.daemon import Svcmirror
from tests.harness.support.waiting import eventually, eventually_equal


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    copy = tmp_path_factory.mktemp("checkout")
    for folder in ("actors", "adapters", "deploy", "scripts"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copytree(Path(__file__).parent / "toy", copy / "adapters/registries/toy")
    return copy


@pytest.fixture
def with_toy(checkout, tmp_path):
    runner = Svcmirror(
        tmp_path, ("env", f"PYTHONPATH={checkout}", sys.executable, "-m", "actors.main")
    )
    yield runner
    runner.close()


@pytest.fixture
def store(tmp_path):
    (directory := tmp_path / "store").mkdir()
    return directory


@pytest.fixture(scope="module")
def chart(real_server, checkout):
    """After `scripts/render-deploy`."""
    tool("helm")
    command = [sys.executable, "-m", "scripts.programs.render_deploy"]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    return checkout / "deploy/chart"


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.server)])
def kube(request):
    if request.param == "real":
        yield request.getfixturevalue("cluster")
    else:
        with FakeControlPlane() as plane:
            yield Cluster(plane)


def stored(store):
    entries = [json.loads(file.read_text()) for file in store.glob("*.json")]
    return sorted((entry["name"], entry["address"]) for entry in entries)


def test_its_options_are_in_the_help(with_toy):
    section = with_toy.run("--help").stdout.partition("\nToy:\n")[2].partition("\n\n")[0]
    flags = [word for word in section.split() if word.startswith("--")]
    assert flags == ["--to-toy", "--from-toy", "--toy-suffix"]


@pytest.mark.parametrize(
    ("arguments", "env", "complaint"),
    [
        (["--to-toy", "nowhere"], {}, "--to-toy cannot be used"),
        ([], {"SVCMIRROR_FROM_TOY": "nowhere"}, "--from-toy cannot be used"),
        (["--from-toy", "file:///a", "--opt-in"], {}, "--to-servicecomb and --to-toy"),
    ],
)
def test_a_bad_setting_shows_without_a_cluster(with_toy, arguments, env, complaint):
    result = with_toy.run(*arguments, env=env)
    assert result.returncode == 2
    assert complaint in result.stderr


def test_the_targets_annotation_knows_its_name(with_toy, store):
    services = [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {
                "name": f"for-{word}",
                "annotations": {"svcmirror/targets": word},
            },
            "spec": {"ports": [{"port": 80}]},
        }
        for word in ("toy", "eureka")
    ]
    slices = [
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": [{"port": 80}],
            "endpoints": [{"addresses": ["10.0.0.1"]}],
        }
        for name in ("for-toy", "for-eureka")
    ]
    manifests = yaml.safe_dump_all([*services, *slices])
    flows = ["--to-toy", store.as_uri(), "--to-eureka", "http://127.0.0.1:1"]

    result = with_toy.run("plan", *flows, "--strict", "-o", "json", "-f", "-", input=manifests)

    assert result.returncode == 0, result.stdout + result.stderr
    plans = json.loads(result.stdout)["flows"]
    assert {plan["flow"]: [each["source"] for each in plan["add"]] for plan in plans} == {
        "eureka": ["Service/default/for-eureka"],
        "toy": ["Service/default/for-toy"],
    }


def test_it_is_exported_to_imported_from_pinged_and_purged(kube, with_toy, store, owner):
    kube.service("cart", annotations={"svcmirror/targets": "toy"})
    (pod,) = kube.pods("cart", 1)
    on_a_vm = {"name": "pay", "address": "10.0.0.1", "port": 8080, "metadata": {}}
    (store / "pay-1.json").write_text(json.dumps(on_a_vm))
    options = [
        *("--kubeconfig", kube.kubeconfig, "--namespace", kube.namespace, "--owner", owner),
        *("--to-toy", store.as_uri(), "--from-toy", store.as_uri()),
        *("--import-as", "service", "--import-namespace", kube.namespace),
    ]
    election = ["--leader-elect", "--lease-namespace", kube.namespace, "--lease-duration", "6s"]

    daemon = with_toy.start(*options, *election, "--log-level", "debug", env=BRISK)

    eventually_equal(lambda: stored(store), [("cart", pod.ip), ("pay", "10.0.0.1")])
    eventually_equal(lambda: kube.ready_addresses("pay"), {"10.0.0.1"})

    away = store.rename(store.with_name("away"))
    daemon.wait_for("ping failed", route="toy")
    daemon.wait_for("ping failed", route="import/toy")
    daemon.kill()
    away.rename(store)

    result = with_toy.run("purge", "--yes", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert stored(store) == [("pay", "10.0.0.1")]
    eventually(lambda: kube.get("Service", "pay") is None)


@pytest.mark.parametrize(
    ("option", "resources"),
    [("to-toy", "services pods endpointslices"), ("from-toy", "serviceentries pods")],
)
def test_the_chart_passes_it_on_and_grants_its_rights(chart, option, resources):
    result = helm("template", chart, values={"options": {option: "file:///a"}})

    assert result.returncode == 0, result.stderr
    assert f"SVCMIRROR_{option.upper().replace('-', '_')}" in result.stdout
    roles = [each for each in yaml.safe_load_all(result.stdout) if each and "rules" in each]
    granted = {name for role in roles for rule in role["rules"] for name in rule["resources"]}
    assert granted == {*resources.split(), "events", "leases", "namespaces"}


def test_the_chart_refuses_credentials_in_its_url(chart):
    result = helm("template", chart, values={"options": {"to-toy": "file://me:secret@host/a"}})
    assert "options.to-toy holds credentials" in result.stderr


@pytest.mark.parametrize("name", ["Toy", "my-toy", "longerthan11"])
def test_a_name_that_would_not_fit_flags_and_hosts_is_refused(name):
    with pytest.raises(TypeError, match="cannot name a registry"):
        type("Bad", (RegistryDescriptor,), {"name": name})
