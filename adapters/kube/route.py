"""Turns a kubeconfig's cluster into an HttpRoute: its proxy and its TLS settings."""

import contextlib
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path

import urllib3

from adapters.core.errors import BadSetting
from adapters.http.route import HttpRoute
from adapters.http.tls import client_context
from adapters.kube.auth.kubeconfig import Cluster
from adapters.kube.auth.kubeconfig_file import Pem, read_bytes
from adapters.kube.proxy import proxy_for


def route_to(cluster: Cluster, client_certificate: tuple[Pem, Pem] | None = None) -> HttpRoute:
    """Reads the certificates now. A fault raises BadSetting, or OSError for a file."""
    server = urllib3.util.parse_url(cluster.server)
    proxy = proxy_for(server, cluster.proxy_url)
    tls = _ClusterTls(cluster.tls_server_name or None)
    if server.scheme == "https":
        tls.for_server = _tls_context(cluster, client_certificate)
    if proxy and proxy.url.scheme == "https":
        tls.for_proxy = _tls_context(cluster, None)
    return HttpRoute(f"{server.scheme}://{server.netloc}", proxy, tls)


class _ClusterTls:
    for_server: ssl.SSLContext
    for_proxy: ssl.SSLContext

    def __init__(self, server_name: str | None) -> None:
        self.server_name = server_name

    def context(self, *, anonymous: bool = False) -> ssl.SSLContext:
        return self.for_proxy if anonymous else self.for_server


def _tls_context(cluster: Cluster, client_certificate: tuple[Pem, Pem] | None) -> ssl.SSLContext:
    context = client_context()
    if cluster.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    elif cluster.authority:
        pem = read_bytes(cluster.authority).decode("ascii", "ignore")
        try:
            context.load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError):
            raise BadSetting("its certificate-authority is not a PEM certificate") from None
    else:
        context.load_default_certs()
    if client_certificate:
        with _as_file(client_certificate[0]) as chain, _as_file(client_certificate[1]) as key:
            try:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(chain, key, password="")
            except ssl.SSLError:
                raise BadSetting(
                    "its client-certificate and client-key are not an unencrypted PEM pair"
                ) from None
    return context


@contextlib.contextmanager
def _as_file(pem: Pem) -> Iterator[Path]:
    """`ssl` takes a client's certificate and key only from files."""
    if isinstance(pem, Path):
        pem.open("rb").close()  # Its own error would not say which file it could not read.
        yield pem
        return
    with tempfile.NamedTemporaryFile() as file:
        file.write(pem)
        file.flush()
        yield Path(file.name)
