"""Where the API server is and how to prove who we are, kept fresh while we run.

A kubeconfig or the Pod's service account comes in; an ApiSession for `client` goes out.
"""

import contextlib
import logging
import math
import os
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config
from urllib3.util import parse_url

from adapters.core.errors import BadSetting, Unavailable
from adapters.core.redaction import redacted, register_secret, shown_path
from adapters.core.text import printable
from adapters.core.threads import MonitoredThread
from adapters.http import basic_auth
from adapters.kube.auth import kubeconfig, oidc
from adapters.kube.auth.exec_plugin import TERMINAL_TIMEOUT, ExecPlugin
from adapters.kube.auth.kubeconfig import Cluster, KubeContext, User
from adapters.kube.proxy import is_loopback
from adapters.kube.route import route_to
from adapters.kube.session import ApiSession

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path(incluster_config.SERVICE_TOKEN_FILENAME).parent

_HOME_KUBECONFIG = "~/.kube/config"
_REFRESH_SECONDS = 60.0
_RETRY_SECONDS = 5.0
_HUNG_SECONDS = TERMINAL_TIMEOUT + _RETRY_SECONDS


class Credentials:
    """The current ApiSession, which is replaced when its credentials expire or are refused.

    Making one checks the files, and runs and sends nothing. Safe on any thread.
    """

    def __init__(self, kubeconfig: str | None, context: str | None, server: str | None) -> None:
        self._context_name = context or None
        self._server = server and _checked_url(server, "--kube-server")
        is_named = kubeconfig or context or _existing(os.environ.get("KUBECONFIG", ""))
        self.in_cluster = not is_named and _is_in_pod()
        self._paths = (
            [] if self.in_cluster else _find(kubeconfig, needed=bool(context or not server))
        )
        self._origin = f"kubeconfig {os.pathsep.join(map(str, self._paths))}"
        if not self._paths:
            self._origin = "the Pod's service account" if self.in_cluster else "--kube-server"
        self.namespace = "default"
        self.host = ""
        self._piped: KubeContext | None = None
        self._oidc = oidc.OidcSession()
        self._lock = threading.Lock()
        self._session: ApiSession | None = None
        self._stale_at = -math.inf
        self._loading: Future[ApiSession] | None = None
        self._loading_since = -math.inf
        self._load(offline=True)

    def session(self, timeout: float) -> ApiSession:
        """The session to use now. An expired one stays in use while its successor is loaded."""
        with self._lock:
            session, now = self._session, time.monotonic()
            if session and now < self._stale_at:
                return session
            if self._loading is None or now - self._loading_since >= self._pause(self._loading):
                self._loading, self._loading_since = Future(), now
                # A plugin may take longer than any caller can wait.
                MonitoredThread("credentials", partial(self._reload, self._loading)).start()
            loading = self._loading
        try:
            return session or loading.result(timeout)
        except TimeoutError:
            raise Unavailable(
                f"the credential plugin or identity provider of {self._origin} does not answer"
            ) from None

    def discard(self, refused: ApiSession) -> None:
        with self._lock:
            if self._session is refused:
                self._session = None

    def expire(self, session: ApiSession) -> None:
        """Has the files read again soon. Unlike `discard`, it makes no request wait for that."""
        with self._lock:
            if self._session is session:
                self._stale_at = -math.inf

    def _pause(self, latest: Future[ApiSession]) -> float:
        """The least time from the start of the latest load to the next."""
        if not latest.done():
            return _HUNG_SECONDS
        return _RETRY_SECONDS if self._session else 0.0

    def _reload(self, loading: Future[ApiSession]) -> None:
        try:
            session, lifetime = self._load(offline=False)
        except Exception as error:
            loading.set_exception(
                Unavailable(str(error)) if isinstance(error, BadSetting) else error
            )
            return
        with self._lock:
            self._session, self._stale_at = session, time.monotonic() + lifetime
            loading.set_result(session)

    def _load(self, *, offline: bool) -> tuple[ApiSession, float]:
        """A new session, and the seconds until it should be replaced."""
        try:
            context = self._read()
            self._pin_host(context.cluster)
            self.namespace = context.namespace or self.namespace
            if context.missing_user and self.host.startswith("https:"):
                raise BadSetting(f"the user {context.missing_user!r} is not defined")
            if offline:
                self._warn_of(context)
            if self._is_exposed():
                context = replace(context, user=User())
            return self._connect(context, offline=offline)
        except (BadSetting, ConfigException) as error:
            fault = str(error).rstrip(".")
        except OSError as error:
            fault = f"{error.filename or 'a file'}: {error.strerror}"
        except ValueError:  # Its text may quote a secret.
            fault = "a value holds a stray character"
        advice = "; fix it, or name another with --kubeconfig" if self._paths else ""
        raise BadSetting(printable(redacted(f"{self._origin} cannot be used: {fault}{advice}")))

    def _read(self) -> KubeContext:
        if self.in_cluster:
            return _service_account()
        if self._piped:
            return self._piped
        context = kubeconfig.load(self._paths, self._context_name, needs_server=not self._server)
        # A later `kubectl config use-context` must not move a running mirror to another cluster.
        self._context_name = context.name
        if any(path.is_fifo() for path in self._paths):  # As in `--kubeconfig <(...)`.
            self._piped = context
        return context

    def _pin_host(self, cluster: Cluster) -> None:
        host = self._server or _checked_url(cluster.server, "its server")
        if self.host not in ("", host):
            raise BadSetting(f"it now names {host}, and only a restart leaves {self.host}")
        self.host = host

    def _is_exposed(self) -> bool:
        """Whether a kubeconfig's credentials would cross a network unencrypted."""
        server = parse_url(self.host)
        return bool(self._paths) and server.scheme == "http" and not is_loopback(server)

    def _warn_of(self, context: KubeContext) -> None:
        """Logs the mistakes that kubectl ignores silently."""
        for field in context.unknown_fields:
            log.warning("kubeconfig field unknown", extra={"field": field})
        if self._is_exposed() and context.user != User(context.user.name):
            log.warning("credentials not sent over http", extra={"server": self.host})

    def _connect(self, context: KubeContext, *, offline: bool) -> tuple[ApiSession, float]:
        cluster, user = replace(context.cluster, server=self.host), context.user
        token, certificate, key = user.current_token(), user.certificate, user.key
        has_files = user.token_file or isinstance(certificate, Path)
        lifetime = _REFRESH_SECONDS if has_files else math.inf
        # As in kubectl, what the file states outright comes before what would have to be fetched.
        if user.plugin and not (token or user.username or certificate):
            plugin = ExecPlugin(user.plugin, cluster)
            if not offline:
                token, certificate, key, expires_at = plugin.run()
                lifetime = expires_at - time.time() - _REFRESH_SECONDS
        elif user.auth_provider and not (token or user.username):
            oidc.checked(user.auth_provider)
            if not offline:
                token, token_lifetime = self._oidc.id_token(user.name, user.auth_provider)
                lifetime = min(lifetime, token_lifetime)
        headers = list(context.impersonation)
        if token:
            headers.append(("Authorization", _bearer(token)))
        elif user.username:
            headers.append(("Authorization", basic_auth(user.username, user.password)))
        pair = (certificate, key) if certificate and key else None
        if cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        return ApiSession(route_to(cluster, pair), headers), lifetime


def _is_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(  # noqa: PTH110
        SERVICE_ACCOUNT / "token"  # Unlike Path.exists, this never raises.
    )


def _service_account() -> KubeContext:
    token, authority, found = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt", Configuration()
    incluster_config.InClusterConfigLoader(str(token), str(authority)).load_and_set(found)
    namespace = ""
    with contextlib.suppress(OSError):
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return KubeContext("", namespace, Cluster(found.host, authority), User(token_file=token))


def _existing(named: str) -> list[Path]:
    """The files that exist, of a list in the form of KUBECONFIG."""
    names = [named] if os.path.exists(named) else named.split(os.pathsep)  # noqa: PTH110
    found = filter(os.path.exists, map(os.path.expanduser, names))
    return list(dict.fromkeys(Path(name).absolute() for name in found))


def _find(kubeconfig: str | None, *, needed: bool) -> list[Path]:
    named = kubeconfig or os.environ.get("KUBECONFIG") or _HOME_KUBECONFIG
    found = _existing(named)
    # The likeliest mistake puts a kubeconfig's content, with its secrets, where its path belongs.
    shown = shown_path(named)
    if kubeconfig and not found:
        raise BadSetting(f"--kubeconfig {shown} does not exist: check the path")
    if needed and not found:
        raise BadSetting(
            f"no cluster is configured: {shown} does not exist and there is no Pod's service "
            "account; name a file with --kubeconfig"
        )
    return found


def _checked_url(text: str, origin: str) -> str:
    """The error does not quote it: nobody can tell where a password ends in a broken URL."""
    if "@" in text:
        raise BadSetting(f"{origin} must not hold a login: give that as a kubeconfig's user")
    with contextlib.suppress(ValueError):
        url = parse_url(text.strip())
        if url.scheme in ("http", "https") and url.host and not (url.query or url.fragment):
            return url.url.rstrip("/")
    raise BadSetting(f"{origin} must be a URL like https://host:6443")


def _bearer(token: str) -> str:
    register_secret(token)
    if not (token.isascii() and token.isprintable()):
        raise BadSetting("its token holds a line break or another stray character")
    return f"Bearer {token}"
