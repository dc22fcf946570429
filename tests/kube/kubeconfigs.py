"""Kubeconfigs for tests, and the ways to try one."""

import base64
import json
import os
import subprocess
import sys

import pytest

from adapters.core.errors import BadSetting
from adapters.core.write_fence import WriteFence
from adapters.kube.client import KubeClient
from tests.harness.servers.tools import tool
from tests.http.scripted import answer

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
SECRET = "s3cr3t-t0ken"
UNUSED = "https://127.0.0.1:1"
OK = answer(200, b"{}")


def connect(kubeconfig=None, **options):
    return KubeClient(WriteFence(), kubeconfig=kubeconfig and str(kubeconfig), **options)


def identity_of(client):
    return client.request("POST", WHOAMI, body={}, timeout=60)["status"]["userInfo"]


def user_of(client):
    return identity_of(client)["username"]


def kubectl_identity(kubeconfig, plane):
    """Who the API server takes kubectl for, or None if kubectl fails."""
    # KUBERNETES_MASTER replaces the localhost:8080 that kubectl would try as a last resort.
    env = {"KUBECONFIG": str(kubeconfig), "KUBERNETES_MASTER": plane.url}
    env |= {name: os.environ[name] for name in ("HOME", "PATH")}
    command = [tool("kubectl"), "create", "--raw", WHOAMI, "--filename", "-"]
    result = subprocess.run(command, input=b"{}", env=env, capture_output=True)
    return None if result.returncode else json.loads(result.stdout)["status"]["userInfo"]


def document(cluster, user):
    return {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }


def write(path, cluster, user):
    path.write_text(json.dumps(document(cluster, user)))
    return path


def encoded(data):
    return base64.b64encode(data).decode()


def token_sent(client, server):
    client.request("GET", "/version", timeout=60)
    return server.requests[-1].headers.get("Authorization")


def refusal(kubeconfig=None, **options):
    with pytest.raises(BadSetting) as raised:
        connect(kubeconfig, **options)
    message = str(raised.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


def plugin(script, **fields):
    command = {"command": sys.executable, "args": ["-S", "-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command | fields}}


def plugin_printing(path):
    return plugin(f"print(open({str(path)!r}).read())")


def issue(path, **status):
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({**kind, "status": status}))
    draft.replace(path)
