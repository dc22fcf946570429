"""Calls to Consul's HTTP API, with the credentials that its own command would use."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from adapters.core.errors import BadSetting, Unavailable
from adapters.core.redaction import register_secret
from adapters.core.text import parse_bool, unquoted
from adapters.core.write_fence import Access, WriteFence
from adapters.http import LISTING_TIMEOUT, MIB, HttpClient, Reply, SecretFile, Tls, basic_auth
from adapters.registries.consul.schema import TagsByService
from adapters.registries.decoding import decode

_API_ROOT = re.compile(r"(?<!/)/v1/?$")
_TOKEN_HINT = "--consul-token-file or CONSUL_HTTP_TOKEN"
# By the first two segments of the path. The largest are read one at a time.
_MAX_REPLY_BYTES = {
    "health/state": 48 * MIB,
    "agent/services": 24 * MIB,
    "agent/checks": 24 * MIB,
    "health/service": 24 * MIB,
    "catalog/service": 12 * MIB,
    "catalog/services": 12 * MIB,
    "catalog/nodes": 12 * MIB,
    "txn": 3 * MIB,
}
_MAX_STREAMED_BYTES = 512 * MIB


@dataclass(frozen=True)
class ConsulAccess:
    """The token, login and TLS settings for Consul, whichever address is called."""

    token: str | None = field(default=None, repr=False)
    token_file: SecretFile | None = None  # Wins over `token`.
    authorization: str | None = field(default=None, repr=False)
    tls: Tls = Tls("--consul")  # noqa: RUF009 (it is immutable)
    default_scheme: str = "http"

    @classmethod
    def resolve(
        cls,
        environ: Mapping[str, str],
        *,
        token_file: str | None = None,
        ca_file: str | None = None,
        cert_file: str | None = None,
        key_file: str | None = None,
    ) -> "ConsulAccess":
        """The options, with Consul's usual variables for those not given. Raises BadSetting."""

        def variable(name: str) -> str | None:
            return unquoted(environ.get(name, "")) or None

        token = variable("CONSUL_HTTP_TOKEN")
        if token and not (token.isascii() and token.isprintable()):
            raise BadSetting("CONSUL_HTTP_TOKEN must hold one line of ASCII text")
        register_secret(token or "")
        secret = None
        if token_file:
            secret = SecretFile(token_file, "--consul-token-file")
        elif path := variable("CONSUL_HTTP_TOKEN_FILE"):
            secret = SecretFile(path, "CONSUL_HTTP_TOKEN_FILE")
        try:
            use_tls = parse_bool(variable("CONSUL_HTTP_SSL") or "false")
        except ValueError as error:
            raise BadSetting(f"CONSUL_HTTP_SSL cannot be used: {error}") from None
        user, _, password = (variable("CONSUL_HTTP_AUTH") or "").partition(":")
        return cls(
            token=token,
            token_file=secret,
            authorization=basic_auth(user, password) if user else None,
            tls=Tls(
                "--consul",
                ca_file or variable("CONSUL_CACERT"),
                cert_file or variable("CONSUL_CLIENT_CERT"),
                key_file or variable("CONSUL_CLIENT_KEY"),
                variable("CONSUL_TLS_SERVER_NAME"),
            ),
            default_scheme="https" if use_tls else "http",
        )


class ConsulClient:
    """An HTTP client for one Consul address. It is thread-safe.

    The constructor sends nothing, and raises BadSetting naming `option`. Consul resets a client's
    201st connection, idle ones included, so all calls share a small pool.
    """

    def __init__(
        self,
        url: str,
        *,
        option: str,
        fence: WriteFence,
        access: ConsulAccess | None = None,
        datacenter: str | None = None,
        connections: int = 8,
        timeout: float = 5.0,
    ) -> None:
        self._timeout = timeout
        self._access = access = access or ConsulAccess()
        self._datacenter = {"dc": datacenter} if datacenter else {}
        url = _API_ROOT.sub("", unquoted(url))
        self._http = HttpClient(
            url if "://" in url else f"{access.default_scheme}://{url}",
            option=option,
            fence=fence,
            tls=access.tls,
            headers={"Authorization": access.authorization} if access.authorization else None,
            connections=connections,
            timeout=timeout,
        )
        self.url = self._http.url

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        json: Any = None,
        access: Access | None = None,
        timeout: float | None = None,
        per_record: bool = False,
        consume: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """`path` follows `/v1`. A token that Consul does not know raises Unavailable."""
        secret = self._access.token_file
        token = secret.read() if secret else self._access.token
        max_bytes = _MAX_REPLY_BYTES.get("/".join(path.split("/")[1:3]), MIB)
        reply = self._http.request(
            method,
            f"/v1{path}",
            query={**self._datacenter, **(query or {})},
            json=json,
            headers={"X-Consul-Token": token} if token else None,
            access=access,
            per_record=per_record,
            timeout=max(timeout or 0, self._timeout),
            max_bytes=_MAX_STREAMED_BYTES if consume else max_bytes,
            consume=consume,
        )
        if reply.status == 403 and b"ACL not found" in reply.body:
            raise Unavailable(
                f"Consul at {self.url} does not know the ACL token: check {_TOKEN_HINT}"
            )
        return reply

    def get(
        self,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        timeout: float = LISTING_TIMEOUT,
        per_record: bool = False,
        consume: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Anything but 200 raises Unavailable. `consume` reads the reply as it arrives."""
        reply = self.request(
            "GET", path, query=query, timeout=timeout, per_record=per_record, consume=consume
        )
        if reply.status == 403:
            raise reply.unexpected(f"grant the right to the token in {_TOKEN_HINT}")
        if reply.status != 200:
            raise reply.unexpected()
        return reply

    def require_visible_services(self) -> Collection[str]:
        """The service names that the token may read. Raises Unavailable if there are none.

        Call this before trusting an empty list, which is also how Consul denies a read. Every
        catalog holds the service `consul`, so a token that sees no service lacks rights.
        """
        if not (
            names := decode(self.get("/catalog/services"), TagsByService, "a list of services")
        ):
            raise self.acl_error(
                "every service", 'read on service_prefix "" or on service "consul"'
            )
        return names.keys()

    def acl_error(self, hidden: str, right: str) -> Unavailable:
        return Unavailable(
            f"an ACL of Consul at {self.url} hides {hidden}: grant {right} to the token in "
            f"{_TOKEN_HINT}"
        )

    def close(self) -> None:
        self._http.close()
