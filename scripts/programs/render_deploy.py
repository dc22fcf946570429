"""Runs helm, and makes the files in deploy/ that are derived from others."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from actors.cli import entry
from tests.harness.servers.tools import tool

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/chart"
SCHEMA = CHART / "values.schema.json"
PLAIN = ROOT / "deploy/kustomize/svcmirror.yaml"

_NOT_FOR_VALUES = {"version", "kubeconfig", "context", "lease-identity"}
_SET_BY_THE_CHART = {"leader-elect", "listen", "shard", "shards"}
_PLAIN_VALUES = {"options": {"to-eureka": "http://eureka.example.com:8761/eureka"}}


def helm(*arguments, values=None):
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [tool("helm"), *arguments, *([] if values is None else ["--values", "-"])],
            input=json.dumps(values),
            env={"HOME": home},
            capture_output=True,
            text=True,
        )


def render(values, release="svcmirror", namespace="svcmirror"):
    result = helm("template", release, CHART, "--namespace", namespace, values=values)
    assert result.returncode == 0, result.stderr
    return [document for document in yaml.safe_load_all(result.stdout) if document]


def plain_manifests():
    """In an order of our own, since helm's differs between its versions."""
    documents = sorted(render(_PLAIN_VALUES), key=lambda d: (d["kind"], d["metadata"]["name"]))
    heading = "# Made from the chart by scripts/render-deploy. Change it with a kustomize patch.\n"
    return heading + yaml.safe_dump_all(documents, sort_keys=False)


def values_schema():
    """svcmirror cannot tell a mistyped variable from none, so the chart must."""
    options = {option.opts[0].removeprefix("--"): option for option in entry.daemon.params}
    names = [name for name in options if name not in _NOT_FOR_VALUES | _SET_BY_THE_CHART]

    def of_option(option):
        if option.multiple:
            return {"type": "array"}
        return {"type": "boolean"} if option.is_flag else {}

    def closed(properties):
        return {"type": "object", "additionalProperties": False, "properties": properties}

    files = closed({name: {"type": "string"} for name in names if name.endswith("-file")})
    properties = {
        "options": closed({name: of_option(options[name]) for name in names}),
        "secret": closed({"name": {"type": "string"}, "files": files}),
        "replicas": {"type": "integer", "minimum": 0},
        "shards": {"type": "integer", "minimum": 1},
    }
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA.write_text(values_schema())
    PLAIN.write_text(plain_manifests())
