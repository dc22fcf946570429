"""The one redaction that every output passes through."""

import re

_URL_CREDENTIALS = re.compile(r"(?<=://)(?:(?!://)\S)*@")
_secrets: set[str] = set()


def register_secret(secret: str) -> None:
    """From now on, `redacted` hides it."""
    _secrets.add(secret)


def redacted(text: str) -> str:
    """With the secrets that we hold, and the credentials of any URL, hidden."""
    for secret in tuple(_secrets):
        text = text.replace(secret, "***")
    return _URL_CREDENTIALS.sub("***@", text)
