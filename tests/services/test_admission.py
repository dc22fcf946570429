"""`plan -f --strict` gives the verdict of a real API server."""

import json

import yaml

from adapters.core.errors import BadSetting
from adapters.kube.offline.manifests import ManifestWatches
from tests.harness.support.kube_api import ApiError

SOUND = {
    "Service": "{apiVersion: v1, spec: {ports: [{port: 80}]}}",
    "EndpointSlice": "{apiVersion: discovery.k8s.io/v1, addressType: IPv4}",
    "Endpoints": "{apiVersion: v1}",
    "Pod": "{apiVersion: v1, spec: {containers: [{name: app, image: app}]}}",
}
# Each line replaces some fields of the sound object.
CHANGES = {
    "Service": f"""
        metadata: {{name: web}}
        metadata: {{name: web, namespace: " shop "}}
        metadata: {{name: web, namespace: Shop}}
        metadata: {{name: web.shop}}
        metadata: {{name: web-}}
        metadata: {{name: 3d}}
        metadata: {{name: {"a" * 63}}}
        metadata: {{name: {"a" * 64}}}
        metadata: {{generateName: web-}}
        metadata: {{name: web, labels: {{a.b/C_d: "", e: F.g}}}}
        metadata: {{name: web, labels: {{team: café}}}}
        metadata: {{name: web, labels: {{team: "a\\n"}}}}
        metadata: {{name: web, labels: {{A.b/c: d}}}}
        metadata: {{name: web, labels: {{a: 1}}}}
        metadata: {{name: web, annotations: {{A.b/c: any text}}}}
        metadata: {{name: web, annotations: {{"svcmirror/port ": http}}}}
        metadata: {{name: web, annotations: {{svcmirror/meta/a: b}}}}
        metadata: {{name: web, annotations: {{a: {"x" * (256 * 1024 - 1)}}}}}
        metadata: {{name: web, annotations: {{a: {"x" * 256 * 1024}}}}}
        """
    """
        spec: {}
        spec: {clusterIP: None}
        spec: {type: ExternalName, externalName: a.example}
        spec: {ports: [{port: 65535, name: "", protocol: ""}], clusterIP: ""}
        spec: {ports: [{port: 99999}]}
        spec: {ports: [{port: 0}]}
        spec: {ports: [{port: -1}]}
        spec: {ports: [{port: 80, nodePort: ""}]}
        spec: {ports: [{port: 80, name: HTTP}]}
        spec: {ports: [{port: 80, protocol: tcp}]}
        spec: {ports: [{port: 80, appProtocol: kubernetes.io/h2c}]}
        spec: {ports: [{port: 80, appProtocol: "h t"}]}
        spec: {ports: [{port: 80, targetPort: web-1}]}
        spec: {ports: [{port: 80, targetPort: 0}]}
        spec: {ports: [{port: 80, targetPort: "8080"}]}
        spec: {ports: [{port: 80, targetPort: 99999}]}
        spec: {ports: [{port: 80, targetPort: a-very-long-port-name}]}
        spec: {ports: [{port: 80}, {port: 81, name: b}]}
        spec: {ports: [{port: 80, name: a}, {port: 81, name: a}]}
        spec: {ports: [{port: 80, name: a}, {port: 80, name: b}]}
        spec: {ports: [{port: 80, name: a}, {port: 80, name: b, protocol: UDP}]}
        spec: {ports: [{port: 80, nodePort: 30080}]}
        spec: {ports: [{port: 80}], type: NodePort}
        spec: {ports: [{port: 80}], type: NodePort, clusterIP: None}
        spec: {ports: [{port: 80}], clusterIP: none}
        spec: {ports: [{port: 80}], clusterIP: 10.1.0.999}
        spec: {ports: [{port: 80}], ipFamilies: [IPv4, IPv4]}
        spec: {ports: [{port: 80}], externalIPs: [192.0.2.1]}
        spec: {ports: [{port: 80}], externalIPs: [127.0.0.1]}
        spec: {ports: [{port: 80}], externalIPs: [a.example]}
        spec: {ports: [{port: 80}], selector: {app: "web "}}
        """,
    "EndpointSlice": """
        endpoints: [{addresses: [10.1.0.9], nodeName: n1.example, zone: Any Zone}]
        endpoints: [{addresses: [10.1.0.999]}]
        endpoints: [{addresses: [" 10.1.0.9"]}]
        endpoints: [{addresses: [""]}]
        endpoints: [{addresses: ["fd00::1"]}]
        endpoints: [{addresses: [127.0.0.1]}]
        endpoints: [{addresses: [0.0.0.0]}]
        endpoints: [{addresses: [169.254.0.1]}]
        endpoints: [{addresses: []}]
        endpoints: [{addresses: [10.1.0.9], nodeName: N1}]
        endpoints: [{addresses: [10.1.0.9], conditions: {ready: "true"}}]
        addressType: null
        addressType: IPv6, endpoints: [{addresses: ["fd00::1"]}]
        addressType: IPv6, endpoints: [{addresses: ["fd00::1%eth0"]}]
        addressType: IPv6, endpoints: [{addresses: [10.1.0.9]}]
        addressType: FQDN, endpoints: [{addresses: [db.example.]}]
        addressType: FQDN, endpoints: [{addresses: [db]}]
        addressType: FQDN, endpoints: [{addresses: [DB.example]}]
        ports: [{port: 80}, {name: a}]
        ports: [{port: 80}, {port: 81}]
        ports: [{port: 80, name: a_b}]
        """,
    "Endpoints": """
        subsets: [{addresses: [{ip: 10.1.0.9}], ports: [{port: 80}]}]
        subsets: [{addresses: [{ip: 10.1.0.999}], ports: [{port: 80}]}]
        subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{port: 80}]}]
        subsets: [{addresses: [{ip: 10.1.0.9}], ports: [{port: 99999}]}]
        subsets: [{addresses: [{ip: 10.1.0.9}], ports: [{port: 80}, {port: 81}]}]
        """,
    "Pod": """
        metadata: {name: web.0}
        metadata: {name: Web}
        metadata: {name: web, labels: {version: 1.0+build}}
        spec: {containers: [{name: a, image: a, ports: [{containerPort: 99999}]}]}
        spec: {containers: [{name: a, image: a, env: [{name: SERVICE_80_NAME, value: 5}]}]}
        """,
}


def passes_strictly(manifest, path):
    path.write_text(json.dumps(manifest))
    try:
        return not ManifestWatches([str(path)]).warnings
    except BadSetting:
        return False


def server_accepts(manifest, cluster):
    path = cluster.api.kind(manifest["kind"], manifest["apiVersion"]).path(cluster.namespace)
    try:
        cluster.api.request("POST", path, manifest, params={"dryRun": "All"})
    except ApiError as error:
        assert error.status in (400, 422), error
        return False
    return True


def test_the_verdict_is_the_api_servers(cluster, tmp_path):
    disagreements = []
    for kind, lines in CHANGES.items():
        sound = yaml.safe_load(SOUND[kind]) | {"kind": kind, "metadata": {"name": "web"}}
        for line in filter(None, map(str.strip, lines.splitlines())):
            manifest = sound | yaml.safe_load(f"{{{line}}}")
            theirs = server_accepts(manifest, cluster)
            if passes_strictly(manifest, tmp_path / "object.json") != theirs:
                disagreements.append(f"{'accepted' if theirs else 'refused'}: {kind} {line[:90]}")
    assert not disagreements, "\n".join(disagreements)


def test_what_the_api_server_lists_is_read(cluster, tmp_path):
    cluster.service("web", type="NodePort")
    cluster.pods("web", 2)
    for kind in ("Service", "Pod", "EndpointSlice", "Node"):
        listing = cluster.api.request("GET", cluster.api.kind(kind).path())
        assert passes_strictly(listing, tmp_path / "listing.json"), kind
