"""The API server's HTTP interface: discovery, paged lists, watches and writes."""

import contextlib
import json
import re
import secrets
import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.harness.fakes.kubernetes.store import KINDS, Change, Failure, Store, at_version
from tests.harness.support.kube_api import Json

_PATH = re.compile(
    r"/apis?/(?P<version>v1|[^/]+/v1)"
    r"(?:(?:/namespaces/(?P<namespace>[^/]+))?/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/status)?)?)?"
)
_LABEL_TERM = re.compile(r"(?P<absent>!?)(?P<key>[\w./-]+)(?:(?P<operator>!=|==?)(?P<value>.*))?")
_KIND_AT = {(kind.api_version, kind.plural): name for name, kind in KINDS.items()}


class RestServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], store: Store) -> None:
        super().__init__(address, _Handler)
        self.store, self.stopped = store, False
        self.pages: dict[str, tuple[int, list[Json]]] = {}
        """What is left of each paged list, as it was when the list began."""
        self._clients: list[socket.socket] = []

    def process_request(self, request, client_address) -> None:
        self._clients.append(request)
        super().process_request(request, client_address)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        with self.store.changed:
            self.stopped = True
            self.store.changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: RestServer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        """Requests are not logged."""

    def _serve(self) -> None:
        url, store = urlsplit(self.path), self.server.store
        self.query = dict(parse_qsl(url.query))
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        route = _PATH.fullmatch(unquote(url.path))
        try:
            if url.path == "/apis":
                return self._send(_groups())
            if route and not route["plural"]:
                return self._send(_resources(route["version"]))
            if not (kind := route and _KIND_AT.get((route["version"], route["plural"]))):
                raise Failure(404, "NotFound", "the server could not find the requested resource")
            self.kind, self.namespace = kind, route["namespace"] or ""
            if self.query.get("watch") in ("true", "1"):
                return self._watch()
            with store.changed:
                reply = self._object(route["name"]) if route["name"] else self._collection()
            self._send(reply, 201 if self.command == "POST" else 200)
        except Failure as failure:
            self._send(failure.status, failure.status["code"])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _object(self, name: str) -> Json:
        store, where = self.server.store, (self.kind, self.namespace, name)
        match self.command:
            case "PUT":
                return store.replace(*where, self.body)
            case "PATCH" if "apply-patch" in self.headers["Content-Type"]:
                return store.apply(*where, self.body, self.query["fieldManager"])
            case "PATCH" if "strategic" in self.headers["Content-Type"]:
                return store.patch_conditions(*where, self.body)
            case "PATCH":
                return store.patch(*where, self.body)
            case "DELETE":
                return store.delete(*where, self.query | self.body)
        return store.get(*where)

    def _collection(self) -> Json:
        store = self.server.store
        if self.command == "POST":
            return store.create(self.kind, self.namespace, self.body)
        version, items = self._remaining()
        if self.command == "DELETE":
            for item in items:
                store.delete(self.kind, self.namespace, item["metadata"]["name"], self.query)
        metadata = {"resourceVersion": str(version)}
        if 0 < (limit := int(self.query.get("limit", 0))) < len(items):
            metadata["continue"] = secrets.token_hex(8)
            self.server.pages[metadata["continue"]] = version, items[limit:]
            items = items[:limit]
        bare = [
            {k: v for k, v in item.items() if k not in ("apiVersion", "kind")} for item in items
        ]
        listing = {"apiVersion": KINDS[self.kind].api_version, "kind": f"{self.kind}List"}
        return listing | {"metadata": metadata, "items": bare}

    def _remaining(self) -> tuple[int, list[Json]]:
        store = self.server.store
        if not (token := self.query.get("continue")):
            return store.version, list(filter(self._selects, store.all(self.kind)))
        if token not in self.server.pages:
            raise Failure(410, "Expired", "the provided continue parameter is too old")
        return self.server.pages[token]

    def _selects(self, found: Json | None) -> bool:
        if not found or self.namespace not in ("", found["metadata"].get("namespace")):
            return False
        terms = filter(None, self.query.get("labelSelector", "").split(","))
        return all(_satisfies(found["metadata"].get("labels", {}), term) for term in terms)

    def _watch(self) -> None:
        store, seen = self.server.store, int(self.query["resourceVersion"])
        deadline = time.monotonic() + int(self.query.get("timeoutSeconds", 1800))
        self._begin(200, {"Transfer-Encoding": "chunked"})
        try:
            while not self.server.stopped and (left := deadline - time.monotonic()) > 0:
                with store.changed:
                    if not (changes := store.since(seen)) and not self.server.stopped:
                        store.changed.wait(left)
                for change in changes:
                    self._report(change)
                    seen = change.version
            if self.query.get("allowWatchBookmarks") == "true":
                mark = {"apiVersion": KINDS[self.kind].api_version, "kind": self.kind}
                self._event("BOOKMARK", at_version(mark, seen))
        except Failure as failure:
            self._event("ERROR", failure.status)
        self.wfile.write(b"0\r\n\r\n")

    def _report(self, change: Change) -> None:
        """An object that enters or leaves the selection is added or deleted."""
        if change.kind != self.kind:
            return
        if self._selects(change.after):
            self._event("MODIFIED" if self._selects(change.before) else "ADDED", change.after)
        elif self._selects(change.before):
            self._event("DELETED", at_version(change.before, change.version))

    def _event(self, change: str, found: Json) -> None:
        line = json.dumps({"type": change, "object": found}).encode() + b"\n"
        self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))

    def _send(self, reply: Json, status: int = 200) -> None:
        content = json.dumps(reply).encode()
        self._begin(status, {"Content-Length": str(len(content))})
        self.wfile.write(content)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()


def _satisfies(labels: dict[str, str], term: str) -> bool:
    if not (parts := _LABEL_TERM.fullmatch(term.strip())):
        raise Failure(400, "BadRequest", f"the fake cannot read the selector {term!r}")
    if not parts["operator"]:
        return (parts["key"] in labels) != bool(parts["absent"])
    return (labels.get(parts["key"]) == parts["value"]) != (parts["operator"] == "!=")


def _groups() -> Json:
    versions = sorted({kind.api_version for kind in KINDS.values()} - {"v1"})
    return {"groups": [{"versions": [{"groupVersion": version}]} for version in versions]}


def _resources(api_version: str) -> Json:
    return {
        "resources": [
            {"kind": name, "name": kind.plural, "namespaced": kind.namespaced}
            for name, kind in KINDS.items()
            if kind.api_version == api_version
        ]
    }
