"""`plan -f` on manifests that share a name, and the options that are refused."""

import json

import pytest


def manifests(*namespaces):
    spec = {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80}]}
    services = [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": each, "name": "web"}}
        for each in namespaces
    ]
    items = [service | {"spec": spec} for service in services]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def test_plan_says_how_to_choose(svcmirror):
    result = svcmirror.run("plan", "-f", "-", "--strict", input=manifests("dev", "prod"))
    assert result.returncode == 1
    assert "Service/dev/web: the name 'web' is also wanted by namespace prod" in result.stdout
    assert "mend: choose with --name-owner web=NAMESPACE" in result.stdout


@pytest.mark.parametrize(
    "choice", [("--name-owner", "web=dev,prod"), ("--name-template", "{name}-{namespace}")]
)
def test_plan_is_content_once_it_is_chosen(svcmirror, choice):
    result = svcmirror.run("plan", "-f", "-", "--strict", *choice, input=manifests("dev", "prod"))
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--name-owner", "web"], "is not PATTERN=NAMESPACE"),
        (["--name-owner", "web=a", "--name-owner", "WEB=b"], "'web' is given twice"),
        (["--name-owner", "web=a", "--transcode-grpc"], "would decide nothing"),
    ],
)
def test_a_rule_that_cannot_be_obeyed_is_refused(svcmirror, options, error):
    result = svcmirror.run("plan", "-f", "-", *options, input=manifests("dev"))
    assert result.returncode == 2
    assert error in result.stderr
