"""A gateway whose error page repeats what it was sent, seen through every output."""

import base64
import json
from urllib.parse import quote

from tests.harness.support.waiting import eventually
from tests.http.scripted import ScriptedServer, answer

SECRET = "Hunter2/x+y=z"
LOGIN = base64.b64encode(f"me:{SECRET}".encode()).decode()


def test_no_output_repeats_a_secret(cluster, mirror, owner, svcmirror, tmp_path):
    def echo(connection):
        headers = gateway.requests[-1].headers
        sent = headers.get("X-Consul-Token") or headers.get("Authorization", "")
        page = f"echo {sent} {quote(sent, safe='')} {json.dumps(sent).replace('/', chr(92) + '/')}"
        connection.sendall(answer(502, page.encode(), Connection="close"))

    cluster.service("web", ports={"http": 80})
    cluster.service("typo", ports={"http": 80}, annotations={"svcmirror/port": "a:Hunter2-b@db"})
    cluster.pods("web", 1)
    (token := tmp_path / "token").write_text(SECRET)
    with ScriptedServer(echo) as gateway:
        eureka = gateway.url.replace("//", f"//me:{quote(SECRET, safe='')}@") + "/eureka"
        flows = ["--to-eureka", eureka, "--to-consul", gateway.url, "--consul-token-file", token]
        daemon = mirror(*flows, "--snapshot-interval", "1s", "--log-level", "debug")
        for flow in ("eureka", "consul"):
            daemon.wait_for("listing failed", path=flow)
        snapshots = len(daemon.events("snapshot finished"))
        eventually(lambda: len(daemon.events("snapshot finished")) > snapshots)
        scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
        outputs = {
            "Events": json.dumps(eventually(lambda: cluster.events("typo"))),
            "log": daemon.output,
            "tree": svcmirror.run("tree", daemon.log).stdout,
        }
        for words in (["plan"], ["explain", f"{cluster.namespace}/typo"], ["purge", "--yes"]):
            ran = svcmirror.run(*words, *scope, *flows, "--owner", owner)
            outputs[words[0]] = ran.stdout + ran.stderr

    for name, output in outputs.items():
        assert "***" in output, name
        assert "Hunter2" not in output, name
        assert LOGIN[:12] not in output, name
