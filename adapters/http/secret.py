"""Credentials: a login as a header, and a secret in a file."""

import base64
import contextlib
from pathlib import Path

from adapters.core.errors import BadSetting
from adapters.core.redaction import register_secret, shown_path

_MAX_SECRET_BYTES = 64 * 1024


def basic_auth(user: str, password: str) -> str:
    """The value of an Authorization header. From now on, logs hide the login."""
    pair = f"{user}:{password}"
    encoded = base64.b64encode(pair.encode(errors="surrogateescape")).decode()
    for secret in (pair, encoded, password or user):  # A name by itself is a token.
        register_secret(secret)
    return f"Basic {encoded}"


class SecretFile:
    """A file with a one-line secret. It is read again when it changes, as a mounted Secret does.

    Logs hide each value that it has read. Safe on any thread.
    """

    def __init__(self, path: str, option: str) -> None:
        self._path = Path(path)
        try:
            self._known = self._version(), self._load()
        except OSError as error:
            shown = shown_path(path)
            raise BadSetting(f"{option} {shown} cannot be read: {error.strerror}") from None
        except ValueError:
            raise BadSetting(f"{option} {path!r} must hold one line of text") from None
        register_secret(self._known[1])

    def read(self) -> str:
        """While the file is missing or empty, as in mid-rotation, this returns the last value."""
        with contextlib.suppress(OSError, ValueError):
            if (version := self._version()) != self._known[0]:
                self._known = version, self._load()
        secret = self._known[1]
        register_secret(secret)
        return secret

    def _version(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _load(self) -> str:
        with self._path.open("rb") as file:
            content = file.read(_MAX_SECRET_BYTES + 1)
        secret = content.decode("utf-8-sig").strip()
        if not secret or not secret.isprintable() or len(content) > _MAX_SECRET_BYTES:
            raise ValueError
        return secret
