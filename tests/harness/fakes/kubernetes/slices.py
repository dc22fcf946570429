"""The EndpointSlice controller in small: one IPv4 slice for each Service with a selector."""

from tests.harness.fakes.kubernetes.store import Change, Store
from tests.harness.support.kube_api import Json


def keep_slices(store: Store, change: Change) -> None:
    if change.kind not in ("Pod", "Service"):
        return
    metadata = (change.after or change.before)["metadata"]
    namespace = metadata["namespace"]
    if change.kind == "Service" and not change.after:
        if store.find("EndpointSlice", namespace, name := _slice_name(change.before)):
            store.delete("EndpointSlice", namespace, name, {})
        return
    for service in store.all("Service", namespace):
        if service["spec"].get("selector"):
            manifest = _slice(service, store.all("Pod", namespace))
            store.apply("EndpointSlice", namespace, _slice_name(service), manifest, "controller")


def _slice_name(service: Json) -> str:
    return f"{service['metadata']['name']}-{service['metadata']['uid'][:5]}"


def _slice(service: Json, pods: list[Json]) -> Json:
    metadata, spec = service["metadata"], service["spec"]
    labels = {
        **metadata.get("labels", {}),
        "kubernetes.io/service-name": metadata["name"],
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    ports = [
        {key: port[key] for key in ("name", "protocol", "appProtocol") if key in port}
        | {"port": port["targetPort"]}
        for port in spec.get("ports", ())
    ]
    endpoints = [
        _endpoint(pod)
        for pod in pods
        if spec["selector"].items() <= pod["metadata"].get("labels", {}).items()
        and pod.get("status", {}).get("podIP")
    ]
    return {
        "metadata": {"name": _slice_name(service), "labels": labels},
        "addressType": "IPv4",
        "ports": ports,
        "endpoints": endpoints,
    }


def _endpoint(pod: Json) -> Json:
    metadata, status = pod["metadata"], pod["status"]
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    serving = conditions.get("Ready") == "True"
    terminating = "deletionTimestamp" in metadata
    ready = serving and not terminating
    return {
        "addresses": [status["podIP"]],
        "conditions": {"ready": ready, "serving": serving, "terminating": terminating},
        "nodeName": pod["spec"]["nodeName"],
        "targetRef": {"kind": "Pod"} | {key: metadata[key] for key in ("namespace", "name", "uid")},
    }
