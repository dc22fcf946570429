"""The `oidc` auth-provider, with an identity provider that takes each refresh token once."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest
import yaml

from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.kube.auth import oidc
from tests.http.scripted import answer
from tests.kube.kubeconfigs import OK, connect, document, kubectl_identity, token_sent, user_of


def jwt(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


class Provider:
    def __init__(self, scripted):
        self.server = scripted(lambda connection: connection.sendall(self._answer()))
        self.id_token = jwt(3600)
        self.refreshes = 0

    def user(self):
        config = {"idp-issuer-url": self.server.url, "client-id": "mirror", "id-token": jwt(-60)}
        config |= {"client-secret": "client-s3cret", "refresh-token": "refresh-t0ken-0"}
        return {"auth-provider": {"name": "oidc", "config": config}}

    def _answer(self):
        request = self.server.requests[-1]
        form = parse_qs(request.body.decode())
        if request.target == "/.well-known/openid-configuration":
            status, body = 200, {"token_endpoint": f"{self.server.url}/token"}
        elif form.get("client_secret") != ["client-s3cret"]:
            status, body = 401, {"error": "invalid_client"}
        elif form["refresh_token"] != [f"refresh-t0ken-{self.refreshes}"]:
            status, body = 400, {"error": "invalid_grant", "error_description": str(form)}
        else:
            self.refreshes += 1
            tokens = {"id_token": self.id_token, "refresh_token": f"refresh-t0ken-{self.refreshes}"}
            status, body = 200, {"access_token": "unused", **tokens}
        headers = {"Content_Type": "application/json", "Connection": "close"}
        return answer(status, json.dumps(body).encode(), **headers)


@pytest.fixture
def provider(scripted):
    return Provider(scripted)


@pytest.fixture
def api(scripted, config, provider):
    server = scripted(OK)
    config.write_text(yaml.safe_dump(document({"server": server.url}, provider.user())))
    return server


def tokens_in(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_kubectl_goes_on_from_the_tokens_that_we_saved(cluster, provider, tmp_path):
    plane, account = cluster.control_plane, cluster.account()
    provider.id_token = account.token  # A JWT that this API server accepts.
    whole = document(
        {"server": plane.url, "certificate-authority": str(plane.ca_file)}, provider.user()
    )
    users = {"users": [*whole.pop("users"), {"name": "y", "user": {"token": "1e3"}}]}
    first, second, link = tmp_path / "first", tmp_path / "second", tmp_path / "link"
    first.write_text(json.dumps(whole))
    second.write_text(yaml.safe_dump(users, default_style='"'))
    second.chmod(0o640)
    link.symlink_to(second)

    assert user_of(connect(f"{first}:{link}")) == account.user

    assert first.read_text() == json.dumps(whole)
    assert (link.is_symlink(), second.stat().st_mode & 0o777) == (True, 0o640)
    second.write_text(second.read_text().replace(account.token, jwt(-60)))
    assert kubectl_identity(f"{first}:{link}", plane)["username"] == account.user
    assert user_of(connect(f"{first}:{link}")) == account.user
    assert provider.refreshes == 2


def test_clients_that_start_together_spend_the_token_once(api, provider, config):
    with ThreadPoolExecutor() as threads:
        sent = set(threads.map(token_sent, [connect(config) for _ in range(4)], [api] * 4))
    assert (sent, provider.refreshes) == ({f"Bearer {provider.id_token}"}, 1)
    assert tokens_in(config)["refresh-token"] == "refresh-t0ken-1"
    assert "refresh-t0ken-1" not in redacted("refresh-t0ken-1")


def test_a_token_is_not_spent_if_its_successor_cannot_be_saved(api, provider, config, monkeypatch):
    monkeypatch.setattr(oidc.os, "access", lambda *_: False)  # No mode would stop root.
    with pytest.raises(Unavailable, match="writable"):
        token_sent(connect(config), api)
    assert provider.server.requests == api.requests == []


def test_a_token_that_missed_the_file_is_kept_and_saved_later(api, provider, config, logged):
    lock, client = config.with_name("config.lock"), connect(config)
    lock.touch()
    assert token_sent(client, api) == f"Bearer {provider.id_token}"
    assert logged("refresh token not saved")
    lock.unlink()
    api.answers[:] = [answer(401), OK]
    token_sent(client, api)
    assert (tokens_in(config)["refresh-token"], provider.refreshes) == ("refresh-t0ken-1", 1)


def test_a_refused_token_is_reported_without_being_shown(api, provider, config):
    provider.refreshes, before = 5, config.read_text()
    with pytest.raises(Unavailable, match="400 invalid_grant") as raised:
        token_sent(connect(config), api)
    assert "t0ken" not in str(raised.value)
    assert "s3cret" not in str(raised.value)
    assert (api.requests, config.read_text()) == ([], before)
