"""A watch parses only the fields that a resource names, and its decoder needs no others."""

import orjson
import pytest

from adapters.controllers.gates.pods import GATE, with_gates
from adapters.controllers.imports.discovery.own_pods import LOCATED_PODS, POD_PLACES
from adapters.controllers.kube2consul.pods import DECLARING_PODS
from adapters.kube.objects import ENDPOINT_SLICES, NODES, PODS, SERVICES
from adapters.kube.projection import Projection

METADATA = {
    "namespace": "shop",
    "name": "web",
    "uid": "1",
    "resourceVersion": "7",
    "labels": {"kubernetes.io/service-name": "web"},
    "annotations": {"svcmirror/name": "cart"},
    "managedFields": [{"manager": "kubelet", "fieldsV1": {"f:status": {}}}],
}
CONTAINER = {
    "name": "app",
    "env": [{"name": "SERVICE_80_NAME", "value": "cart"}],
    "ports": [{"containerPort": 80, "hostPort": 8080}],
}
POD = {
    "spec": {"containers": [CONTAINER], "readinessGates": [{"conditionType": GATE}]},
    "status": {
        "podIP": "10.0.0.1",
        "hostIP": "192.0.2.1",
        "conditions": [{"type": "ContainersReady", "status": "True"}],
        "containerStatuses": [{"name": "app", "containerID": "containerd://abc"}],
    },
}
POD_RESOURCES = [PODS, with_gates(PODS), LOCATED_PODS, with_gates(LOCATED_PODS), POD_PLACES]
CASES = [
    *((resource, POD) for resource in (*POD_RESOURCES, DECLARING_PODS)),
    (SERVICES, {"spec": {"ports": [{"port": 80}]}, "status": {"loadBalancer": {"ingress": []}}}),
    (ENDPOINT_SLICES, {"addressType": "IPv4", "endpoints": [{"addresses": ["10.0.0.1"]}]}),
    (NODES, {"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}}),
]


class Spy(dict):
    """A JSON object that notes each path that is asked for, whether or not it is there."""

    def __init__(self, data, asked, path=""):
        super().__init__(data)
        self.asked, self.path = asked, path

    def get(self, key, default=None):
        self.asked.add(path := f"{self.path}{key}.")
        value = super().get(key, default)
        if isinstance(value, list):
            return [Spy(v, self.asked, path) if isinstance(v, dict) else v for v in value]
        return Spy(value, self.asked, path) if isinstance(value, dict) else value

    __getitem__ = get


def parse(resource, **data):
    return Projection(resource.fields).parse(orjson.dumps(data))


@pytest.mark.parametrize(("resource", "body"), CASES)
def test_a_decoder_asks_only_for_the_fields_of_its_resource(resource, body):
    asked = set()
    assert resource.decode(Spy({"metadata": METADATA, **body}, asked))
    kept = [f"{path}." for path in (*resource.fields, "metadata.namespace", "metadata.name")]
    assert not {a for a in asked if not any(a.startswith(k) or k.startswith(a) for k in kept)}


@pytest.mark.parametrize(("resource", "body"), CASES)
def test_pages_and_events_decode_like_whole_objects(resource, body):
    whole = {"metadata": METADATA, **body}
    [listed] = parse(resource, items=[whole])["items"]
    assert listed == parse(resource, type="ADDED", object=whole)["object"]
    assert "managedFields" not in listed["metadata"]
    assert resource.decode(listed) == resource.decode(whole)


def test_a_watch_s_error_keeps_its_cause():
    status = {"code": 410, "message": "too old", "details": {"name": "web"}}
    assert parse(PODS, type="ERROR", object=status) == {"type": "ERROR", "object": status}


@pytest.mark.parametrize(
    "data",
    [b"<html>", b"[]", b'{"items":[{"metadata":1}]}', b'{"type":"\xff"}', b'{"a":' * 99_999],
    ids=len,
)
def test_anything_else_is_left_to_the_whole_parser(data):
    assert Projection(PODS.fields).parse(data) is None


def test_an_import_alone_keeps_only_a_pod_s_addresses():
    pod = POD_PLACES.decode({"metadata": METADATA, **POD})
    assert (pod.uid, pod.labels, pod.places) == ("", {}, ("10.0.0.1", "192.0.2.1 8080"))
