"""The program behind `FakeEureka`: `python eureka_server.py PORT`.

It speaks just enough HTTP on one thread, so that a call costs it far less than its caller.
"""

import argparse
import asyncio
import gc
import re
import ssl
import time
import zlib
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

import orjson

_BASE = re.compile(r"/eureka(?:/v2)?/")
_CONTENT_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_ACCEPTS_GZIP = re.compile(rb"(?i)\r\naccept-encoding:[^\r]*gzip")
_REQUIRED = ("hostName", "ipAddr", "app", "dataCenterInfo")
_NOT_SERVING = ("DOWN", "STARTING", "UNKNOWN")
_DELETIONS_KEPT = 1000
_STICKY = ("UP", "OUT_OF_SERVICE")
_PIECE = 50  # Instances of a listing that are written before other calls get a turn.
# What a real server adds, so that a listing is as long as a real one.
_DEFAULTS = {
    "port": {"$": 7001, "@enabled": "true"},
    "securePort": {"$": 7002, "@enabled": "false"},
    "countryId": 1,
    "isCoordinatingDiscoveryServer": "false",
}
_LEASE_DEFAULTS = {"renewalIntervalInSecs": 30, "durationInSecs": 90, "evictionTimestamp": 0}
_LEASE_TIMES = ("registrationTimestamp", "lastRenewalTimestamp", "serviceUpTimestamp")


class Leases:
    """How long records go unrenewed, in one number for each."""

    def __init__(self):
        self.renewed_at = {}  # By app and id.
        self._longest = 0.0

    def renew(self, key):
        now = time.monotonic()
        self._longest = max(self._longest, now - self.renewed_at.get(key, now))
        self.renewed_at[key] = now

    def end(self, key):
        self._longest = max(self._longest, time.monotonic() - self.renewed_at.pop(key))

    def gaps(self):
        now = time.monotonic()
        oldest = min(self.renewed_at.values(), default=now)
        return {"longest": max(self._longest, now - oldest), "all_renewed_since": oldest}


class Registry:
    """The instances, and what each call does to them."""

    def __init__(self, log_renewals):
        self.apps = {}  # The instances of each, by id.
        self.deleted = {}  # All that its delta shows. Its hash code never fits, so readers list.
        self.leases = Leases()
        self.writes = []
        self.listings = self.renewals = 0
        self.fault = 0
        self._log_renewals = log_renewals
        self._vips = set()  # All that were ever registered.

    def answer(self, method, target, body):
        """A status, and JSON data, the pieces of a listing, or None."""
        path, _, query = target.partition("?")
        if not (base := _BASE.match(path)):
            return 404, None
        segments = path[base.end() :].rstrip("/").split("/")
        if "%" in path:
            segments = [unquote(segment) for segment in segments]
        if segments[0] == "fake":
            return 200, self._control(segments[1], dict(parse_qsl(query)))
        if self.fault:
            return self.fault, None
        match method, *segments:
            case _, "apps", app, instance_id, *part:
                return self._on_instance(method, app.upper(), instance_id, part, query)
            case "POST", "apps", app:
                return self._register(app.upper(), orjson.loads(body)["instance"])
            case "GET", "apps":
                self.listings += 1
                return 200, _listing(self.apps)
            case "GET", "apps", "delta":
                return 200, _listing(_by_app(self.deleted.values()))
            case "GET", "apps", app if members := self.apps.get(app.upper()):
                return 200, {"application": {"name": app.upper(), "instance": [*members.values()]}}
            case "GET", "vips", vip:
                # The vip that svcmirror probes for is nobody's, and must be cheap at any size.
                apps = self.apps.values() if vip in self._vips else ()
                found = (i for app in apps for i in app.values() if i.get("vipAddress") == vip)
                return 200, _listing(_by_app(found))
        return 404, None

    def _control(self, what, query):
        if what == "writes":
            return self.writes[int(query["since"]) :]
        if what == "gaps":
            return self.leases.gaps()
        if what == "fault":
            self.fault = int(query["status"])
        sizes = {"instances": len(self.leases.renewed_at), "writes": len(self.writes)}
        return {**sizes, "listings": self.listings, "renewals": self.renewals}

    def _register(self, app, sent):
        instance_id = sent.setdefault("instanceId", sent.get("hostName"))
        if not all(map(sent.get, _REQUIRED)) or sent["app"].upper() != app:
            return self._wrote("register", instance_id, 400)
        members = self.apps.setdefault(app, {})
        now, stored = _now(), members.get(instance_id)
        sent["lastDirtyTimestamp"] = str(sent.get("lastDirtyTimestamp", now))
        if stored and int(stored["lastDirtyTimestamp"]) > int(sent["lastDirtyTimestamp"]):
            sent = stored
        times = dict.fromkeys(_LEASE_TIMES, now)
        members[instance_id] = {
            **_DEFAULTS,
            **sent,
            "app": app,
            "status": _status(sent.get("status", "UP"), stored),
            "overriddenStatus": stored["overriddenStatus"] if stored else "UNKNOWN",
            "metadata": sent.get("metadata") or {"@class": "java.util.Collections$EmptyMap"},
            "leaseInfo": {**_LEASE_DEFAULTS, **sent.get("leaseInfo", {}), **times},
            "lastUpdatedTimestamp": str(now),
            "actionType": "ADDED",
        }
        self._vips.add(sent.get("vipAddress"))
        self.leases.renew((app, instance_id))
        self.deleted.pop((app, instance_id), None)
        return self._wrote("register", instance_id, 204)

    def _on_instance(self, method, app, instance_id, part, query):
        stored = self.apps.get(app, {}).get(instance_id)
        match method, *part:
            case ("PUT",):
                return self._renew(app, instance_id, stored)
            case ("DELETE",):
                if stored:
                    self._remove(app, instance_id)
                return self._wrote("deregister", instance_id, 200 if stored else 404)
            case ("GET",) if stored:
                return 200, {"instance": stored}
            case "PUT", "status" if stored:
                stored["status"] = stored["overriddenStatus"] = dict(parse_qsl(query))["value"]
            case "DELETE", "status" if stored:
                status = dict(parse_qsl(query)).get("value", "UNKNOWN")
                stored.update(status=status, overriddenStatus="UNKNOWN")
            case "PUT", "metadata" if stored:
                stored["metadata"].update(parse_qsl(query))
            case _:
                return 404, None
        return 200, None

    def _renew(self, app, instance_id, stored):
        if not stored or stored["status"] == "UNKNOWN":
            return self._wrote("renew", instance_id, 404)
        stored["leaseInfo"]["lastRenewalTimestamp"] = _now()
        self.leases.renew((app, instance_id))
        self.renewals += 1
        return self._wrote("renew", instance_id, 200) if self._log_renewals else (200, None)

    def _remove(self, app, instance_id):
        self.leases.end((app, instance_id))
        self.deleted[app, instance_id] = self.apps[app].pop(instance_id) | {"actionType": "DELETED"}
        if not self.apps[app]:
            del self.apps[app]
        if len(self.deleted) > _DELETIONS_KEPT:
            del self.deleted[next(iter(self.deleted))]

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


def _by_app(instances):
    apps = {}
    for instance in instances:
        apps.setdefault(instance["app"], {})[instance["instanceId"]] = instance
    return apps


def _listing(apps):
    """Its JSON in pieces. Each application is shown as it is when its turn comes."""
    yield b'{"applications":{"versions__delta":"1","apps__hashcode":"","application":['
    comma = b""
    for name in list(apps):
        if members := list(apps.get(name, {}).values()):
            before = b'%b{"name":%b,"instance":[' % (comma, orjson.dumps(name))
            for start in range(0, len(members), _PIECE):
                after = b"]}" if start + _PIECE >= len(members) else b""
                yield before + orjson.dumps(members[start : start + _PIECE])[1:-1] + after
                before = comma = b","
    yield b"]}}"


def _gzipped(pieces):
    packer = zlib.compressobj(level=1, wbits=31)
    yield from map(packer.compress, pieces)
    yield packer.flush()


class Connection(asyncio.Protocol):
    """One client, which sends no request before it has the last answer."""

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
        self._received = b""
        method, target, _ = head.split(b" ", 2)
        status, answer = self._registry.answer(method.decode(), target.decode(), body)
        if answer is None:
            self._reply(status, b"")
        elif isinstance(answer, Iterator):
            self._listing = asyncio.create_task(self._list(answer, _ACCEPTS_GZIP.search(head)))
        else:
            self._reply(status, orjson.dumps(answer))

    async def _list(self, pieces, gzip):
        """Like a real server, it builds the whole listing first and answers others meanwhile."""
        built = []
        for piece in _gzipped(pieces) if gzip else pieces:
            built.append(piece)
            await asyncio.sleep(0)
        self._reply(200, b"".join(built), b"Content-Encoding: gzip\r\n" if gzip else b"")

    def _reply(self, status, payload, headers=b""):
        self._transport.write(
            b"HTTP/1.1 %d \r\nContent-Type: application/json\r\n%bContent-Length: %d\r\n\r\n%b"
            % (status, headers, len(payload), payload)
        )


async def serve(port, certificate, skip_renewals):
    registry, tls = Registry(log_renewals=not skip_renewals), None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(registry), "127.0.0.1", port, ssl=tls, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--certificate", help="speak TLS, with the key and chain in this file")
    parser.add_argument("--skip-renewals", action="store_true", help="count them, but log none")
    gc.set_threshold(700, 10, 2**30)  # A full collection of a large registry stalls every call.
    asyncio.run(serve(**vars(parser.parse_args())))
