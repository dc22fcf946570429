"""CustomResourceDefinitions: a project's real ones if they are at hand, or minimal ones."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from tests.harness.servers.tools import ROOT
from tests.harness.support.kube_api import Json


def real_crds(variable: str, file_name: str, kinds: Collection[str]) -> list[Json]:
    """From the file that the variable names, or one beside the checkout. Empty without either."""
    named, beside_checkout = os.environ.get(variable), ROOT.parent / "shared" / file_name
    if not named and not beside_checkout.exists():
        return []
    documents = yaml.load_all(Path(named or beside_checkout).read_text(), yaml.CSafeLoader)
    return [found for found in documents if found and found["spec"]["names"]["kind"] in kinds]


def minimal_crd(group: str, kind: str, plural: str, versions: Sequence[str]) -> Json:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": anything, "status": anything}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            # The API server requires this of a group under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == versions[0],
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}},
                }
                for version in versions
            ],
        },
    }
