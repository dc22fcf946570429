"""A mistake on the command line gets one line that names it, and exit status 2."""

import os
import socket

import pytest

from actors.cli import commands, entry

EUREKA = ["--to-eureka", "http://127.0.0.1:1/eureka"]
FROM_EUREKA = ["--from-eureka", "http://127.0.0.1:1/eureka"]
NO_CLUSTER = ["--kube-server", "http://127.0.0.1:1"]


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SVCMIRROR_", "KUBE", "CONSUL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def complaint(capsys, *arguments):
    assert entry.run(arguments) == 2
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
        ([*EUREKA, "--lease-name", "mirror"], "--lease-name needs --leader-elect"),
        (["--consul-agent", "http://127.0.0.1:1", "--opt-in"], "--opt-in would limit none"),
        (["--consul-agent", "http://127.0.0.1:1", "--metadata-exclude", "a"], "would limit none"),
        ([*EUREKA, "--import-retain", "1h"], "--import-retain needs --from-eureka, --from-consul"),
        (["plan", *EUREKA, "--import-include", "a"], "--import-include needs --from-eureka"),
        ([*FROM_EUREKA, "--address-mode", "node-port"], "--address-mode needs --to-eureka"),
        ([*FROM_EUREKA, "--name-template", "x-{name}"], "--name-template needs --to-eureka"),
        ([*EUREKA, "--servicecomb-app", "shop"], "needs --to-servicecomb or --from-servicecomb"),
        ([*EUREKA, "--metadata-exclude", "team,tier"], "can match no key"),
        ([*EUREKA, "--listen", "8080"], "HOST:PORT"),
        ([*EUREKA, "--leader-elect=perhaps"], "neither true nor false"),
        ([*EUREKA, "--address-mode", "pods"], "cluster-ip"),
        ([*EUREKA, "--owner", "a\nb"], "--owner"),
        (["--plaintext"], "--transcode-grpc"),
        (["plans"], "plans"),
        ([*EUREKA, "-v", "--opt-in"], "-v needs a value"),
        ([*EUREKA, "-v", "2"], "use --log-level"),
        ([*EUREKA, "-logtostderr"], "use --log-level"),
        ([*EUREKA, "--log_level", "debug"], "--log-level"),
        (["-url", "http://127.0.0.1:1", "--log_level", "debug"], "--log-level"),
        (["-url", "http://127.0.0.1:1", "--log_dir", "--opt-in"], "--log_dir needs a value"),
        ([*EUREKA, "--context", "--opt-in"], "--context needs a value"),
        ([*EUREKA, "--to-consul", ""], "'--to-consul': it is empty"),
        ([*EUREKA, "--to-eureka", "http://127.0.0.1:2"], "with its own --installation"),
        (["-url", "http://127.0.0.1:1", "-url=http://127.0.0.1:2"], "with its own --installation"),
        ([*EUREKA, "-url", "http://127.0.0.1:2"], "--to-eureka is set by -url"),
        (["--transcode-grpc", "--probes-port=1", "--listen=:2"], "set by --probes-port"),
        (["--ha", "--leader-elect=false"], "set by --ha"),
        ([*EUREKA, "--opt-in", "--opt-in=false"], "--opt-in is given twice"),
        (["plan", "-o", "json", "--output=text"], "--output is given twice"),
        (["tree", "-ojson", "-otext"], "--output is given twice"),
        (["grpc-filter", "127.0.0.1:1", "--app=a", "--app=b"], "--app is given twice"),
        (["grpc-filter", "127.0.0.1:1", "--listen=127.0.0.1:2"], "no use for --listen"),
        (["-kube_master_url", "$UNSET_HOST"], "UNSET_HOST"),
        ([*EUREKA, "--http-path-prefix", "/api"], "needs --transcode-grpc"),
        (["--transcode-grpc", "--address", "127.0.0.1:1"], "needs --use-ingress"),
        (["--consul-agent=http://127.0.0.1:1", "--consul-datacenter=b"], "own datacenter"),
        ([*NO_CLUSTER, "--transcode-grpc", "--grpc-ca-file", "absent.pem"], "--grpc-ca-file"),
        ([*EUREKA, "--to-eureka", "http://127.0.0.1:2"], "one Eureka go in one list: --to-eureka"),
    ],
)
def test_the_mistake_is_named(capsys, arguments, named):
    assert named in complaint(capsys, *arguments)


@pytest.mark.parametrize("option", ["resync-interval", "leader-elect"])
def test_a_bad_variable_is_named_by_its_option(capsys, monkeypatch, option):
    monkeypatch.setenv(f"SVCMIRROR_{option.upper().replace('-', '_')}", "soon")
    assert f"--{option}" in complaint(capsys, *EUREKA)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("SVCMIRROR_OPTIN", "SVCMIRROR_OPT_IN"),
        ("SVCMIRROR_NAMESPACES", "SVCMIRROR_NAMESPACE"),
        ("SVCMIRROR_LEADER_ELECTION", "SVCMIRROR_LEADER_ELECT"),
        ("SVCMIRROR_EUREKA_URL", "SVCMIRROR_TO_EUREKA"),
        ("SVC_MIRROR_SELECTOR", "SVCMIRROR_SELECTOR"),
        ("svcmirror_opt-in", "SVCMIRROR_OPT_IN"),
    ],
)
def test_a_misspelled_variable_gets_the_right_spelling(capsys, monkeypatch, written, meant):
    monkeypatch.setenv(written, "true")
    assert f"{written} is not a setting: write {meant}," in complaint(capsys, *EUREKA)


@pytest.mark.parametrize("name", ["SVCMIRROR_NS", "SVCMIRROR_DRY_RUN", "SVCMIRROR_PORT"])
def test_a_variable_of_ours_that_means_nothing_is_refused(capsys, monkeypatch, name):
    monkeypatch.setenv(name, "8080")
    assert f"{name} is not a setting" in complaint(capsys, *EUREKA)


def test_service_links_and_the_variables_of_scripts_and_of_other_logins_pass(capsys, monkeypatch):
    for name, value in {
        "SERVICE_HOST": "10.96.0.7",
        "SERVICE_PORT_HTTP": "8080",
        "PORT": "tcp://10.96.0.7:8080",
        "IMPORT_PORT": "tcp://10.96.0.8:8080",
        "PORT_8080_TCP_ADDR": "10.96.0.7",
        "VERSION": "1.0",
        "OPTS": "--opt-in",
        "TEST_CACHE": "cache",
        "CONSUL_TOKEN_FILE": "token",
        "IMPORT_RETAIN": "24h",
    }.items():
        monkeypatch.setenv(f"SVCMIRROR_{name}", value)
    assert "absent.yaml" in complaint(capsys, *EUREKA, "--kubeconfig", "absent.yaml")


def test_no_option_keeps_only_the_last_of_two_values(capsys):
    for option in commands.daemon.params:
        if not option.multiple and (name := option.opts[0]) != "--version":
            assert f"{name} is given twice" in complaint(capsys, f"{name}=1", f"{name}=0")


def test_a_password_in_a_bad_url_is_not_repeated(capsys):
    assert "hunter2" not in complaint(capsys, "--to-eureka", "htp://admin:hunter2@eureka")
    assert "hunter2" not in complaint(capsys, "http://admin:hunter2@eureka")


def test_a_port_that_is_taken_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in complaint(capsys, *EUREKA, *NO_CLUSTER, "--listen", address)
