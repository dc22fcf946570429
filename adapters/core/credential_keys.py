"""Tells which labels and metadata may hold a credential, so that no flow copies them unasked."""

import functools
import re

from adapters.core.redaction import redacted

# Registries do hold credentials: Spring Boot Admin, for one, reads `user.password` from there.
_SECRET = re.compile(r"passw|secret|token|credential|(api|access|private)[-_.]?key", re.IGNORECASE)


def is_likely_credential(key: str, value: str) -> bool:
    """By its key, or because its value holds a login, a private key or a secret of our own."""
    return _names_a_secret(key) or redacted(value) != value


@functools.lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    return bool(_SECRET.search(key))
