"""A kubeconfig's `oidc` auth-provider: an ID token, renewed with a refresh token.

A provider may accept each refresh token only once. So its successor is saved to the user's file,
where kubectl and our next start look for it.
"""

import base64
import contextlib
import fcntl
import logging
import math
import os
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode, urljoin

import orjson
from requests.models import REDIRECT_STATI
from urllib3.util import Url, parse_url

from adapters.core.errors import BadSetting, Unavailable, describe
from adapters.core.redaction import redacted, register_secret
from adapters.http import basic_auth
from adapters.http.body import MIB, Limits
from adapters.http.connections import pool_manager
from adapters.http.request import HttpRequest
from adapters.http.transports import RequestsTransport
from adapters.kube.auth import kubeconfig_file
from adapters.kube.auth.kubeconfig import Cluster
from adapters.kube.auth.kubeconfig_file import Fields
from adapters.kube.resource import Json, json_object
from adapters.kube.route import route_to

log = logging.getLogger(__name__)

_EXPIRY_MARGIN = 10.0
_SAVE_RETRY_SECONDS = 30.0
_TIMEOUT = 30.0
_CONNECT_TIMEOUT = 5.0
_MAX_REDIRECTS = 5
_SUCCESSORS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


class IdToken(NamedTuple):
    """An OIDC ID token, which the API server takes as a bearer token."""

    token: str
    lifetime: float  # Seconds until `id_token` should be called again.


class OidcSession:
    """The tokens of one user. Every fault raises BadSetting, or OSError for a file."""

    def __init__(self) -> None:
        self._unsaved: dict[str, str] = {}  # New tokens that the file does not hold yet.
        self._spent = ""  # The refresh token that it holds instead.

    def id_token(self, user: str, provider: Fields) -> IdToken:
        config, path = checked(provider), provider.path
        if not self._unsaved and (lifetime := _lifetime(config.text("id-token"))) > 0:
            return IdToken(config.text("id-token"), lifetime)
        if not config.text("refresh-token"):
            raise BadSetting("its id-token has expired and it has no refresh-token: log in again")
        if not (self._unsaved or _is_writable(path)):
            raise BadSetting(
                f"its id-token has expired, and a new refresh-token could not be saved: make "
                f"{path} and its folder writable"
            )
        with path.open("rb") as file:
            # Another svcmirror on the same file may be spending the token just now.
            fcntl.flock(file, fcntl.LOCK_EX)
            if (entry := kubeconfig_file.read(path).named("users").get(user)) is None:
                raise BadSetting(f"{path} no longer has the user {user!r}")
            return self._renew(user, checked(entry.map("user").map("auth-provider")))

    def _renew(self, user: str, config: Fields) -> IdToken:
        if config.text("refresh-token") != self._spent:  # Somebody has logged in anew.
            self._unsaved, self._spent = {}, config.text("refresh-token")
        config.values.update(self._unsaved)
        if _lifetime(config.text("id-token")) <= 0:
            self._unsaved.update(_refresh(config))
            config.values.update(self._unsaved)
        if self._unsaved:
            try:
                kubeconfig_file.update_auth_provider(config.path, user, self._unsaved)
                self._unsaved = {}
            except (OSError, BadSetting) as error:
                log.error("refresh token not saved", extra={"error": describe(error)})
        token = config.text("id-token")
        if (lifetime := _lifetime(token)) < -_EXPIRY_MARGIN:
            raise BadSetting("its identity provider gave no valid id_token: log in again")
        return IdToken(token, min(lifetime, _SAVE_RETRY_SECONDS if self._unsaved else math.inf))


def checked(provider: Fields) -> Fields:
    """The provider's `config`."""
    if (name := provider.text("name")) != "oidc":
        plugin = _SUCCESSORS.get(name, "a credential plugin")
        raise BadSetting(f"the auth-provider {name!r} is not one of kubectl's: use {plugin}")
    config = provider.map("config")
    for key in ("id-token", "refresh-token", "client-secret"):
        if secret := config.text(key):
            register_secret(secret)
    for key in ("idp-issuer-url", "client-id"):
        if not config.text(key):
            raise BadSetting(f"{provider.label} has no {key}")
    return config


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _lifetime(token: str) -> float:
    """Negative if it is due for renewal, or is no JWT. Only the API server verifies it."""
    try:
        _, claims, _ = token.split(".")
        expiry = float(orjson.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return -math.inf
    return expiry - time.time() - _EXPIRY_MARGIN


def _refresh(config: Fields) -> dict[str, str]:
    """The fields of `config` that change."""
    endpoint = _token_endpoint(config)
    client, secret = config.text("client-id"), config.text("client-secret")
    grant = {"grant_type": "refresh_token", "refresh_token": config.text("refresh-token")}
    # A provider takes the client's name either in a header or in the form, and does not say which.
    login = {"Authorization": basic_auth(quote_plus(client), quote_plus(secret))}
    status, _, answer = _call(config, endpoint, grant, login)
    if status != HTTPStatus.OK:
        grant |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        status, _, answer = _call(config, endpoint, grant)
    if status != HTTPStatus.OK:
        said = redacted(f"{status} {answer.get('error', '')} {answer.get('error_description', '')}")
        raise BadSetting(
            f"its identity provider refused the refresh-token: {redacted(said.strip())[:200]}"
        )
    changes = {}
    for key in ("id-token", "refresh-token"):
        if (token := answer.get(key.replace("-", "_"))) and isinstance(token, str):
            register_secret(token)
            changes[key] = token
    return changes


def _token_endpoint(config: Fields) -> str:
    url = f"{config.text('idp-issuer-url').rstrip('/')}/.well-known/openid-configuration"
    for _ in range(_MAX_REDIRECTS):
        status, location, answer = _call(config, url)
        if not location:
            break
        url = urljoin(url, location)
    if not isinstance(endpoint := answer.get("token_endpoint"), str):
        raise BadSetting(f"its identity provider answered {status}, with no token_endpoint")
    return endpoint


def _call(
    config: Fields,
    url: str,
    form: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> tuple[int, str, Json]:
    """The status, where it redirects to, and the body."""
    # Unlike every other path in a kubeconfig, kubectl takes this one from the working directory.
    file = config.text("idp-certificate-authority")
    authority = config.data("idp-certificate-authority-data") or (Path(file) if file else None)
    headers = {"Accept": "application/json", "User-Agent": "svcmirror", **(headers or {})}
    if form:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    address, route = _address(url), route_to(Cluster(url, authority))
    method = "POST" if form else "GET"
    try:
        with pool_manager(route, 1).connection_from_url(route.origin) as pool:
            reply = HttpRequest(
                RequestsTransport(route, pool),
                method,
                address.request_uri,
                headers,
                urlencode(form).encode() if form else None,
                f"{method} {route.origin}{address.path or ''}",
                Limits.of(MIB),
                connect_timeout=_CONNECT_TIMEOUT,
                read_timeout=_TIMEOUT,
                deadline=3 * _TIMEOUT,
            ).send()
    except Unavailable as error:
        raise BadSetting(f"its identity provider cannot be used: {error}") from None
    location = reply.headers.get("Location", "") if reply.status in REDIRECT_STATI else ""
    return reply.status, location, json_object(reply.body) or {}


def _address(url: str) -> Url:
    with contextlib.suppress(ValueError):
        if (address := parse_url(url)).scheme in ("http", "https") and address.host:
            return address
    raise BadSetting("the address of its identity provider is not a URL")
