"""Credentials."""

import base64
import contextlib
from pathlib import Path

from adapters.errors import BadSetting

_MAX_SECRET_BYTES = 64 * 1024


def basic_auth(user: str, password: str) -> str:
    """The value of an Authorization header."""
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


class SecretFile:
    """One line of text that is read again when it changes, as a mounted Secret does.

    Safe on any thread.
    """

    def __init__(self, path: str, option: str) -> None:
        self._path = Path(path)
        try:
            self._known = self._version(), self._load()
        except OSError as error:
            raise BadSetting(f"{option} {path!r} cannot be read: {error.strerror}") from None
        except ValueError:
            raise BadSetting(f"{option} {path!r} must hold one line of text") from None

    def read(self) -> str:
        """While the file is missing or empty, as in mid-rotation, the last value stands."""
        with contextlib.suppress(OSError, ValueError):
            if (version := self._version()) != self._known[0]:
                self._known = version, self._load()
        return self._known[1]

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
