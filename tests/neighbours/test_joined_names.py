"""A Service that joins a name which others serve, in each registry."""

import json

import pytest

from adapters.core.model import INSTALLATION_KEY, OWNER_KEY
from tests.harness.support.waiting import eventually

WEST = {OWNER_KEY: "west", INSTALLATION_KEY: "prod"}


@pytest.mark.parametrize("kind", ["eureka", "consul", "servicecomb"])
def test_an_event_plan_and_explain_say_who_else_serves_the_name(
    request, cluster, mirror, svcmirror, owner, app, eureka, consul, kind
):
    others = request.getfixturevalue(f"in_{kind}")
    options = [f"--to-{kind}", others.server.url]
    alone = f"{app}-alone"
    for name in (app, alone):
        cluster.service(name)
        cluster.pod(app=name)
    others.add(app, "10.9.0.1")
    others.add(alone, "10.9.0.3")
    others.make_unhealthy(alone, "10.9.0.3")

    def run(*command):
        scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
        result = svcmirror.run(*command, *scope, "--owner", owner, *options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def planned():
        [flow] = json.loads(run("plan", "--strict", "-o", "json"))["flows"]
        problems = [(each["source"].split("/")[-1], each["reason"]) for each in flow["problems"]]
        return len(flow["add"]), problems

    eventually(lambda: planned() == (2, [(app, "NameJoined")]))
    assert "such as VMs" in run("explain", f"{cluster.namespace}/{app}")

    daemon = mirror(*options)
    [event] = eventually(lambda: [e for e in cluster.events(app) if e["reason"] == "NameJoined"])
    assert event["type"] == "Normal"
    others.add(app, "10.9.0.2", **WEST)
    both = "such as VMs, and by svcmirror's owner west (installation prod), so"
    eventually(lambda: any(both in each["message"] for each in cluster.events(app)))
    eventually(lambda: daemon.metric("svcmirror_records_registered", flow=kind) == 2)
    assert "NameJoined" not in {each["reason"] for each in cluster.events(alone)}
