"""The chart, installed on a real API server. The daemon runs as its Pod would be started."""

import re
import subprocess

import pytest
import yaml

from scripts.programs.render_deploy import CHART, helm, render
from tests.deploy.test_chart import EUREKA
from tests.deploy.test_values import DIGEST, MONITORING, ON, OPENSHIFT, TO_REGISTRY, ZONES
from tests.harness.servers.tools import tool
from tests.harness.support.gateway_api import install_crds
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import eventually, eventually_equal
from tests.page.support import get
from tests.routes import manifests

MOUNT = "/etc/svcmirror"


@pytest.fixture
def install(cluster, svcmirror, tmp_path):
    """Installs into a namespace of its own, which admits only restricted Pods."""
    home = cluster.another()
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.api.patch("Namespace", home.namespace, {"metadata": {"labels": labels}})
    where = ["--kubeconfig", cluster.kubeconfig, "--namespace", home.namespace]

    def run(values):
        result = helm("install", "prod", CHART, *where, values=values)
        assert result.returncode == 0, result.stderr
        pod = home.get("Deployment", "prod-svcmirror")["spec"]["template"]["spec"]
        home.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": pod})

        account = f"{pod['serviceAccountName']}/token"
        path = cluster.api.kind("ServiceAccount").path(home.namespace, account)
        token = cluster.api.request("POST", path, {"spec": {}})["status"]["token"]
        (container,) = pod["containers"]
        env = {e["name"]: e["value"].replace(MOUNT, str(tmp_path)) for e in container["env"]}
        state = next(m for m in container["volumeMounts"] if m["name"] == "state")
        assert (state["mountPath"], state.get("readOnly")) == (env["XDG_STATE_HOME"], None)
        env["XDG_STATE_HOME"] = str(tmp_path / "state")
        env["KUBECONFIG"] = str(cluster.control_plane.kubeconfig(token=token))
        eventually(lambda: is_authorized(values))
        ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
        daemon = svcmirror.start(*ports, env=env)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            eventually(lambda probe=probe: daemon.probe(container[probe]["httpGet"]["path"]) == 200)
        return daemon, env

    def is_authorized(values):
        """The authorizer learns of roles a moment later, and a refused identity is fatal."""
        if "owner" in values["options"]:
            return True
        access = {"verb": "get", "resource": "namespaces", "name": "kube-system"}
        user = f"system:serviceaccount:{home.namespace}:prod-svcmirror"
        review = {"spec": {"user": user, "resourceAttributes": access}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.api.request("POST", path, review)["status"]["allowed"]

    yield run
    svcmirror.close()
    helm("uninstall", "prod", *where)


def test_one_namespace_is_mirrored_and_explained(cluster, install, svcmirror, eureka_fake):
    cluster.service("web")
    pod = cluster.pod("web-1", app="web")
    cluster.service("typo", annotations={"svcmirror/weight": "heavy"})
    options = {"to-eureka": eureka_fake.url, "namespace": [cluster.namespace], "owner": "east"}
    daemon, env = install({"options": options})

    eventually_equal(eureka_fake.addresses, [pod.ip])
    assert eureka_fake.instances()[0]["metadata"]["svcmirror-installation"] == "prod"
    eventually(lambda: any("heavy" in event["message"] for event in cluster.list("Event")))
    eventually(lambda: "heavy" in get(daemon, "/").text)
    assert "heavy" in svcmirror.run("explain", f"{cluster.namespace}/typo", env=env).stdout
    assert daemon.stop() == 0
    assert eureka_fake.addresses() == [pod.ip]


def test_the_charts_rights_are_enough_for_routes(cluster, install, eureka_fake):
    install_crds(cluster.api)
    infra = cluster.another()
    infra.apply(manifests.gateway(manifests.HTTP | manifests.FROM_ALL))
    cluster.pod(app="web")
    for mode in ("ingress", "gateway"):
        say = {"svcmirror/address-mode": mode}
        cluster.service(mode, {"http": 80}, selector={"app": "web"}, annotations=say)
    cluster.apply(manifests.ingress(manifests.host_rule("a.test", service="ingress")))
    cluster.patch("Ingress", "front/status", {"status": manifests.BALANCER})
    route = manifests.route(
        manifests.rule(service="gateway"), hosts=["b.test"], parent={"namespace": infra.namespace}
    )
    cluster.patch("HTTPRoute", "front/status", {"status": manifests.answer(cluster.apply(route))})
    options = {"to-eureka": eureka_fake.url, "namespace": [cluster.namespace], "owner": "east"}
    install({"options": options, "rbac": {"ingresses": True, "gateways": True}})
    eventually_equal(eureka_fake.addresses, ["a.test", "b.test"])


def test_the_charts_rights_open_a_readiness_gate(cluster, install, eureka_fake):
    cluster.service("web")
    pod = cluster.gated_pod(app="web")
    options = {"to-eureka": eureka_fake.url, "namespace": [cluster.namespace], "owner": "east"}
    install({"options": options | {"readiness-gates": True, "readiness-gate-delay": "0s"}})
    cluster.pass_gate(pod)
    assert eureka_fake.addresses() == [pod.ip]


def test_a_whole_cluster_is_mirrored_with_a_token_from_a_secret(
    cluster, install, consul_acl, tmp_path
):
    name = f"web-{cluster.namespace}"
    cluster.service(name, labels={"test": cluster.namespace})
    pod = cluster.pod("web-1", app=name)
    (tmp_path / "token").write_text(consul_acl.root_token)
    install(
        {
            "options": {"to-consul": consul_acl.url, "selector": f"test={cluster.namespace}"},
            "secret": {"name": "registry", "files": {"consul-token-file": "token"}},
        }
    )
    eventually_equal(lambda: list(consul_acl.addresses(name)), [(pod.ip, 8080)])


@pytest.mark.parametrize(
    ("form", "kind"), [("service-entry", "ServiceEntry"), ("service", "EndpointSlice")]
)
def test_imports_are_written_and_removed(cluster, install, istio, eureka_fake, form, kind):
    eureka_fake.register("orders", "vm-1")
    options = {"from-eureka": eureka_fake.url, "import-as": form, "import-interval": "200ms"}
    install({"options": options | {"import-namespace": cluster.namespace}})
    eventually(lambda: "10.9.9.9" in str(cluster.list(kind)))
    eureka_fake.register("billing", "vm-2", ip="10.9.9.8")
    eventually(lambda: "10.9.9.8" in str(cluster.list(kind)))  # Or it looks like a restart.
    eureka_fake.evict("orders", "vm-1")
    eventually(lambda: "10.9.9.9" not in str(cluster.list(kind)))


def test_a_new_pod_that_cannot_reach_the_cluster_renews(
    cluster, install, svcmirror, eureka_fake, tmp_path
):
    cluster.service("web", labels={"test": cluster.namespace})
    pod = cluster.pod("web-1", app="web")
    options = {"to-eureka": eureka_fake.url, "selector": f"test={cluster.namespace}"}
    daemon, env = install({"options": options | {"lease-duration": "3s"}})
    eventually_equal(eureka_fake.addresses, [pod.ip])
    assert list((tmp_path / "state/svcmirror").iterdir())
    daemon.kill()

    since = eureka_fake.counts()["writes"]
    nowhere = ["--kube-server", f"https://127.0.0.1:{free_port()}", "--listen", "127.0.0.1:0"]
    svcmirror.start(*nowhere, env=env | {"XDG_STATE_HOME": str(tmp_path / "empty")})
    eventually(lambda: eureka_fake.writes("renew", since=since))


def test_the_api_server_knows_every_field_that_the_platform_values_render(cluster, tmp_path):
    values = OPENSHIFT | {
        "options": EUREKA,
        "rbac": {"create": False},
        "image": {"digest": DIGEST},
        "dashboard": ON | {"annotations": {"grafana_folder": "Platform"}},
        "networkPolicy": ON | {"metricsFrom": MONITORING, "egress": [TO_REGISTRY]},
        "topologySpreadConstraints": [ZONES],
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    create = ["create", "--dry-run=server", "--validate=strict", "--filename=-", "--output=name"]
    result = subprocess.run(
        [tool("kubectl"), "--kubeconfig", cluster.kubeconfig, *create],
        input=yaml.safe_dump_all(render(values, namespace=cluster.namespace)),
        env={"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert {"configmap", "deployment", "networkpolicy"} <= set(
        re.findall(r"(?m)^\w+", result.stdout)
    )


def test_the_charts_rights_lead_an_imported_name_to_pods_with_no_debounce(
    cluster, install, eureka_fake
):
    legacy = cluster.another()
    eureka_fake.register("ledger", "vm", "10.200.0.1")
    options = {
        "to-eureka": eureka_fake.url,
        "from-eureka": eureka_fake.url,
        "namespace": [cluster.namespace],
        "owner": "east",
        "import-as": "service",
        "import-namespace": legacy.namespace,
        "import-alias": ["LEDGER=books"],
        "import-debounce": "1h",
    }
    install({"options": options})

    def endpoints():
        slices = legacy.list("EndpointSlice", "kubernetes.io/service-name=books")
        return {each["addresses"][0] for found in slices for each in found["endpoints"]}

    eventually_equal(endpoints, {"10.200.0.1"})
    cluster.service("ledger", annotations={"svcmirror/traffic": "100%"})
    pod = cluster.pod(app="ledger")
    eventually_equal(endpoints, {"10.200.0.1", pod.ip})
    cluster.set_ready(pod, False)
    eventually_equal(endpoints, {"10.200.0.1"})
