"""HTTP for registries and for the API server: routes, connections, limits, replies and errors."""

from adapters.http.body import MIB
from adapters.http.client import LISTING_TIMEOUT, HttpClient
from adapters.http.reply import Reply
from adapters.http.request import HttpRequest
from adapters.http.secret import SecretFile, basic_auth
from adapters.http.tls import Tls
from adapters.http.url import ServerUrl

__all__ = [
    "LISTING_TIMEOUT",
    "MIB",
    "HttpClient",
    "HttpRequest",
    "Reply",
    "SecretFile",
    "ServerUrl",
    "Tls",
    "basic_auth",
]
