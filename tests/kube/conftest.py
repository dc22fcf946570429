import contextlib

import pytest

from adapters.core.write_fence import WriteFence
from adapters.kube.auth import credentials
from adapters.kube.client import KubeClient
from tests.http.scripted import ScriptedServer


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    """Whatever cluster this machine is configured for, no test can find it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config"


@pytest.fixture
def client(cluster):
    return KubeClient(WriteFence(), kubeconfig=str(cluster.kubeconfig))


@pytest.fixture
def scripted():
    with contextlib.ExitStack() as servers:
        yield lambda *answers, **options: servers.enter_context(ScriptedServer(*answers, **options))


@pytest.fixture
def logged(caplog):
    """`logged(message)` is the records so far with that message."""
    caplog.set_level("INFO")
    return lambda message: [record for record in caplog.records if record.msg == message]
