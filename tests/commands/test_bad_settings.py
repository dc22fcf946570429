"""A mistake on the command line gets one line that names it, and exit status 2."""

import os
import socket

import pytest

from actors import cli

EUREKA = ["--to-eureka", "http://127.0.0.1:1/eureka"]
NO_CLUSTER = ["--kube-server", "http://127.0.0.1:1"]


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SVCMIRROR_", "KUBE", "CONSUL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def complaint(capsys, *arguments):
    assert cli.run(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    return err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "name a flow"),
        (["--to-eurka", "x"], "--to-eureka"),
        (["--to-eureka"], "needs a value"),
        (["--to-eureka", "ftp://eureka"], "--to-eureka"),
        (["--to-consul", "http://"], "--to-consul"),
        ([*EUREKA, "--eureka-ca-file", "absent.pem"], "absent.pem"),
        ([*EUREKA, "--kubeconfig", "absent.yaml"], "absent.yaml"),
        (EUREKA, "--kubeconfig"),
        ([*EUREKA, "--heartbeat-interval", "30"], "30s"),
        ([*EUREKA, "--retry-interval", "0s"], "longer than zero"),
        ([*EUREKA, "--namespace", "My_Shop"], "lower-case"),
        ([*EUREKA, "--shards", "2", "--shard", "2"], "0 to 1"),
        ([*EUREKA, "--listen", "8080"], "HOST:PORT"),
        ([*EUREKA, "--leader-elect=perhaps"], "neither true nor false"),
        ([*EUREKA, "--address-mode", "pods"], "cluster-ip"),
        ([*EUREKA, "--owner", "a\nb"], "--owner"),
        (["--plaintext"], "--transcode-grpc"),
        (["plans"], "plans"),
    ],
)
def test_the_mistake_is_named(capsys, arguments, named):
    assert named in complaint(capsys, *arguments)


@pytest.mark.parametrize("option", ["resync-interval", "leader-elect"])
def test_a_bad_variable_is_named_by_its_option(capsys, monkeypatch, option):
    monkeypatch.setenv(f"SVCMIRROR_{option.upper().replace('-', '_')}", "soon")
    assert f"--{option}" in complaint(capsys, *EUREKA)


def test_a_password_in_a_bad_url_is_not_repeated(capsys):
    assert "hunter2" not in complaint(capsys, "--to-eureka", "htp://admin:hunter2@eureka")
    assert "hunter2" not in complaint(capsys, "http://admin:hunter2@eureka")


def test_a_port_that_is_taken_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in complaint(capsys, *EUREKA, *NO_CLUSTER, "--listen", address)
