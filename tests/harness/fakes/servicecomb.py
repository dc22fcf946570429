"""A service-center in this process: as much of the v4 API as svcmirror uses, and faults.

Leases never run out here, so that a starved test loses nothing: `remove` plays an eviction. There
is no cache either, where a real server shows a removal up to two seconds late.
"""

import contextlib
import copy
import hashlib
import itertools
import json
import re
import secrets
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.harness.support.ports import LOOPBACK
from tests.harness.support.servicecomb import ServiceCenter

_NAME = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,%d}[A-Za-z0-9])?"
_ENVIRONMENT = "|development|testing|acceptance|production"
_STATUS = "UP|DOWN|STARTING|TESTING|OUTOFSERVICE"
_INSTANCE = "/microservices/([^/]+)/instances/([^/]+)"
_ROUTES = [
    ("GET /microservices", "list_services"),
    ("POST /microservices", "define"),
    ("DELETE /microservices/([^/]+)", "delete_service"),
    ("GET /existence", "find"),
    ("POST /instances/action", "query"),
    ("POST /microservices/([^/]+)/instances", "register"),
    (f"GET {_INSTANCE}", "get_instance"),
    (f"DELETE {_INSTANCE}", "deregister"),
    (f"PUT {_INSTANCE}/heartbeat", "heartbeat"),
    ("PUT /heartbeats", "heartbeats"),
    (f"PUT {_INSTANCE}/properties", "put_properties"),
    (f"PUT {_INSTANCE}/status", "put_status"),
]


class _Refusal(Exception):
    def __init__(self, code, message):
        self.status = code // 1000
        self.body = {"errorCode": str(code), "errorMessage": message}


def _check(pattern, value):
    if not re.fullmatch(pattern, value):
        raise _Refusal(400001, "Invalid parameter(s)")
    return value


def _limit(body, kibibytes):
    sent = json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()
    if len(sent) > kibibytes * 1024:
        raise _Refusal(400001, "http: request body too large")


def _without_empties(fields):
    return {key: value for key, value in fields.items() if value}


class _Project:
    """Each route takes the body, the query, and what its path holds."""

    def __init__(self, server):
        self._server = server
        self._services = {}
        self._versions = defaultdict(dict)
        self._instances = defaultdict(dict)
        self._revisions = {}
        self._clock = itertools.count(1)

    def has(self, service_id):
        return service_id in self._services

    def list_services(self, body, query):
        return _without_empties({"services": list(self._services.values())})

    def define(self, body, query):
        service = {"appId": "default", "version": "0.0.1"} | _without_empties(body["service"])
        key = self._key(service)
        version = _check(r"[0-9]+(\.[0-9]+){0,3}", service["version"])
        if max(map(int, version.split("."))) > 32767:
            raise _Refusal(400001, "Invalid parameter(s)")
        if version not in self._versions[key]:
            digest = hashlib.sha1(repr((key, version)).encode()).hexdigest()
            service_id = self._versions[key][version] = service.setdefault("serviceId", digest)
            self._services[service_id] = service | {"timestamp": str(int(self._server.clock()))}
        return {"serviceId": self._versions[key][version]}

    def delete_service(self, body, query, service_id):
        service = self._service(service_id)
        if self._instances[service_id] and not query.get("force"):
            raise _Refusal(400013, "Micro-service has deployed instance(s)")
        del self._versions[self._key(service)][service["version"]]
        del self._services[service_id], self._instances[service_id]

    def find(self, body, query):
        versions = self._versions[self._key(query | {"environment": query.get("env", "")})]
        if not versions:
            raise _Refusal(400012, "Micro-service does not exist")
        if query["version"] not in versions:
            raise _Refusal(400026, "Micro-service version does not exist")
        return {"serviceId": versions[query["version"]]}

    def query(self, body, query):
        if not body.get("services"):
            raise _Refusal(400001, "Required services or instances")
        updated, unchanged, failed = [], [], defaultdict(list)
        for index, question in enumerate(body["services"]):
            key = self._key(question["service"])
            ids = self._versions[key].values()
            instances = [found for id_ in ids for found in self._instances[id_].values()]
            changes = [self._revisions[one["serviceId"], one["instanceId"]] for one in instances]
            revision = f"{max(changes, default=0)}.{len(changes)}"
            if code := self._server.failing_queries.get(key[2], 0 if ids else 400012):
                failed[code].append(index)
            elif question.get("rev") == revision:
                unchanged.append(index)
            else:
                update = {"rev": revision, "instances": instances}
                updated.append({"index": index} | _without_empties(update))
        failures = [
            {"indexes": indexes, "error": _Refusal(code, "Failed").body}
            for code, indexes in failed.items()
        ]
        answers = {"updated": updated, "notModified": unchanged, "failed": failures}
        return {"services": _without_empties(answers)}

    def register(self, body, query, service_id):
        _limit(body, 5)
        instance = {"status": "UP"} | _without_empties(body["instance"])
        instance_id = _check(r"[-_.A-Za-z0-9]{1,64}", instance["instanceId"])
        _check(r".{1,64}", instance.get("hostName", ""))
        _check(_STATUS, instance["status"])
        if sum(map(len, self._instances.values())) >= self._server.quota:
            raise _Refusal(400100, "Not enough quota")
        version = self._service(service_id)["version"]
        lease = instance.setdefault("healthCheck", {"mode": "push", "interval": 30, "times": 3})
        lease |= {"interval": max(5, lease["interval"]), "times": max(3, lease["times"])}
        if instance_id not in self._instances[service_id]:
            instance |= {"serviceId": service_id, "version": version}
            self._instances[service_id][instance_id] = instance
            self._set_properties((service_id, instance_id), instance)
        return {"instanceId": instance_id}

    def get_instance(self, body, query, *ids):
        return {"instance": self._instance(*ids)}

    def deregister(self, body, query, service_id, instance_id):
        self._instance(service_id, instance_id)
        if not self._server.self_preservation:
            del self._instances[service_id][instance_id]

    def heartbeat(self, body, query, *ids):
        self._instance(*ids)
        self._server.renewed.add(ids[1])

    def heartbeats(self, body, query):
        if not body.get("instances"):
            raise _Refusal(400001, "Request format invalid")
        results = body["instances"][::-1]
        if self._server.accounts and not all(self.has(each["serviceId"]) for each in results):
            raise _Refusal(401201, "no valid resouce scope")
        for each in results:
            is_stored = each["instanceId"] in self._instances[each["serviceId"]]
            if not is_stored or each["instanceId"] in self._server.failing_heartbeats:
                each["errMessage"] = "Service instance does not exist."
            else:
                self._server.renewed.add(each["instanceId"])
        return {"instances": results}

    def put_properties(self, body, query, *ids):
        _limit(body, 3)
        self._set_properties(ids, body)

    def put_status(self, body, query, *ids):
        self._change(ids, status=_check(_STATUS, query["value"]))

    def _set_properties(self, ids, body):
        self._change(ids, properties=body.get("properties", {}) | self._server.added_properties)

    def _change(self, ids, **fields):
        self._instances[ids[0]][ids[1]] = _without_empties(self._instance(*ids) | fields)
        self._revisions[ids] = next(self._clock)

    def _key(self, service):
        return (
            _check(_ENVIRONMENT, service.get("environment", "")),
            _check(_NAME % 158, service["appId"]),
            _check(_NAME % 126, service["serviceName"]),
        )

    def _service(self, service_id):
        if service_id not in self._services:
            raise _Refusal(400012, "Micro-service does not exist")
        return self._services[service_id]

    def _instance(self, service_id, instance_id):
        if instance_id not in self._instances[service_id]:
            raise _Refusal(400017, "Instance does not exist")
        return self._instances[service_id][instance_id]


class FakeServiceComb(ServiceCenter):
    """The methods of ServiceCenter reach it directly, so they work during any fault.

    Put a FaultProxy in front of it for faults of the network.
    """

    def __init__(self, project="default", domain="default", tls=None):
        self.domain = domain
        self.requests = []  # Each as "METHOD /path", with its status.
        self.accounts = {}  # Passwords by name. With any, every call needs a token. None is admin.
        self.added_properties = {}  # The server's `registry.instance.properties`.
        self.failing_queries = {}  # Error codes by service name, inside the batch query.
        self.failing_heartbeats = set()  # Ids for which the store fails, inside a batch.
        self.renewed = set()  # Instance ids.
        self.quota = float("inf")
        self.self_preservation = False  # Removed instances stay listed.
        self.clock = time.time
        self._fault = None
        self._tokens = set()
        self._lock = threading.Lock()
        self.restart_empty()
        self._http = ThreadingHTTPServer((LOOPBACK, 0), _Handler)
        self._http.stand_in = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        super().__init__(f"http{'s' if tls else ''}://{LOOPBACK}:{self._http.server_port}", project)
        threading.Thread(target=self._http.serve_forever, args=[0.005], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, status=500, body=None):
        """Answers every request so, until `heal`. By default: its store is down."""
        store_down = _Refusal(500011, "Registry service is unavailable").body
        self._fault = status, store_down if body is None else body

    def heal(self):
        self._fault = None

    def restart_empty(self):
        with self._lock:
            self._projects = defaultdict(lambda: _Project(self))

    def expire_tokens(self):
        self._tokens = set()

    def call(self, method, path, body=None, **query):
        return self._route(self.domain, self.project, f"{method} {path}", body, query)

    def serve(self, method, url, headers, body):
        status, answer = self._fault or self._answer(method, url, headers, body)
        self.requests.append((f"{method} {url.path}", status))
        return status, answer

    def _answer(self, method, url, headers, body):
        if url.path == "/v4/token" and self.accounts:
            if self.accounts.get(body["name"]) != body["password"]:
                return 401, _Refusal(401202, "User name or password is wrong").body
            self._tokens.add(token := secrets.token_hex(16))
            return 200, {"token": token}
        if not (path := re.fullmatch("/v4/([^/]+)/registry(/.*)", url.path)):
            return 404, b"404 page not found"
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if self.accounts and token not in self._tokens:
            return 401, _Refusal(401205 if token else 401204, "Request unauthorized").body
        domain, query = headers.get("X-Domain-Name", "default"), dict(parse_qsl(url.query))
        project = unquote(path[1])
        scope = re.match("/microservices/([^/]+)", path[2])
        if self.accounts and scope and not self._projects[domain, project].has(unquote(scope[1])):
            return 401, _Refusal(401201, "no valid resouce scope").body
        return self._route(domain, project, f"{method} {path[2]}", body, query)

    def _route(self, domain, project, request, body, query):
        for pattern, name in _ROUTES:
            if found := re.fullmatch(pattern, request):
                with self._lock:
                    route = getattr(self._projects[domain, project], name)
                    try:
                        return 200, route(copy.deepcopy(body), query, *map(unquote, found.groups()))
                    except _Refusal as refusal:
                        return refusal.status, refusal.body
        return 404, b"404 page not found"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        status, answer = self.server.stand_in.serve(
            self.command, urlsplit(self.path), self.headers, json.loads(sent) if sent else None
        )
        if not isinstance(answer, bytes):
            answer = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
