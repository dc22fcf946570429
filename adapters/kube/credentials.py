"""Where the API server is and how to prove who we are, as the `kubernetes` client reads them."""

import contextlib
import ipaddress
import math
import os
import ssl
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import urllib3
import yaml
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import ConfigException, incluster_config, kube_config

from adapters.errors import BadSetting, Unavailable
from adapters.redaction import redacted

SERVICE_ACCOUNT = Path(incluster_config.SERVICE_TOKEN_FILENAME).parent

_HOME_KUBECONFIG = "~/.kube/config"
_REFRESH_SECONDS = 60.0
_RETRY_SECONDS = 5.0
_HUNG_SECONDS = 60.0
_KEPT_CONNECTIONS = 16


class Transport(NamedTuple):
    pool: urllib3.PoolManager
    headers: dict[str, str]
    stale_at: float  # On the monotonic clock.


class _OfflineLoader(kube_config.KubeConfigLoader):
    """Checks a kubeconfig without running its plugin or calling its identity provider."""

    def _load_from_exec_plugin(self) -> None:
        return

    def _load_auth_provider_token(self) -> None:
        return


class Credentials:
    """Making one checks the files and sends nothing. Safe on any thread."""

    def __init__(self, kubeconfig: str | None, context: str | None, server: str | None) -> None:
        self._context = context
        self._server = server and _checked_url(server, "--kube-server")
        self.in_cluster = not (kubeconfig or context) and _is_in_pod()
        self._paths = (
            "" if self.in_cluster else _find(kubeconfig, needed=bool(context or not server))
        )
        self.namespace = "default"
        self.host = ""
        self._lock = threading.Lock()
        self._transport: Transport | None = None
        self._loading: Future[Transport] | None = None
        self._loading_since = -math.inf
        self._load(offline=True)

    def transport(self, timeout: float) -> Transport:
        """Credentials that are merely old stay in use while new ones are fetched."""
        with self._lock:
            transport, now = self._transport, time.monotonic()
            if transport and now < transport.stale_at:
                return transport
            if self._loading is None or now - self._loading_since >= self._patience(self._loading):
                self._loading, self._loading_since = Future(), now
                # The client runs a plugin with no time limit, so no caller's thread may do it.
                threading.Thread(
                    target=self._reload, args=[self._loading], name="credentials", daemon=True
                ).start()
            loading = self._loading
        try:
            return transport or loading.result(timeout)
        except TimeoutError:
            raise Unavailable(f"the credential plugin in {self._paths} does not answer") from None

    def discard(self, refused: Transport) -> None:
        with self._lock:
            if self._transport is refused:
                self._transport = None

    def _patience(self, latest: Future[Transport]) -> float:
        """The least time from the start of the latest load to the next."""
        if not latest.done():
            return _HUNG_SECONDS
        return _RETRY_SECONDS if self._transport else 0.0

    def _reload(self, loading: Future[Transport]) -> None:
        try:
            transport = self._load(offline=False)
        except BadSetting as error:
            loading.set_exception(Unavailable(str(error)))
            return
        with self._lock:
            self._transport = transport
            loading.set_result(transport)

    def _load(self, *, offline: bool) -> Transport:
        configuration = Configuration()
        try:
            lifetime = math.inf
            if self.in_cluster:
                lifetime = self._read_service_account(configuration)
            elif self._paths:
                lifetime = self._read_kubeconfig(configuration, offline=offline)
            configuration.refresh_api_key_hook = None  # It would undo the choice of server.
            self._settle_host(configuration)
            _check_certificates(configuration)
            configuration.connection_pool_maxsize = _KEPT_CONNECTIONS
            pool = RESTClientObject(configuration).pool_manager
            return Transport(pool, _authorization(configuration), time.monotonic() + lifetime)
        except Exception as error:  # The client checks little, so a bad file can raise anything.
            origin = "the Pod's service account" if self.in_cluster else f"kubeconfig {self._paths}"
            raise BadSetting(
                f"{origin} cannot be used: {_fault(error)}; mend it, or name another with "
                "--kubeconfig"
            ) from None

    def _read_service_account(self, configuration: Any) -> float:
        incluster_config.InClusterConfigLoader(
            str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt")
        ).load_and_set(configuration)
        with contextlib.suppress(OSError):
            self.namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip() or self.namespace
        return _REFRESH_SECONDS

    def _read_kubeconfig(self, configuration: Any, *, offline: bool) -> float:
        merger = kube_config.KubeConfigMerger(self._paths)
        if merger.config is None:
            raise BadSetting("it no longer exists")
        new_loader: Any = _OfflineLoader if offline else kube_config.KubeConfigLoader
        loader = new_loader(
            merger.config, active_context=self._chosen_context(merger), config_base_path=None
        )
        loader.load_and_set(configuration)
        # A later `kubectl config use-context` must not move a running mirror to another cluster.
        self._context = loader.current_context["name"]
        context = loader.current_context["context"]
        self.namespace = context.get("namespace") or self.namespace
        if not (self._server or hasattr(loader, "host")):
            raise BadSetting(f"the cluster of context {self._context!r} has no server")
        user = merger.config["users"].get_with_name(context.get("user"), safe=True)
        has_plugin = user is not None and "exec" in (user.safe_get("user") or ())
        if has_plugin and not (offline or configuration.api_key or configuration.cert_file):
            raise BadSetting("its credential plugin failed")  # The client would go on without.
        expiry = getattr(loader, "expiry", None)
        return expiry.timestamp() - time.time() - _REFRESH_SECONDS if expiry else math.inf

    def _chosen_context(self, merger: Any) -> str:
        # As with kubectl, the first file to choose wins. The client would take the last.
        current = (file.get("current-context") for file in merger.config_files.values())
        chosen = self._context or next(filter(None, current), None)
        known = [context["name"] for context in merger.config["contexts"]]
        if chosen not in known:
            lack = f"context {chosen!r}" if chosen else "current context"
            raise BadSetting(f"it has no {lack} (--context may be: {', '.join(known) or 'none'})")
        return str(chosen)

    def _settle_host(self, configuration: Any) -> None:
        host = self._server or _checked_url(configuration.host, "its server")
        if self.host not in ("", host):
            raise BadSetting(f"it now names {host}, and only a restart leaves {self.host}")
        self.host = configuration.host = host
        if _is_loopback(host) and configuration.proxy in os.environ.values():
            configuration.proxy = None  # As in kubectl, HTTPS_PROXY does not apply to loopback.


def _is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(  # noqa: PTH110
        SERVICE_ACCOUNT / "token"  # Unlike Path.exists, this never raises.
    )


def _find(kubeconfig: str | None, *, needed: bool) -> str:
    """The kubeconfig files that exist, joined as in KUBECONFIG."""
    named = kubeconfig or os.environ.get("KUBECONFIG") or _HOME_KUBECONFIG
    paths = (os.path.expanduser(path) for path in named.split(os.pathsep))  # noqa: PTH111
    found = os.pathsep.join(filter(os.path.exists, paths))
    if kubeconfig and not found:
        raise BadSetting(f"--kubeconfig {kubeconfig} does not exist: check the path")
    if needed and not found:
        raise BadSetting(
            f"no cluster is configured: {named} does not exist and there is no Pod's service "
            "account; name a file with --kubeconfig"
        )
    return found


def _checked_url(text: str, origin: str) -> str:
    with contextlib.suppress(ValueError):
        url = urllib3.util.parse_url(text)
        if url.scheme in ("http", "https") and url.host and not (url.auth or url.query):
            return url.url.rstrip("/")
    raise BadSetting(f"{origin} {redacted(text)!r} must be a URL like https://host:6443")


def _is_loopback(url: str) -> bool:
    host = (urllib3.util.parse_url(url).host or "").strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_certificates(configuration: Any) -> None:
    """urllib3 would read them only on connecting, and report them as a network failure."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if configuration.ssl_ca_cert:
            context.load_verify_locations(configuration.ssl_ca_cert)
    except OSError:
        raise BadSetting("its certificate-authority is not a readable PEM certificate") from None
    try:
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    except OSError:
        raise BadSetting("its client-certificate and client-key are not a PEM pair") from None


def _authorization(configuration: Any) -> dict[str, str]:
    token = configuration.auth_settings().get("BearerToken", {}).get("value", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise BadSetting("its token holds a line break or another stray character")
    return {"Authorization": token} if token else {}


def _fault(error: Exception) -> str:
    """Never quotes the file, which holds secrets."""
    if isinstance(error, BadSetting):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'a file'}: {error.strerror}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, ConfigException):
        # The client names a faulty entry by printing all of it, from its opening brace.
        return " ".join(str(error).partition("{")[0].split()).rstrip("/.")
    return "it is not laid out as a kubeconfig"
