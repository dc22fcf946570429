"""A server's URL as an option gives it, checked before the first call."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from requests.utils import requote_uri
from urllib3.util import parse_url

from adapters.core.errors import BadSetting
from adapters.core.text import unquoted
from adapters.http.secret import basic_auth


@dataclass(frozen=True)
class ServerUrl:
    """A server's URL. Its login is kept apart, so that the URL is safe to log."""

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
        return cls(server.url, requote_uri(parts.path.rstrip("/")), authorization)

    def __str__(self) -> str:
        return self.origin + self.path


def _without_secrets(broken_url: str) -> str:
    """Anything before its last @ may be a password, and anything after its first ? or # a token."""
    start = broken_url.rfind("@") + 1
    return ("***@" if start else "") + re.split("[?#]", broken_url)[0][start:]
