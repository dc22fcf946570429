"""Calls to one project of a service-center."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from adapters.core.coroutines import run_sync
from adapters.core.errors import Unavailable
from adapters.core.redaction import register_secret
from adapters.core.text import path_segment
from adapters.core.write_fence import Access, WriteFence
from adapters.http import LISTING_TIMEOUT, MIB, HttpClient, HttpRequest, Reply, SecretFile, Tls
from adapters.registries.decoding import decode
from adapters.registries.servicecomb.errors import ErrorCode, error_code
from adapters.registries.servicecomb.schema import TokenResponse

_UNAUTHORIZED, _FORBIDDEN = 401, 403
_LOGIN_PAUSE = 60.0
# The third wrong password within this time blocks the account, for the right one too.
_LOCKOUT_WINDOW = 15 * 60.0
_MAX_LISTING_BYTES = {("GET", "/microservices"): 24 * MIB, ("POST", "/instances/action"): 48 * MIB}


def _is_unauthenticated(reply: Reply) -> bool:
    return reply.status == _UNAUTHORIZED and error_code(reply) != ErrorCode.NO_SERVICE


class Account(NamedTuple):
    """A login for a service-center that has RBAC turned on."""

    name: str
    password: SecretFile


class ServiceCombClient:
    """An HTTP client for one project of a service-center. It is thread-safe.

    The constructor sends nothing, and raises BadSetting naming `option`.
    """

    def __init__(
        self,
        url: str,
        *,
        option: str,
        fence: WriteFence,
        project: str = "default",
        domain: str = "default",
        account: Account | None = None,
        tls: Tls | None = None,
        **limits: Any,
    ) -> None:
        """`limits` are those of HttpClient."""
        self._http = HttpClient(
            url, option=option, fence=fence, tls=tls, headers={"X-Domain-Name": domain}, **limits
        )
        self._root = f"/v4/{path_segment(project)}/registry"
        self._login = _Login(self._http, account) if account else None

    def request(self, method: str, path: str, **options: Any) -> Reply:
        return run_sync(self.arequest(method, path, **options))

    async def arequest(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        json: Any = None,
        access: Access | None = None,
        per_record: bool = False,
    ) -> Reply:
        """`path` follows /v4/<project>/registry. Failing to authenticate raises Unavailable."""
        listing_bytes = _MAX_LISTING_BYTES.get((method, path))

        def prepare(token: str | None) -> HttpRequest:
            headers = {"Authorization": f"Bearer {token}"} if token else None
            return self._http.prepare(
                method,
                self._root + path,
                query=query,
                json=json,
                headers=headers,
                access=access,
                per_record=per_record,
                timeout=LISTING_TIMEOUT if listing_bytes else None,
                max_bytes=listing_bytes or MIB,
            )

        token = self._login.token() if self._login else None
        reply = await prepare(token)
        if self._login and _is_unauthenticated(reply):
            reply = await prepare(self._login.token(expired=token))
        if _is_unauthenticated(reply):
            raise reply.unexpected("check --servicecomb-user and --servicecomb-password-file")
        if reply.status == 404:
            raise reply.unexpected("give the server's own address, like http://host:30100")
        return reply

    def close(self) -> None:
        self._http.close()


class _Login:
    """One token for all callers, kept until the server refuses it.

    Logging in blocks, even in a coroutine: several wrong passwords at once would lock us out.
    """

    def __init__(self, http: HttpClient, account: Account) -> None:
        self._http = http
        self._account = account
        self._lock = threading.Lock()
        self._token: str | None = None
        self._refused_password = ""
        self._refused_until = -math.inf
        self._refusal = ""

    def token(self, expired: str | None = None) -> str:
        with self._lock:
            if self._token is None or self._token == expired:
                self._token = None
                self._token = self._log_in()
            register_secret(self._token)
            return self._token

    def _log_in(self) -> str:
        password = self._account.password.read()
        if password == self._refused_password and time.monotonic() < self._refused_until:
            raise Unavailable(self._refusal)
        credentials = {"name": self._account.name, "password": password}
        reply = self._http.request("POST", "/v4/token", json=credentials, access=Access.READ)
        bare = reply._replace(body=b"")  # Its body may hold the token, or quote the password.
        if reply.status == 200:
            try:
                return decode(reply, TokenResponse, "a token").token
            except Unavailable:
                raise bare.unexpected("that is not a token") from None
        if not 400 <= reply.status < 500:
            raise bare.unexpected()
        wrong_again = reply.status == _UNAUTHORIZED and password == self._refused_password
        self._refused_password = password
        self._refused_until = time.monotonic() + (_LOCKOUT_WINDOW if wrong_again else _LOGIN_PAUSE)
        self._refusal = str(bare.unexpected(_login_fix(reply.status)))
        raise Unavailable(self._refusal)


def _login_fix(status: int) -> str:
    if status == _FORBIDDEN:
        return "the account is blocked for a while, after too many wrong passwords"
    if status == 404:
        return "this server has no login: check the URL, or drop --servicecomb-user"
    return "check --servicecomb-user and --servicecomb-password-file"
