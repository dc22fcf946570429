"""The one HTTP client for every registry."""

from adapters.http.body import MIB
from adapters.http.client import HttpClient
from adapters.http.reply import Reply
from adapters.http.secret import SecretFile, basic_auth
from adapters.http.settings import ServerUrl, Tls

__all__ = ["MIB", "HttpClient", "Reply", "SecretFile", "ServerUrl", "Tls", "basic_auth"]
