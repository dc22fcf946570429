"""Deployments whose Pods are gRPC servers on loopback. This plays the kubelet."""

import base64
import itertools

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.harness.support.ports import free_port
from tests.harness.support.waiting import eventually

TRANSFLECT = "transflect.cash.squareup.com/"
REVISION = "deployment.kubernetes.io/revision"


def config_of(envoy_filter):
    return envoy_filter["spec"]["configPatches"][0]["patch"]["value"]["typed_config"]


def by_the_router(http_filter, port):
    """The patch that transflect and earlier releases wrote."""
    manager = {
        "name": "envoy.filters.network.http_connection_manager",
        "subFilter": {"name": "envoy.filters.http.router"},
    }
    listener = {"portNumber": port, "filterChain": {"filter": manager}}
    return {
        "applyTo": "HTTP_FILTER",
        "match": {"context": "SIDECAR_INBOUND", "listener": listener},
        "patch": {"operation": "INSERT_BEFORE", "value": http_filter},
    }


def deployment_of(pod):
    """As Istio's `GetDeployMetaFromPod` finds it."""
    (owner,) = pod["metadata"]["ownerReferences"]
    return owner["name"].removesuffix(f"-{pod['metadata']['labels']['pod-template-hash']}")


def routes_in(descriptors):
    """By method name: its verb, its path and its body."""
    return {
        method.name: (rule.WhichOneof("pattern"), rule.post or rule.get, rule.body)
        for file in FileDescriptorSet.FromString(descriptors).file
        for service in file.service
        for method in service.method
        if (rule := method.options.Extensions[annotations_pb2.http]).ListFields()
    }


class Workload:
    """A Deployment of one Pod. Each release runs at a loopback address of its own."""

    def __init__(
        self, cluster, grpc_server, name, annotations=None, *, port=None, prefix=None, labels=None
    ):
        self.cluster, self.name, self.port = cluster, name, port or free_port()
        self.filter_name = f"{name}-transflect"
        self._grpc_server = grpc_server
        labels = labels or {"app": name}
        self._hosts = (f"127.0.0.{number}" for number in itertools.count(2))
        settings = {"port": str(self.port), **(annotations or {})}
        prefixed = {(prefix or "svcmirror/") + key: value for key, value in settings.items()}
        self.uid = cluster.apply(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name, "annotations": prefixed},
                "spec": {
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": _pod_spec("v1")},
                },
            }
        )["metadata"]["uid"]

    def serve(self, sources=None, **options):
        """A server for some release, which no Pod leads to yet."""
        return self._grpc_server(sources, host=next(self._hosts), port=self.port, **options)

    def start(self, sources=None, *, image="v1", **options):
        server = self.serve(sources, **options)
        self.run_pod(server.host, image)
        return server

    def expose(self, port_name="grpc", name=None, **fields):
        """Makes the Service without which Istio would not use the filter."""
        port = {"name": port_name, "port": 80, "targetPort": self.port, **fields}
        spec = {"selector": {"app": self.name}, "ports": [port]}
        metadata = {"name": name or self.name}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}
        )

    def release(self, image, annotations=None, labels=None):
        template = {"metadata": {"labels": labels or {}}, "spec": _pod_spec(image)}
        changes = {"spec": {"template": template}}
        metadata = {"metadata": {"annotations": annotations or {}}}
        self.cluster.patch("Deployment", self.name, changes | metadata)

    def run_pod(self, ip, image="v1"):
        """Makes the Pod of that image ready, once the controllers have made it."""
        ready = [{"type": "Ready", "status": "True"}]
        status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": ready}
        name = eventually(lambda: self.pods(image))[0]["metadata"]["name"]
        self.cluster.patch("Pod", f"{name}/status", {"status": status})

    def pods(self, image):
        deployed = self.cluster.list("Pod", "pod-template-hash")
        pods = [pod for pod in deployed if deployment_of(pod) == self.name]
        return [pod for pod in pods if pod["spec"]["containers"][0]["image"] == image]

    def wait_until_ready_pods(self, count):
        """As the ReplicaSets count them, which is what the daemon goes by."""

        def ready():
            replica_sets = self.cluster.list("ReplicaSet", f"app={self.name}")
            return sum(each["status"].get("readyReplicas", 0) for each in replica_sets)

        eventually(lambda: ready() == count)

    def scale_to_zero(self):
        self.cluster.patch("Deployment", self.name, {"spec": {"replicas": 0}})
        self.wait_until_ready_pods(0)

    def annotate(self, annotations, prefix="svcmirror/"):
        prefixed = {prefix + key: value for key, value in annotations.items()}
        self.cluster.annotate("Deployment", self.name, prefixed)

    def filter(self):
        return self.cluster.get("EnvoyFilter", self.filter_name)

    def spec(self):
        return (self.filter() or {}).get("spec")

    def paths(self):
        """The HTTP path of each method in its filter."""
        found = self.filter()
        descriptors = base64.b64decode(config_of(found)["proto_descriptor_bin"]) if found else b""
        return {name: path for name, (_, path, _) in routes_in(descriptors).items()}

    def warning(self, reason, saying=""):
        """Waits for such an Event on the Deployment."""

        def messages():
            return [
                event["message"]
                for event in self.cluster.list("Event")
                if (event["involvedObject"].get("uid"), event["type"], event["reason"])
                == (self.uid, "Warning", reason)
                and saying in event["message"]
            ]

        return eventually(messages, what=f"the Event {reason} saying {saying!r}")[0]

    def filter_by_transflect(self, config=None):
        """Stores one as transflect would, by default with descriptors that we would never write."""
        config = config or {"proto_descriptor_bin": "", "services": ["old.Service"]}
        value = {"name": "envoy.filters.http.grpc_json_transcoder", "typed_config": config}
        patch = by_the_router(value, self.port)
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name, "uid": self.uid}
        annotations = {
            f"{TRANSFLECT}version": "transflect-v0.0.20",
            f"{TRANSFLECT}deployment": f"{self.cluster.namespace}/{self.name}",
            f"{TRANSFLECT}port": str(self.port),
            REVISION: "1",
        }
        return self.cluster.api.create(
            {
                "apiVersion": "networking.istio.io/v1alpha3",
                "kind": "EnvoyFilter",
                "metadata": {
                    "namespace": self.cluster.namespace,
                    "name": self.filter_name,
                    "labels": {"app": "transflect"},
                    "annotations": annotations,
                    "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
                },
                "spec": {
                    "workloadSelector": {"labels": {"app": self.name, "stale": "label"}},
                    "configPatches": [patch],
                },
            }
        )


def _pod_spec(image):
    return {"containers": [{"name": "app", "image": image}]}
