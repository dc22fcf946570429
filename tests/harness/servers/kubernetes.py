"""A real control plane on loopback. It has no kubelet: tests write the status of Pods."""

import contextlib
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import tenacity
import trustme

from tests.harness.servers.base import Server, direct_session
from tests.harness.servers.tools import tool
from tests.harness.support.kube_api import KubeApi, write_kubeconfig
from tests.harness.support.ports import LOOPBACK, free_port

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
CONTROLLERS = ("endpointslice", "endpointslicemirroring", "garbagecollector", "namespace")
WORKLOAD_CONTROLLERS = (*CONTROLLERS, "deployment", "replicaset")
DUAL_STACK = "10.96.0.0/16,fd00:96::/112"


class Etcd(Server):
    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{LOOPBACK}:{free_port()}"
        self._peer_url = f"http://{LOOPBACK}:{free_port()}"

    def command(self):
        return [
            tool("etcd"),
            f"--data-dir={self.directory / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self._peer_url}",
            f"--initial-advertise-peer-urls={self._peer_url}",
            f"--initial-cluster=default={self._peer_url}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",  # The benchmark's Pods pass the default.
        ]

    def environment(self):
        return {}

    def ready(self) -> bool:
        with direct_session() as session:
            return session.get(f"{self.url}/health", timeout=5).ok


class ApiServer(Server):
    def __init__(self, etcd: Etcd, service_cidr: str, flags: Sequence[str] = ()) -> None:
        super().__init__()
        self._flags = flags
        self._etcd, self._service_cidr = etcd, service_cidr
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.admin_token = secrets.token_hex(16)
        self.tokens: dict[str, str] = {}
        """The token of each further user, by name. Read at every start."""

        self.variables: dict[str, str] = {}
        """Its environment."""

        self.authority = trustme.CA()
        """Also signs client certificates, whose common name is the user."""

        self.ca_file = self.directory / "ca.crt"
        self.authority.cert_pem.write_to_path(self.ca_file)
        certificate = self.authority.issue_cert(LOOPBACK, "localhost")
        certificate.cert_chain_pems[0].write_to_path(self.directory / "tls.crt")
        certificate.private_key_pem.write_to_path(self.directory / "tls.key")
        self.api = KubeApi(self.url, self.admin_token, self.ca_file)

    def command(self):
        users = [f"{token},{user},{user}" for user, token in self.tokens.items()]
        users.append(f"{self.admin_token},admin,admin,system:masters")
        (self.directory / "tokens.csv").write_text("\n".join(users))
        return [
            tool("kube-apiserver"),
            f"--etcd-servers={self._etcd.url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            f"--service-cluster-ip-range={self._service_cidr}",
            # Endpoints refuse the loopback address that it would publish for itself.
            "--endpoint-reconciler-type=none",
            # No controller makes the ServiceAccount that this plugin would ask of every Pod.
            "--disable-admission-plugins=ServiceAccount",
            # etcd 3.4 lacks the progress notifications that streamed lists need.
            "--feature-gates=WatchList=false",
            *self._flags,
        ]

    def environment(self):
        return self.variables

    def ready(self) -> bool:
        self.api.close()  # Connections to an earlier run are dead.
        with direct_session() as session:
            headers = {"Authorization": f"Bearer {self.admin_token}"}
            health = session.get(
                f"{self.url}/readyz", headers=headers, verify=self.ca_file, timeout=10
            )
        return health.ok and all(self.api.get("Namespace", n) for n in ("default", "kube-system"))


class ControllerManager(Server):
    def __init__(self, api: KubeApi, kubeconfig: Path, controllers: Sequence[str]) -> None:
        super().__init__()
        self._api, self._kubeconfig, self._controllers = api, kubeconfig, controllers

    def command(self):
        self._probe = f"probe-{secrets.token_hex(4)}"
        return [
            tool("kube-controller-manager"),
            f"--kubeconfig={self._kubeconfig}",
            f"--controllers={','.join(self._controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]

    def environment(self):
        return {}

    def ready(self) -> bool:
        """Once it has made a slice for a new Service."""
        name, namespace = self._probe, "kube-system"
        self._api.apply(
            {
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"clusterIP": "None", "selector": {"app": name}},
            }
        )
        if not self._api.list("EndpointSlice", namespace, f"kubernetes.io/service-name={name}"):
            return False
        self._api.delete("Service", name, namespace)
        return True


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(RuntimeError),
    stop=tenacity.stop_after_attempt(3),
    reraise=True,
)
def _start(server: Server) -> None:
    """Short of CPU, these servers miss deadlines of their own while starting, and exit."""
    server.start()


class ControlPlane:
    """etcd, kube-apiserver and kube-controller-manager, with RBAC and both IP families.

    Use it in a `with`. With no controllers it starts sooner, and only hand-written slices exist.
    """

    def __init__(
        self,
        controllers: Sequence[str] = CONTROLLERS,
        service_cidr: str = DUAL_STACK,
        api_flags: Sequence[str] = (),
    ) -> None:
        for program in PROGRAMS:
            tool(program)  # Raises Unavailable while there is still nothing to tidy up.
        self.etcd = Etcd()
        self.api_server = server = ApiServer(self.etcd, service_cidr, api_flags)
        self.url, self.port, self.ca_file = server.url, server.port, server.ca_file
        self.api, self.admin_token = server.api, server.admin_token
        self.controller_manager = (
            ControllerManager(self.api, self.kubeconfig(), controllers) if controllers else None
        )
        self._servers = [s for s in (self.etcd, server, self.controller_manager) if s]

    def kubeconfig(
        self,
        *,
        token: str | None = None,
        user: dict | None = None,
        server: str | None = None,
        namespace: str | None = None,
        path: Path | None = None,
    ) -> Path:
        """The administrator's, unless a token or a whole `user` entry is given.

        `server` may be a proxy's URL. Given an earlier file's `path`, it replaces that file.
        """
        return write_kubeconfig(
            path or self.api_server.directory / f"kubeconfig-{secrets.token_hex(4)}",
            server or self.url,
            {"token": token or self.admin_token} if user is None else user,
            self.ca_file,
            namespace,
        )

    def stop_api_server(self) -> None:
        # The controllers go too: they would back off for up to a minute before they noticed it.
        for server in reversed(self._servers[1:]):
            server.kill()

    def start_api_server(self) -> None:
        for server in self._servers[1:]:
            _start(server)

    def restart_api_server(self) -> None:
        """A watch from a version older than the last write then gets 410."""
        self.stop_api_server()
        self.start_api_server()

    def close(self) -> None:
        self.api.close()
        for server in reversed(self._servers):
            server.close()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            for server in self._servers:
                _start(server)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
