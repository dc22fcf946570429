"""Runs helm, and makes the files in deploy/ that are derived from others."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from scripts.programs.dashboard import dashboard
from scripts.programs.values_schema import values_schema
from tests.harness.servers.tools import tool

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/chart"
ALERTS = ROOT / "deploy/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
PLAIN = ROOT / "deploy/kustomize/svcmirror.yaml"

_COPIED = "# Copied from deploy/alerts.yaml by scripts/render-deploy.\n"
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


def derived_files():
    """Each path with its text, in the order of writing: rendering the chart needs the others."""
    yield CHART / "values.schema.json", _json(values_schema((CHART / "values.yaml").read_text()))
    # A chart can read only the files within it.
    yield CHART / "files/alerts.yaml", _COPIED + ALERTS.read_text()
    yield DASHBOARD, _json(dashboard())
    yield PLAIN, plain_manifests()


def _json(document):
    return json.dumps(document, indent=2) + "\n"


if __name__ == "__main__":
    for path, text in derived_files():
        path.write_text(text)
