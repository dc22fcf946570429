"""The three registries behind one set of verbs: read it, add to it, decode a write, break it."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

PORT = 8080
REGISTER, RENEW, DEREGISTER = "register", "renew", "deregister"
UNKNOWN = "unknown"


class Entry(NamedTuple):
    id: str
    service: str
    address: str
    metadata: dict[str, str]
    port: int = PORT
    serving: bool = True


class Write(NamedTuple):
    verb: str
    id: str


class _Process:
    def __init__(self, server) -> None:
        self.server = server
        self.freeze, self.thaw = server.freeze, server.thaw
        self.kill, self.start = server.kill, server.start


class InEureka(_Process):
    name, path, batch, has_leases = "eureka", "/eureka", 1, True

    def entries(self) -> Iterator[Entry]:
        for found in self.server.instances():
            place = found["instanceId"], found["app"].lower(), found["ipAddr"]
            yield Entry(*place, found["metadata"], found["port"]["$"], found["status"] == "UP")

    def add(self, entry: Entry) -> None:
        self.server.register(entry.service, entry.id, entry.address, metadata=entry.metadata)

    def remove(self, entry: Entry) -> None:
        reply = self.server.request("DELETE", f"/apps/{entry.service.upper()}/{entry.id}")
        assert reply.status_code in (200, 404), reply.text

    def restart_empty(self) -> None:
        self.server.restart()

    @staticmethod
    def writes(method: str, path: str, body: bytes) -> Iterator[Write]:
        instance = re.fullmatch(r"/eureka/apps/[^/]+/([^/?]+)", path)
        if method == "POST":
            yield Write(REGISTER, json.loads(body)["instance"]["instanceId"])
        elif instance and method != "GET":
            yield Write(DEREGISTER if method == "DELETE" else RENEW, instance[1])
        elif method != "GET":
            yield Write(UNKNOWN, f"{method} {path}")


class InConsul(_Process):
    name, path, batch, has_leases = "consul", "", 63, False

    def entries(self) -> Iterator[Entry]:
        for node in self.server.get("catalog/nodes"):
            for found in self.server.get(f"catalog/node/{node['Node']}")["Services"].values():
                place = found["ID"], found["Service"], found["Address"]
                yield Entry(*place, found["Meta"] or {}, found["Port"])

    def add(self, entry: Entry) -> None:
        service = {"ID": entry.id, "Service": entry.service, "Address": entry.address}
        service |= {"Port": entry.port, "Meta": entry.metadata}
        self.server.put("catalog/register", self._node(entry) | {"Service": service})

    def remove(self, entry: Entry) -> None:
        self.server.put("catalog/deregister", self._node(entry) | {"ServiceID": entry.id})

    def restart_empty(self) -> None:
        self.server.restart_empty()

    @staticmethod
    def writes(method: str, path: str, body: bytes) -> Iterator[Write]:
        if path.startswith("/v1/txn"):
            for operation in json.loads(body):
                match operation:
                    case {"Service": {"Verb": "set" | "delete" as verb, "Service": {"ID": id_}}}:
                        yield Write(REGISTER if verb == "set" else DEREGISTER, id_)
                    case {"Service": {"Verb": "get"}}:
                        pass
                    case {"Check": {"Verb": "set", "Check": {"Status": "passing"}}}:
                        pass
                    case {"Node": {"Verb": "get" | "set", "Node": {"Node": node}}} if node != "vms":
                        pass
                    case _:
                        yield Write(UNKNOWN, json.dumps(operation))
        elif method != "GET" and not path.startswith("/v1/internal/acl/authorize"):
            yield Write(UNKNOWN, f"{method} {path}")

    @staticmethod
    def _node(entry: Entry) -> dict[str, str]:
        """A record with an owner's mark goes on that owner's node, beside the mirror's own."""
        owner = entry.metadata.get("svcmirror-owner")
        return {"Node": f"svcmirror-{owner}" if owner else "vms", "Address": "127.0.0.1"}


class InServiceComb:
    """The fake has no process of its own, so its proxy plays freezes and crashes."""

    name, path, batch, has_leases = "servicecomb", "", 1, True

    def __init__(self, server) -> None:
        self.server = server
        self.restart_empty = server.restart_empty

    def entries(self) -> Iterator[Entry]:
        for service in {found["serviceName"] for found in self.server.services()}:
            for found in self.server.instances(service):
                address, port = found["endpoints"][0].removeprefix("rest://").split(":")
                place = found["instanceId"], service, address
                yield Entry(*place, found.get("properties", {}), int(port), found["status"] == "UP")

    def add(self, entry: Entry) -> None:
        endpoint = f"rest://{entry.address}:{entry.port}"
        self.server.add(entry.service, endpoint, id=entry.id, properties=entry.metadata)

    def remove(self, entry: Entry) -> None:
        service = self.server.define(entry.service)
        self.server.call("DELETE", f"/microservices/{service}/instances/{entry.id}")

    @staticmethod
    def writes(method: str, path: str, body: bytes) -> Iterator[Write]:
        path = path.removeprefix("/v4/default/registry")
        request = f"{method} {path.partition('?')[0]}"
        if method == "GET" or request in ("POST /instances/action", "POST /microservices"):
            return
        if re.fullmatch(r"POST /microservices/\w+/instances", request):
            yield Write(REGISTER, json.loads(body)["instance"]["instanceId"])
        elif request == "PUT /heartbeats":
            yield from (Write(RENEW, each["instanceId"]) for each in json.loads(body)["instances"])
        elif instance := re.match(r"/microservices/\w+/instances/([^/?]+)", path):
            withdraws = method == "DELETE" or ("/status?" in path and "value=UP" not in path)
            yield Write(DEREGISTER if withdraws else RENEW, instance[1])
        else:
            yield Write(UNKNOWN, request)
