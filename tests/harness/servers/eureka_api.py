"""What a test, as an operator or another client, does to a Eureka: real or fake."""

from urllib.parse import quote

import requests

from adapters.core.model import OWNER_KEY
from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT


class EurekaApi:
    origin: str
    login: tuple[str, str] | None = None

    @property
    def url(self) -> str:
        return f"{self.origin}/eureka"

    def request(self, method: str, path: str, **options) -> requests.Response:
        options = {"headers": {"Accept": "application/json"}, "auth": self.login, **options}
        with direct_session() as session:
            return session.request(method, self.url + path, timeout=TIMEOUT, **options)

    def ready(self) -> bool:
        return self.request("GET", "/apps").ok

    def instances(self, app: str | None = None, *, owner: str | None = None) -> list[dict]:
        """From the listing, which a real server caches."""
        reply = self.request("GET", "/apps")
        reply.raise_for_status()
        return [
            instance
            for application in reply.json()["applications"]["application"]
            for instance in application["instance"]
            if app is None or instance["app"] == app.upper()
            if owner is None or instance["metadata"].get(OWNER_KEY) == owner
        ]

    def addresses(self, app: str | None = None, *, owner: str | None = None) -> list[str]:
        return sorted(instance["ipAddr"] for instance in self.instances(app, owner=owner))

    def instance(self, app: str, instance_id: str) -> dict | None:
        """Never from a cache."""
        reply = self.request("GET", _path(app, instance_id))
        if reply.status_code == 404:
            return None
        reply.raise_for_status()
        return reply.json()["instance"]

    def register(self, app: str, instance_id: str, ip="10.9.9.9", port=8080, **fields) -> None:
        """As a Spring application would. `fields` are Eureka's own, such as `metadata`."""
        self.store(
            {
                "instanceId": instance_id,
                "app": app.upper(),
                "vipAddress": app,
                "hostName": ip,
                "ipAddr": ip,
                "status": "UP",
                "port": {"$": port, "@enabled": "true"},
                "dataCenterInfo": {
                    "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
                    "name": "MyOwn",
                },
                "leaseInfo": {"durationInSecs": 3600},
                **fields,
            }
        )

    def store(self, instance: dict) -> None:
        reply = self.request("POST", _path(instance["app"]), json={"instance": instance})
        assert reply.status_code == 204, reply.text

    def evict(self, app: str, instance_id: str) -> None:
        self.request("DELETE", _path(app, instance_id)).raise_for_status()

    def set_status(self, app: str, instance_id: str, status: str) -> None:
        path = _path(app, instance_id, "status")
        self.request("PUT", path, params={"value": status}).raise_for_status()

    def clear_status(self, app: str, instance_id: str) -> None:
        self.request("DELETE", _path(app, instance_id, "status")).raise_for_status()

    def set_metadata(self, app: str, instance_id: str, **metadata: str) -> None:
        self.request("PUT", _path(app, instance_id, "metadata"), params=metadata).raise_for_status()


def _path(*segments: str) -> str:
    return "/apps/" + "/".join(quote(segment, safe="") for segment in segments)
