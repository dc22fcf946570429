"""The program behind `FakeEureka`: `python eureka_server.py PORT`.

It speaks just enough HTTP on one thread, so that a call costs it far less than its caller.
"""

import asyncio
import re
import sys
import time
from urllib.parse import parse_qsl, unquote

import orjson

_BASE = re.compile(r"/eureka(?:/v2)?/")
_CONTENT_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_REQUIRED = ("hostName", "ipAddr", "app", "dataCenterInfo")
_NOT_SERVING = ("DOWN", "STARTING", "UNKNOWN")
_DELETIONS_KEPT = 1000
_STICKY = ("UP", "OUT_OF_SERVICE")


class Registry:
    def __init__(self):
        self.instances = {}  # By app and id.
        self.deleted = {}  # All that its delta shows. Its hash code never fits, so readers list.
        self.writes = []
        self.listings = 0
        self.fault = 0

    def answer(self, method, target, body):
        """A status, and JSON data or None."""
        path, _, query = target.partition("?")
        if not (base := _BASE.match(path)):
            return 404, None
        segments = [unquote(segment) for segment in path[base.end() :].rstrip("/").split("/")]
        query = dict(parse_qsl(query)) if query else {}
        if segments[0] == "fake":
            return 200, self._control(segments[1], query)
        if self.fault:
            return self.fault, None
        match method, *segments:
            case "POST", "apps", app:
                return self._register(app.upper(), orjson.loads(body)["instance"])
            case "GET", "apps":
                self.listings += 1
                return 200, _listing(self.instances.values())
            case "GET", "apps", "delta":
                return 200, _listing(self.deleted.values())
            case "GET", "apps", app:
                members = [each for each in self.instances.values() if each["app"] == app.upper()]
                application = {"name": app.upper(), "instance": members}
                return (200, {"application": application}) if members else (404, None)
            case "GET", "vips", vip:
                return 200, _listing(
                    i for i in self.instances.values() if i.get("vipAddress") == vip
                )
            case _, "apps", app, instance_id, *part:
                return self._on_instance(method, (app.upper(), instance_id), part, query)
        return 404, None

    def _control(self, what, query):
        if what == "writes":
            return self.writes[int(query["since"]) :]
        if what == "fault":
            self.fault = int(query["status"])
        sizes = {"instances": len(self.instances), "writes": len(self.writes)}
        return {**sizes, "listings": self.listings}

    def _register(self, app, sent):
        instance_id = sent.setdefault("instanceId", sent.get("hostName"))
        if not all(sent.get(field) for field in _REQUIRED) or sent["app"].upper() != app:
            return self._wrote("register", instance_id, 400)
        now, stored = _now(), self.instances.get((app, instance_id))
        sent["lastDirtyTimestamp"] = str(sent.get("lastDirtyTimestamp", now))
        if stored and int(stored["lastDirtyTimestamp"]) > int(sent["lastDirtyTimestamp"]):
            sent = stored
        lease = {"renewalIntervalInSecs": 30, "durationInSecs": 90, **sent.get("leaseInfo", {})}
        self.instances[app, instance_id] = {
            "port": {"$": 7001, "@enabled": "true"},
            "securePort": {"$": 7002, "@enabled": "false"},
            **sent,
            "app": app,
            "status": _status(sent.get("status", "UP"), stored),
            "overriddenStatus": stored["overriddenStatus"] if stored else "UNKNOWN",
            "metadata": sent.get("metadata") or {"@class": "java.util.Collections$EmptyMap"},
            "leaseInfo": {**lease, "registrationTimestamp": now, "lastRenewalTimestamp": now},
        }
        self.deleted.pop((app, instance_id), None)
        return self._wrote("register", instance_id, 204)

    def _on_instance(self, method, key, part, query):
        stored = self.instances.get(key)
        match method, *part:
            case ("PUT",):
                if not stored or stored["status"] == "UNKNOWN":
                    return self._wrote("renew", key[1], 404)
                stored["leaseInfo"]["lastRenewalTimestamp"] = _now()
                return self._wrote("renew", key[1], 200)
            case ("DELETE",):
                if self.instances.pop(key, None):
                    self.deleted[key] = {**stored, "actionType": "DELETED"}
                    if len(self.deleted) > _DELETIONS_KEPT:
                        del self.deleted[next(iter(self.deleted))]
                return self._wrote("deregister", key[1], 200 if stored else 404)
            case ("GET",) if stored:
                return 200, {"instance": stored}
            case "PUT", "status" if stored:
                stored["status"] = stored["overriddenStatus"] = query["value"]
            case "DELETE", "status" if stored:
                stored.update(status=query.get("value", "UNKNOWN"), overriddenStatus="UNKNOWN")
            case "PUT", "metadata" if stored:
                stored["metadata"].update(query)
            case _:
                return 404, None
        return 200, None

    def _wrote(self, verb, instance_id, status):
        self.writes.append((time.monotonic(), verb, instance_id, status))
        return status, None


def _now():
    return time.time_ns() // 1_000_000


def _status(sent, stored):
    if sent in _NOT_SERVING or not stored:
        return sent
    if stored["overriddenStatus"] != "UNKNOWN":
        return stored["overriddenStatus"]
    return stored["status"] if stored["status"] in _STICKY else sent


def _listing(instances):
    apps = {}
    for instance in instances:
        apps.setdefault(instance["app"], []).append(instance)
    listed = [{"name": name, "instance": members} for name, members in apps.items()]
    return {"applications": {"versions__delta": "1", "apps__hashcode": "", "application": listed}}


class Connection(asyncio.Protocol):
    def __init__(self, registry):
        self._registry = registry
        self._received = b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        length = _CONTENT_LENGTH.search(head)
        if not complete or (length and len(body) < int(length[1])):
            return
        self._received = b""  # No client of ours sends a request before it has the last answer.
        method, target, _ = head.split(b" ", 2)
        status, answer = self._registry.answer(method.decode(), target.decode(), body)
        payload = b"" if answer is None else orjson.dumps(answer)
        self._transport.write(
            b"HTTP/1.1 %d \r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
            % (status, len(payload), payload)
        )


async def serve(port):
    registry = Registry()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(registry), "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
