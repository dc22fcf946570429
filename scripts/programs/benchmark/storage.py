"""Writes a fleet straight into etcd: the API server would take ten minutes over a full cluster.

One Pod goes through the API server. The others are copies of the bytes that it stored, in which
each value that varies is replaced by one of the same length, so they are valid protobuf too.
"""

import itertools
import uuid
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson
import yaml

from scripts.programs.benchmark.fleet import Slice, service_manifest, template_hash
from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT, eventually

_TRANSACTION = 128  # The most operations that etcd takes in one.
_MAX_SLICES = 32  # Of 100 endpoints each, in the bytes that it takes in one.


class Storage:
    """The etcd of a control plane that is running."""

    def __init__(self, plane) -> None:
        self._api, self._url = plane.api, plane.etcd.url
        pod = yaml.safe_load(Path(__file__).with_name("pod.yaml").read_text())
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._add_namespace(namespace)
        path = self._api.kind("Pod").path(namespace)
        self._api.request("POST", path, pod, params={"fieldManager": "kube-controller-manager"})
        stored = self._api.request(
            "PUT", f"{path}/{name}/status", pod, params={"fieldManager": "kubelet"}
        )
        self.pod_bytes = len(orjson.dumps(stored))
        self._uid = stored["metadata"]["uid"]
        [found] = self._call("range", {"key": _key(f"pods/{namespace}/{name}")})["kvs"]
        self._template = b64decode(found["value"])
        self._api.delete("Pod", name, namespace)

    def add(self, namespace: str, slices: Sequence[Slice]) -> None:
        """Returns once the API server lists the slices, with their Services and Pods."""
        self._add_namespace(namespace)
        services = dict.fromkeys(slice_.service for slice_ in slices)
        pods = (self._pod(s, endpoint) for s in slices for endpoint in s.endpoints)
        self._put(pods, _TRANSACTION)
        manifests = (service_manifest(namespace, name) for name in services)
        self._put((_as_json("services/specs", each) for each in manifests), _TRANSACTION)
        self._put((_as_json("endpointslices", each.manifest()) for each in slices), _MAX_SLICES)
        self._until_cached("Service", namespace, slices[-1].service)
        self._until_cached("EndpointSlice", namespace, slices[-1].name)

    def _until_cached(self, kind: str, namespace: str, name: str) -> None:
        path = self._api.kind(kind).path(namespace)
        query = {"resourceVersion": "0", "fieldSelector": f"metadata.name={name}"}
        eventually(lambda: self._api.request("GET", path, params=query)["items"], what=name)

    def _add_namespace(self, name: str) -> None:
        self._api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def _pod(self, slice_: Slice, endpoint: dict) -> tuple[str, bytes]:
        pod, stored = endpoint["targetRef"], self._template
        for placeholder, value in (
            (self._uid, pod["uid"]),
            ("tmpl-00000-hashhashha-serial", pod["name"]),
            ("tmpl-00000", slice_.service),
            ("tmpl", slice_.namespace),
            ("hashhashha", template_hash(slice_.service)),
            ("node-0000", endpoint["nodeName"]),
            ("10.255.255.255", endpoint["addresses"][0]),
        ):
            assert len(value) == len(placeholder), f"{value} cannot stand for {placeholder}"
            stored = stored.replace(placeholder.encode(), value.encode())
        return f"pods/{slice_.namespace}/{pod['name']}", stored

    def _put(self, objects: Iterator[tuple[str, bytes]], at_once: int) -> None:
        while batch := list(itertools.islice(objects, at_once)):
            puts = ({"key": _key(path), "value": b64encode(data).decode()} for path, data in batch)
            self._call("txn", {"success": [{"request_put": put} for put in puts]})

    def _call(self, method: str, body: dict) -> dict:
        with direct_session() as session:
            reply = session.post(f"{self._url}/v3/kv/{method}", orjson.dumps(body), timeout=TIMEOUT)
        assert reply.ok, reply.text
        return reply.json()


def _key(path: str) -> str:
    return b64encode(f"/registry/{path}".encode()).decode()


def _as_json(folder: str, manifest: dict) -> tuple[str, bytes]:
    """The API server reads stored JSON as well, and fills in its defaults."""
    metadata = manifest["metadata"]
    metadata |= {"uid": str(uuid.uuid4()), "creationTimestamp": "2025-01-01T00:00:00Z"}
    return f"{folder}/{metadata['namespace']}/{metadata['name']}", orjson.dumps(manifest)
