"""What to say when a call brings no usable reply."""

import http.client
import ssl
from collections.abc import Iterator

from urllib3 import exceptions

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import printable

NETWORK_ERRORS = (exceptions.HTTPError, OSError)  # Every error of requests is an OSError.

# The same words for the same fault, whichever transport met it.
ALL_BUSY = "every connection is busy"
BAD_HEADER = "a header holds a forbidden character"  # Not quoted: it may be a token.
BROKEN_GZIP = "the reply is broken gzip"
CUT_SHORT = "the reply was cut short (IncompleteRead)"
TIMED_OUT = "timed out"


class ReplyTooLarge(Unavailable):
    """A reply was over its limit. Asking for the same again will not help; asking for less may."""


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then each one that it wraps, down to the system's own."""
    yield error
    for inner in (*error.args, error.__cause__):
        if isinstance(inner, BaseException):
            yield from causes(inner)
            return


def explain(error: BaseException) -> str:
    """One line, with the same words for the same fault, so that a repeat is not logged as new."""
    chain = list(causes(error))
    through_proxy = any(isinstance(cause, exceptions.ProxyError) for cause in chain)
    known = next(filter(None, map(_wording, chain)), None)
    said = getattr(chain[-1], "strerror", None) or str(chain[-1]) or type(chain[-1]).__name__
    return ("the proxy: " if through_proxy else "") + printable(redacted(known or said)[:200])


def untrusted(reason: object) -> str:
    return f"its certificate is not trusted ({reason}): check the CA and the host"


def _wording(error: BaseException) -> str | None:
    match error:
        case exceptions.EmptyPoolError():
            return ALL_BUSY
        case exceptions.DecodeError():
            return BROKEN_GZIP
        case http.client.IncompleteRead():
            return CUT_SHORT
        case TimeoutError():
            return TIMED_OUT
        case ssl.SSLCertVerificationError():
            return untrusted(getattr(error, "verify_message", error))
    return None
