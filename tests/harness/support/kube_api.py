"""A plain REST client for Kubernetes, which shares no code with the product that it checks."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import requests
import tenacity

from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT, eventually

Json = dict[str, Any]


class ApiError(OSError):
    """An OSError, which `eventually` takes for "not yet"."""

    def __init__(self, response: requests.Response) -> None:
        request = response.request
        super().__init__(f"{request.method} {request.path_url}: {response.text[:600]}")
        self.status = response.status_code


def _is_warming_up(error: BaseException) -> bool:
    """A ready server still refuses a kind whose cache is filling, or a Service its first IP."""
    if not isinstance(error, ApiError):
        return False
    return error.status == 429 or (error.status == 500 and "failed to allocate" in str(error))


class Kind(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        leaf = f"/{name}" if name else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}{leaf}"


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class KubeApi:
    """Objects are named by kind: `api.get("Service", "web", "shop")`."""

    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        self._url = url
        self._session = direct_session()
        self._session.headers["Authorization"] = f"Bearer {token}"
        self._session.verify = str(ca_file) if ca_file else True
        self._kinds: dict[str, Kind] = {}

    def request(self, method: str, path: str, body: Json | None = None, **options: Any) -> Json:
        return self._send(method, path, json=body, **options).json()

    def watch(self, path: str, **params: object) -> Iterator[Json]:
        """The watch is open when this returns."""
        response = self._send("GET", path, params={"watch": "true", **params}, stream=True)

        def events() -> Iterator[Json]:
            with response:
                yield from map(json.loads, filter(None, response.iter_lines(chunk_size=None)))

        return events()

    def kind(self, name: str, api_version: str | None = None) -> Kind:
        """Waits for a kind whose definition has only just been applied."""
        known = self._kinds.get(name)
        if known is None or api_version not in (None, known.api_version):
            known = eventually(lambda: self._discover(name, api_version), what=f"the kind {name}")
            self._kinds[name] = known
        return known

    def create(self, manifest: Json) -> Json:
        return self.request("POST", self._path_of(manifest, named=False), manifest)

    def replace(self, manifest: Json) -> Json:
        return self.request("PUT", self._path_of(manifest), manifest)

    def apply(self, manifest: Json, manager: str = "tests") -> Json:
        """Server-side: creates it, or sets these fields and drops those applied only before."""
        return self.request(
            "PATCH",
            self._path_of(manifest),
            manifest,
            params={"fieldManager": manager, "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        return self._unless_absent("GET", self.kind(kind).path(namespace, name))

    def list(self, kind: str, namespace: str | None = None, selector: str = "") -> list[Json]:
        path = self.kind(kind).path(namespace)
        return self.request("GET", path, params={"labelSelector": selector})["items"] or []

    def patch(self, kind: str, name: str, changes: Json, namespace: str | None = None) -> Json:
        """A merge patch: None removes a key. `name` may be `NAME/status`."""
        headers = {"Content-Type": "application/merge-patch+json"}
        path = self.kind(kind).path(namespace, name)
        return self.request("PATCH", path, changes, headers=headers)

    def delete(
        self, kind: str, name: str | None, namespace: str | None = None, *, grace: int = 0
    ) -> None:
        """Succeeds if it is already gone. Without a name, deletes all of that kind."""
        path = self.kind(kind).path(namespace, name)
        self._unless_absent("DELETE", path, params={"gracePeriodSeconds": grace})

    def close(self) -> None:
        """Drops idle connections. The client can still be used."""
        self._session.close()

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_is_warming_up),
        stop=tenacity.stop_after_delay(TIMEOUT),
        wait=tenacity.wait_fixed(0.2),
        reraise=True,
    )
    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._session.request(method, self._url + path, timeout=2 * TIMEOUT, **options)
        if not response.ok:
            raise ApiError(response)
        return response

    def _unless_absent(self, method: str, path: str, **options: Any) -> Json | None:
        try:
            return self.request(method, path, **options)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _path_of(self, manifest: Json, *, named: bool = True) -> str:
        kind, metadata = self.kind(manifest["kind"], manifest["apiVersion"]), manifest["metadata"]
        return kind.path(metadata.get("namespace"), metadata["name"] if named else None)

    def _discover(self, name: str, api_version: str | None) -> Kind | None:
        for version in [api_version] if api_version else self._api_versions():
            for resource in self.request("GET", _root(version))["resources"]:
                if resource["kind"] == name and "/" not in resource["name"]:
                    return Kind(version, resource["name"], resource["namespaced"])
        return None

    def _api_versions(self) -> Iterator[str]:
        yield "v1"
        for group in self.request("GET", "/apis")["groups"]:
            yield from (version["groupVersion"] for version in group["versions"])


def write_kubeconfig(
    path: Path, server: str, user: Json, ca_file: Path | None = None, namespace: str | None = None
) -> Path:
    """Replaces the file in one step, so that a process may be reading it."""
    cluster = {"server": server} | ({"certificate-authority": str(ca_file)} if ca_file else {})
    context = {"cluster": "test", "user": "test"} | ({"namespace": namespace} if namespace else {})
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": context}],
    }
    draft = path.with_name(f"{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(config, indent=2))
    return draft.replace(path)
