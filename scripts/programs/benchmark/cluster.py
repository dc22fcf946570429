"""The benchmark's control plane: its settings, its fleets, and what it saw of a user."""

import http.client
import secrets
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from scripts.programs.benchmark.fleet import REPLICAS, Slice, make_slices
from scripts.programs.benchmark.storage import Storage
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT

AUDITED = ("current", "release")

_RBAC = "rbac.authorization.k8s.io"
# The API server shares two cores with what is measured, so it does little unasked for each Pod.
_FLAGS = (
    "--watch-cache-sizes=pods#0",
    "--etcd-compaction-interval=0",  # Without that cache, no bookmark keeps a watch of Pods valid.
    "--etcd-count-metric-poll-period=0",
    "--feature-gates=SizeBasedListCostEstimate=false",
)


def cpu_of(pid: int) -> float:
    """Seconds so far, of all its threads, in the kernel too."""
    # Linux's id for the clock that clock_getcpuclockid(3) gives.
    return time.clock_gettime(~pid << 3 | 2)


class Login(NamedTuple):
    """What another process needs to call the API server."""

    port: int
    ca_file: Path
    token: str


class Connection(http.client.HTTPSConnection):
    """To the API server. It leaves more CPU to the server than `requests` would."""

    def __init__(self, login: Login) -> None:
        context = ssl.create_default_context(cafile=login.ca_file)
        super().__init__(LOOPBACK, login.port, timeout=TIMEOUT, context=context)
        self._token = login.token

    def call(self, method: str, path: str, body: bytes | None = None) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        self.request(method, path, body, headers)
        reply = self.getresponse()
        assert reply.status == 200, f"{method} {path}: {reply.read()[:600]}"
        return reply


class Cluster:
    """A real API server. A namespace is filled when it is first asked for, by any thread."""

    def __init__(self, plane: ControlPlane, audit_log: Path) -> None:
        self.plane, self.storage = plane, Storage(plane)
        self.login = Login(plane.port, plane.ca_file, plane.admin_token)
        self._audit_log = audit_log
        self._namespaces: dict[str, list[Slice]] = {}
        self._filling = threading.Lock()
        plane.api.apply(
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": "audited"},
                "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "User", "name": user} for user in AUDITED],
            }
        )

    @property
    def cpu(self) -> float:
        """Seconds so far, of the API server and etcd."""
        return sum(cpu_of(each.process.pid) for each in (self.plane.api_server, self.plane.etcd))

    def slices(self, namespace: str, instances: int, replicas: int = REPLICAS) -> list[Slice]:
        with self._filling:
            if namespace not in self._namespaces:
                slices = make_slices(namespace, instances, replicas)
                self.storage.add(namespace, slices)
                self._namespaces[namespace] = slices
            return self._namespaces[namespace]

    def kubeconfig(self, user: str | None = None) -> Path:
        """The administrator's, or that of one of AUDITED."""
        return self.plane.kubeconfig(token=self.plane.api_server.tokens.get(user))

    def requests_of(self, user: str) -> list[dict]:
        """The audit events of one of AUDITED, so far."""
        *lines, _unfinished = self._audit_log.read_bytes().split(b"\n")
        return [event for event in map(orjson.loads, lines) if event["user"]["username"] == user]


@contextmanager
def running_cluster(home: Path, pods: int) -> Iterator[Cluster]:
    """With room for so many Pods."""
    policy, log = home / "audit-policy.json", home / "audit.log"
    rules = [{"level": "Metadata", "users": AUDITED}]
    policy.write_bytes(
        orjson.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
    )
    flags = (*_FLAGS, f"--audit-policy-file={policy}", f"--audit-log-path={log}")
    plane = ControlPlane(controllers=(), api_flags=flags)
    plane.api_server.tokens = {user: secrets.token_hex(16) for user in AUDITED}
    # Go would otherwise walk every Pod each two minutes, on the cores that are being measured.
    plane.api_server.variables = {"GOGC": "off", "GOMEMLIMIT": f"{500_000 + 45 * pods}KiB"}
    with plane:
        yield Cluster(plane, log)
