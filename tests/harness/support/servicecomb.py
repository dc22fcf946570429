"""Plays the programs and operators that use one project of a service-center, real or fake."""

import secrets
from urllib.parse import urlsplit

from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT

_A_DAY = {"mode": "push", "interval": 21600, "times": 3}


class ServiceCenter:
    def __init__(self, url, project="default"):
        self.url, self.project = url.rstrip("/"), project
        self.port = urlsplit(url).port

    def call(self, method, path, body=None, **query):
        """The status and the body. `path` follows /v4/<project>/registry."""
        url = f"{self.url}/v4/{self.project}/registry{path}"
        with direct_session() as session:
            response = session.request(method, url, json=body, params=query, timeout=TIMEOUT)
        return response.status_code, response.json() if response.content else None

    def ok(self, method, path, body=None, **query):
        status, answer = self.call(method, path, body, noCache="true", **query)
        assert status == 200, f"{method} {path}: {status} {answer}"
        return answer

    def define(self, name, *, app="default", version="1.0.0", environment="", **fields):
        """Makes sure of the service, and returns its id."""
        key = {"appId": app, "serviceName": name, "version": version, "environment": environment}
        return self.ok("POST", "/microservices", {"service": key | fields})["serviceId"]

    def add(
        self, name, *endpoints, id=None, host="vm", status="UP", properties=None, place=None, **key
    ):
        """Registers an instance that needs no heartbeats, and returns its path.

        `place` is a region and a zone; `key` may hold app, version and environment.
        """
        instance = {
            "instanceId": id or secrets.token_hex(8),
            "hostName": host,
            "endpoints": list(endpoints),
            "status": status,
            "properties": properties or {},
            "healthCheck": _A_DAY,
        }
        if place:
            region, zone = place
            instance["dataCenterInfo"] = {"name": "dc", "region": region, "availableZone": zone}
        path = f"/microservices/{self.define(name, **key)}/instances"
        return f"{path}/{self.ok('POST', path, {'instance': instance})['instanceId']}"

    def remove(self, instance):
        """`instance` is a path, from `add` or `path_of`."""
        self.ok("DELETE", instance)

    def set_status(self, instance, status):
        self.ok("PUT", f"{instance}/status", value=status)

    def set_properties(self, instance, properties):
        self.ok("PUT", f"{instance}/properties", {"properties": properties})

    def delete_service(self, name, **key):
        """One version, with its instances."""
        self.ok("DELETE", f"/microservices/{self.define(name, **key)}", force="true")

    def services(self):
        return self.ok("GET", "/microservices").get("services", [])

    def instances(self, name, *, app="default", environment=""):
        """Of all versions, as a caller finds them."""
        key = {"appId": app, "serviceName": name, "environment": environment}
        answer = self.ok(
            "POST", "/instances/action", {"services": [{"service": key}]}, type="query"
        )
        return answer["services"].get("updated", [{}])[0].get("instances", [])

    def endpoints(self, name, **key):
        """Where a caller is sent."""
        serving = [found for found in self.instances(name, **key) if found["status"] == "UP"]
        return {endpoint for found in serving for endpoint in found["endpoints"]}

    @staticmethod
    def path_of(instance):
        return f"/microservices/{instance['serviceId']}/instances/{instance['instanceId']}"
