"""The chart's MutatingAdmissionPolicy, on a real API server that serves it."""

import itertools

from scripts.programs.render_deploy import CHART, helm
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.cluster import GATE, Cluster
from tests.harness.support.waiting import eventually_equal

FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
LABEL = "svcmirror/readiness-gate"
serials = itertools.count()


def gates_of_new_pod(cluster, *listed, labels=None):
    spec = {"containers": [{"name": "app", "image": "app"}]}
    spec["readinessGates"] = [{"conditionType": gate} for gate in listed]
    metadata = {"name": f"pod-{next(serials)}", "namespace": cluster.namespace, "labels": labels}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    stored = cluster.api.create(pod)["spec"]
    return [gate["conditionType"] for gate in stored.get("readinessGates", ())]


def test_the_gate_is_added_only_where_it_would_be_opened(real_server):
    with ControlPlane(controllers=(), api_flags=FLAGS) as plane:
        home, shop, plain, excluded, system = (
            Cluster(plane, name) for name in ("home", "shop", "plain", "excluded", "kube-system")
        )
        for each in (home, shop, excluded, system):
            plane.api.patch(
                "Namespace", each.namespace, {"metadata": {"labels": {LABEL: "enabled"}}}
            )

        def install(inject=True, **more):
            options = {"to-eureka": "http://eureka.invalid", "readiness-gates": True, **more}
            where = "--kubeconfig", home.kubeconfig, "--namespace", home.namespace
            values = {"options": options, "injectReadinessGate": inject}
            result = helm("upgrade", "--install", "prod", CHART, *where, values=values)
            assert result.returncode == 0, result.stderr
            return result.stdout

        notes = install(**{"exclude-namespace": ["excluded"]})
        assert "injectReadinessGate=false" in notes
        eventually_equal(lambda: gates_of_new_pod(shop), [GATE])
        assert gates_of_new_pod(shop, "example.com/lb") == ["example.com/lb", GATE]
        assert gates_of_new_pod(shop, GATE) == [GATE]
        assert gates_of_new_pod(shop, labels={LABEL: "disabled"}) == []
        assert [gates_of_new_pod(each) for each in (plain, excluded, system)] == [[], [], []]
        own = home.get("Deployment", "prod-svcmirror")["spec"]["template"]["metadata"]["labels"]
        assert (gates_of_new_pod(home), gates_of_new_pod(home, labels=own)) == ([GATE], [])

        install(namespace=["shop"], owner="east")
        eventually_equal(lambda: gates_of_new_pod(home), [])
        assert gates_of_new_pod(shop) == [GATE]

        assert "out of every Pod template" in install(inject=False)
        eventually_equal(lambda: gates_of_new_pod(shop), [])
