"""What svcmirror has stored in each target: read as the server gives it, and put back as it was.

`read` gives documents by id, and `load` takes them. `identity` is the part of one that no upgrade
may change: where it sends callers, and whose it is. None of this uses the product's code.
"""

import json
from collections.abc import Iterable

from tests.harness.support.kube_api import Json
from tests.stored.scene import OWNER

Documents = dict[str, Json]

_NODE = f"svcmirror-{OWNER}"
_GIVEN_BY_KUBERNETES = ("uid", "resourceVersion", "creationTimestamp", "generation")


def stores(cluster, eureka, consul, servicecomb) -> dict:
    """By the name of each one's recording."""
    return {
        "eureka": EurekaStore(eureka),
        "consul-catalog": CatalogStore(consul),
        "consul-agent": AgentStore(consul),
        "servicecomb": ServiceCombStore(servicecomb),
        "kubernetes": KubernetesStore(cluster),
    }


class _Store:
    def __init__(self, server) -> None:
        self._server = server


class EurekaStore(_Store):
    def read(self) -> Documents:
        found = self._server.instances()
        return {each["instanceId"]: each for each in found if _is_ours(each["metadata"])}

    def load(self, documents: Documents) -> None:
        for instance in documents.values():
            self._server.store(instance)

    def identity(self, instance: Json) -> Json:
        fields = ("app", "vipAddress", "hostName", "ipAddr", "port", "securePort", "status")
        return _only(fields, instance) | _mark(instance["metadata"])


class CatalogStore(_Store):
    def read(self) -> Documents:
        listing = self._server.get(f"catalog/node-services/{_NODE}") or {}
        services = listing.get("Services") or ()
        return {each["ID"]: {"Node": listing["Node"], "Service": each} for each in services}

    def load(self, documents: Documents) -> None:
        for each in documents.values():
            node = each["Node"]
            place = {"Node": node["Node"], "Address": node["Address"], "NodeMeta": node["Meta"]}
            self._server.put("catalog/register", place | {"Service": each["Service"]})

    def identity(self, document: Json) -> Json:
        return _consul_identity(document["Service"])


class AgentStore(_Store):
    def read(self) -> Documents:
        services = self._server.get("agent/services")
        return {id_: each for id_, each in services.items() if _is_ours(each["Meta"])}

    def load(self, documents: Documents) -> None:
        """An agent does not show how a check is defined. The record's Meta does."""
        for each in documents.values():
            fields = {key: each[key] for key in ("ID", "Address", "Port", "Tags", "Meta")}
            defined = json.loads(each["Meta"].get("svcmirror-checks-0", "[]"))
            checks = [{kind: value, "Status": "passing"} for kind, value, *_ in defined]
            body = fields | {"Name": each["Service"], "Checks": checks}
            self._server.put("agent/service/register", body)

    def identity(self, service: Json) -> Json:
        return _consul_identity(service)


class ServiceCombStore(_Store):
    def read(self) -> Documents:
        return {
            instance["instanceId"]: {"service": service, "instance": instance}
            for service in self._server.services()
            for instance in self._server.instances(service["serviceName"])
            if _is_ours(instance.get("properties"))
        }

    def load(self, documents: Documents) -> None:
        for each in documents.values():
            id_ = self._server.ok("POST", "/microservices", {"service": each["service"]})
            path = f"/microservices/{id_['serviceId']}/instances"
            self._server.ok("POST", path, {"instance": each["instance"]})

    def identity(self, document: Json) -> Json:
        instance = document["instance"]
        return _only(("serviceId", "endpoints", "status"), instance) | _mark(instance["properties"])


class KubernetesStore(_Store):
    def read(self) -> Documents:
        """Owners come before what they own."""
        marked = ("Service", "EndpointSlice", "ServiceEntry", "EnvoyFilter")
        selectors = dict.fromkeys(marked, f"svcmirror/owner={OWNER}") | {"Lease": ""}
        return {
            f"{kind}/{found['metadata']['name']}": self._typed(kind, found)
            for kind, selector in selectors.items()
            for found in self._server.list(kind, selector)
        }

    def load(self, documents: Documents) -> None:
        """A server picks each UID itself, so references to owners are brought up to date."""
        for recorded in documents.values():
            manifest = json.loads(self._with_present_owners(recorded))
            metadata = manifest["metadata"]
            for key in _GIVEN_BY_KUBERNETES:
                metadata.pop(key, None)
            self._server.api.create(manifest)
            # Creating it made us the manager of its fields, which would pass for an edit.
            managers = {"managedFields": metadata["managedFields"]}
            stored = self._server.patch(manifest["kind"], metadata["name"], {"metadata": managers})
            assert _managers(stored) == _managers(recorded)

    def identity(self, found: Json) -> Json:
        metadata = found["metadata"]
        fields = _only(("clusterIPs", "hosts", "ports"), found.get("spec", found))
        return fields | {"uid": metadata["uid"]} | _mark(metadata.get("labels", {}))

    def _typed(self, kind: str, found: Json) -> Json:
        return {"apiVersion": self._server.api.kind(kind).api_version, "kind": kind, **found}

    def _with_present_owners(self, recorded: Json) -> str:
        text = json.dumps(recorded)
        for owner in recorded["metadata"].get("ownerReferences", ()):
            present = self._server.get(owner["kind"], owner["name"])
            text = text.replace(owner["uid"], present["metadata"]["uid"])
        return text


def _is_ours(metadata: dict[str, str] | None) -> bool:
    return (metadata or {}).get("svcmirror-owner") == OWNER


def _only(keys: Iterable[str], fields: Json) -> Json:
    return {key: fields[key] for key in keys if key in fields}


def _mark(metadata: dict[str, str]) -> Json:
    """Registries spell its keys with a hyphen, and Kubernetes with a slash."""
    parts = ("owner", "installation", "flow", "source")
    return _only((f"svcmirror{joint}{part}" for joint in "-/" for part in parts), metadata)


def _consul_identity(service: Json) -> Json:
    return _only(("Service", "Address", "Port", "Tags"), service) | _mark(service["Meta"])


def _managers(stored: Json) -> list[tuple[str, str]]:
    return [(each["manager"], each["operation"]) for each in stored["metadata"]["managedFields"]]
