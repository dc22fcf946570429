"""A server's URL and certificates, checked before the first call."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from urllib3.util import parse_url

from adapters.core.errors import BadSetting
from adapters.core.redaction import shown_path
from adapters.core.text import unquoted
from adapters.http.secret import basic_auth


@dataclass(frozen=True)
class ServerUrl:
    origin: str  # Scheme, host and port.
    path: str  # Without a slash at its end, so it may be empty.
    authorization: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: str, option: str) -> "ServerUrl":
        text = unquoted(text)
        try:
            return cls._parse(text)
        except ValueError as error:
            raise BadSetting(
                f"{option} {_without_secrets(text)!r} cannot be used: {error}"
            ) from None

    @classmethod
    def _parse(cls, text: str) -> "ServerUrl":
        if not text.lower().startswith(("http://", "https://")):
            raise ValueError("start it with http:// or https://")
        try:
            parts = urlsplit(text)
            server = parse_url(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
            usable = server.host and parts.port != 0 and text.isprintable() and " " not in text
        except ValueError:  # Its text may quote the password.
            usable = False
        if not usable or "@" in parts.path or "?" in text or "#" in text:
            raise ValueError(
                "write it like http://host:port/path, with any / ? # or space in a password "
                "percent-encoded"
            )
        authorization = None
        if parts.username is not None:
            authorization = basic_auth(unquote(parts.username), unquote(parts.password or ""))
        return cls(server.url, parts.path.rstrip("/"), authorization)

    def __str__(self) -> str:
        return self.origin + self.path


def _without_secrets(broken_url: str) -> str:
    """Anything before its last @ may be a password, and anything after its first ? or # a token."""
    start = broken_url.rfind("@") + 1
    return ("***@" if start else "") + re.split("[?#]", broken_url)[0][start:]


@dataclass(frozen=True)
class Tls:
    """PEM files. Each new connection reads them again, so they can be rotated in place."""

    prefix: str = ""  # Of their options: "--eureka" for --eureka-ca-file, -cert-file, -key-file.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None  # Default: inside `cert_file`.
    server_name: str | None = None  # What its certificate must name. Default: the URL's host.

    def check(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ca_file:
            with self._blaming("ca", self.ca_file, "it holds no PEM certificate"):
                context.load_verify_locations(self.ca_file)
        if self.key_file and not self.cert_file:
            raise BadSetting(f"{self.prefix}-key-file needs {self.prefix}-cert-file too")
        if not self.cert_file:
            return
        with self._blaming("cert", self.cert_file, "it holds no PEM certificate"):
            context.load_verify_locations(self.cert_file)
        kind, path = ("key", self.key_file) if self.key_file else ("cert", self.cert_file)
        mend = f"give the certificate's own key, in PEM and unencrypted, as {self.prefix}-key-file"
        with self._blaming(kind, path, mend):
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.cert_file, self.key_file or None, password="")

    @contextmanager
    def _blaming(self, kind: str, path: str, fault: str) -> Iterator[None]:
        option = f"{self.prefix}-{kind}-file {shown_path(path)}"
        try:
            Path(path).open("rb").close()
            yield
        except ssl.SSLError:
            raise BadSetting(f"{option} cannot be used: {fault}") from None
        except OSError as error:
            raise BadSetting(f"{option} cannot be read: {error.strerror}") from None
