"""A fake for the control plane, for a machine that cannot run the real one.

It has no authentication, RBAC, validation or field ownership.
"""

import secrets
import tempfile
import threading
from pathlib import Path
from typing import Self

from tests.harness.fakes.kubernetes.rest import RestServer
from tests.harness.fakes.kubernetes.slices import keep_slices
from tests.harness.fakes.kubernetes.store import Store
from tests.harness.support.kube_api import KubeApi, write_kubeconfig
from tests.harness.support.ports import LOOPBACK, free_port


class FakeControlPlane:
    """Used like `tests.harness.servers.kubernetes.ControlPlane`."""

    ca_file = None
    admin_token = "unchecked"

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.api = KubeApi(self.url, self.admin_token)
        self._folder = tempfile.TemporaryDirectory(prefix="svcmirror-fake-")
        self._server: RestServer | None = None
        self._store = Store(after_write=keep_slices)
        for name in ("default", "kube-system"):
            self._store.create("Namespace", "", {"metadata": {"name": name}})

    def kubeconfig(self, *, server: str | None = None, namespace: str | None = None) -> Path:
        path = Path(self._folder.name, f"kubeconfig-{secrets.token_hex(4)}")
        user = {"token": self.admin_token}
        return write_kubeconfig(path, server or self.url, user, namespace=namespace)

    def start_api_server(self) -> None:
        self._store.forget_history()
        self._server = RestServer((LOOPBACK, self.port), self._store)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop_api_server(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None
        self.api.close()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def __enter__(self) -> Self:
        self.start_api_server()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_api_server()
        self._folder.cleanup()
