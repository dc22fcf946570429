"""Which certificates we trust, and which one we present."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from urllib3.util import create_urllib3_context

from adapters.core.errors import BadSetting
from adapters.core.redaction import shown_path


class TlsSettings(Protocol):
    """The TLS settings for one server, from command-line options or from a kubeconfig."""

    @property
    def server_name(self) -> str | None:
        """The name that the server's certificate must hold, if it is not the URL's host."""

    def context(self, *, anonymous: bool = False) -> ssl.SSLContext:
        """For a new connection. An `anonymous` one, for a proxy, has no client certificate."""


def client_context() -> ssl.SSLContext:
    """A context with no CA yet, which verifies the chain and the name as Go does."""
    context = create_urllib3_context()
    # From Python 3.13 on, the default also demands key identifiers, which many older CAs lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA need not be a root.
    return context


@dataclass(frozen=True)
class Tls:
    """TLS settings in PEM files. Each new connection reads them, so they can be rotated."""

    prefix: str = ""  # Of their options: "--eureka" for --eureka-ca-file, -cert-file, -key-file.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None  # Default: inside `cert_file`.
    server_name: str | None = None  # What its certificate must name. Default: the URL's host.

    def context(self, *, anonymous: bool = False) -> ssl.SSLContext:
        context = client_context()
        if self.ca_file and Path(self.ca_file).is_dir():  # REQUESTS_CA_BUNDLE may name a folder.
            context.load_verify_locations(capath=self.ca_file)
        else:
            context.load_verify_locations(self.ca_file)
        if self.cert_file and not anonymous:
            context.load_cert_chain(self.cert_file, self.key_file or None, password="")
        return context

    def check(self) -> None:
        """Raises BadSetting, which names the option of the file that cannot be used."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ca_file:
            with self._checking("ca", self.ca_file, "it holds no PEM certificate"):
                context.load_verify_locations(self.ca_file)
        if self.key_file and not self.cert_file:
            raise BadSetting(f"{self.prefix}-key-file needs {self.prefix}-cert-file too")
        if not self.cert_file:
            return
        with self._checking("cert", self.cert_file, "it holds no PEM certificate"):
            context.load_verify_locations(self.cert_file)
        kind, path = ("key", self.key_file) if self.key_file else ("cert", self.cert_file)
        fix = f"give the certificate's own key, in PEM and unencrypted, as {self.prefix}-key-file"
        with self._checking(kind, path, fix):
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.cert_file, self.key_file or None, password="")

    @contextmanager
    def _checking(self, kind: str, path: str, fault: str) -> Iterator[None]:
        option = f"{self.prefix}-{kind}-file {shown_path(path)}"
        try:
            Path(path).open("rb").close()
            yield
        except ssl.SSLError:
            raise BadSetting(f"{option} cannot be used: {fault}") from None
        except OSError as error:
            raise BadSetting(f"{option} cannot be read: {error.strerror}") from None
