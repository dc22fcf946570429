"""Secrets stay hidden, however they come back."""

import base64
import html
import json
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
import trustme

from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted, register_secret
from adapters.core.write_fence import WriteFence
from adapters.http import HttpClient, Reply, SecretFile, Tls, basic_auth
from tests.harness.servers.tools import ROOT

SECRETS = ["hunter2", 'p@ss/w"rd &<é>\\+=', "3f9c1e7a-52b4-4d08-9a61-c07e5d2b8f43", "a b+c/d=1"]
ENCODINGS = {
    "plain": str,
    "URL": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "JSON": lambda text: json.dumps(text)[1:-1],
    "JSON of PHP and Gson": lambda t: (
        json.dumps(t)[1:-1].replace("/", r"\/").replace("=", r"\u003d")
    ),
    "JSON twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "HTML": html.escape,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for URLs": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_hidden_in_any_encoding(secret, encoding):
    register_secret(secret)
    assert redacted(f"(got {ENCODINGS[encoding](secret)})") == "(got ***)"


@pytest.mark.parametrize("before", ["X-Token: ", "X-Token:  ", "X-Token:   "])
def test_a_secret_is_hidden_at_any_place_in_base64(before):
    register_secret(SECRETS[2])
    page = base64.b64encode(f"{before}{SECRETS[2]}\r\n".encode()).decode()
    start, hidden, rest = redacted(page).partition("***")
    assert (hidden, rest) == ("***", "")
    assert len(start) <= len(before) * 4 / 3 + 1


@pytest.mark.parametrize("filler", ["x ", "  "])
def test_no_part_of_a_secret_is_left_where_an_excerpt_cuts_it(filler):
    register_secret(secret := SECRETS[2])
    for place in (*range(150, 210), *range(3950, 4010)):
        body = f"denied {(filler * 2010)[:place]} {secret} and more".encode()
        assert secret[:3] not in Reply(500, body, {}, "GET /").excerpt


def test_a_token_that_the_server_has_cut_is_hidden():
    register_secret(SECRETS[2])
    assert redacted(f"bad token {SECRETS[2][:25]}...") == "bad token ***..."


@pytest.mark.parametrize(
    "login",
    [
        ("eureka", "eureka"),
        ("u", "1"),
        ("u", "file"),
        ("a", "8761"),
        ("svcmirror-production", "cart-10"),
    ],
)
def test_a_password_that_is_an_ordinary_word_garbles_no_name(login):
    header = basic_auth(*login)
    names = "--token-file http://eureka:8761/eureka: 1 of svcmirror-production, cart-10-1-0bf7"
    assert redacted(names) == names
    assert redacted(f"Authorization: {header}") == "Authorization: Basic ***"
    assert redacted(json.dumps({"password": login[1]})) == '{"password": "***"}'


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("'http://me:a#b@c@proxy:3128'", "'http://***@proxy:3128'"),
        ("'me:a/b#c@api:6443' is no URL", "'***@api:6443' is no URL"),
        ("'http://me:a b@c' or 'me:a b@c'", "'http://***@c' or '***@c'"),
        ("ops@example.com runs cart:1.2@sha256:0a", "ops@example.com runs cart:1.2@sha256:0a"),
        ('{"port":{"$":80,"@enabled":true}}', '{"port":{"$":80,"@enabled":true}}'),
    ],
)
def test_a_login_that_we_do_not_hold_is_known_by_its_form(text, shown):
    assert redacted(text) == shown


def test_a_private_key_is_known_by_its_form():
    key = trustme.CA().private_key_pem.bytes().decode()
    for text in (key, repr(key)):
        assert not any(line in redacted(text) for line in key.splitlines()[1:-1])


def test_rotating_tokens_are_forgotten_but_the_settings_secrets_are_not():
    register_secret("hunter2")
    tokens = [f"Tok-{number:04}" for number in range(200)]
    for token in tokens:
        register_secret(token)
    assert redacted(f"hunter2 {tokens[100]} {tokens[-2]} {tokens[-1]}") == "*** Tok-0100 *** ***"


def test_each_value_of_a_secrets_file_is_known(tmp_path):
    (file := tmp_path / "token").write_text("first-1")
    secret = SecretFile(str(file), "--token-file")
    file.write_text("second-2")
    secret.read()
    assert redacted("first-1 second-2") == "*** ***"


@pytest.mark.parametrize(
    "value", ["hunter2", "me:hunter2", "/hunter2", "/Zm9v/hunter2+=", "hunter2" * 99], ids=range(5)
)
def test_a_secret_in_place_of_its_file_is_not_repeated(value):
    with pytest.raises(BadSetting, match=r"^--token-file .* a file's path") as token:
        SecretFile(value, "--token-file")
    with pytest.raises(BadSetting, match=r"^--x-cert-file .* a file's path") as certificate:
        Tls("--x", cert_file=value).check()
    assert "hunter2" not in f"{token.value} {certificate.value}"


@pytest.mark.parametrize("login", ["http://me:hunter2#x", "me:hunter2/x", "http://127.0.0.1:1#2"])
def test_a_proxys_password_that_is_not_escaped_is_refused_and_not_repeated(login, monkeypatch):
    monkeypatch.setenv("http_proxy", f"{login}@127.0.0.1:2")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")
    with pytest.raises(BadSetting, match=r"^HTTP_PROXY '\*\*\*@.* percent-encoded$"):
        HttpClient("http://127.0.0.1:1", option="--to-x", fence=WriteFence())


def test_an_exception_that_nothing_catches_is_redacted_on_any_thread():
    program = """
import threading
from adapters.core.redaction import redact_tracebacks, register_secret
register_secret(secret := "hunter" + "2")
redact_tracebacks()
thread = threading.Thread(target=int, args=[secret])
thread.start()
thread.join()
int(secret)
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert ran.stderr.count("with base 10: '***'") == 2
