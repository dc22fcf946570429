"""Istio's kinds on a test's API server: by Istio's own definitions if they are at hand."""

import os
from pathlib import Path

import pytest
import yaml

from tests.harness.servers.tools import ROOT
from tests.harness.support.kube_api import Json, KubeApi
from tests.harness.support.waiting import eventually

GROUP = "networking.istio.io"
CRDS_VARIABLE = "SVCMIRROR_TEST_ISTIO_CRDS"

_BESIDE_CHECKOUT = ROOT.parent / "shared" / "istio-crds.yaml"
_MINIMAL = {
    "ServiceEntry": ("serviceentries", ("v1", "v1beta1", "v1alpha3")),
    "EnvoyFilter": ("envoyfilters", ("v1alpha3",)),
}


@pytest.fixture(scope="session")
def istio(control_plane):
    """The shared control plane serves ServiceEntry and EnvoyFilter. No istiod runs."""
    install_crds(control_plane.api)


def install_crds(api: KubeApi) -> None:
    """Returns once objects of each kind can be written."""
    definitions = _istios_own() or [_minimal(kind, *rest) for kind, rest in _MINIMAL.items()]
    for definition in definitions:
        api.apply(definition)
    for definition in definitions:
        # Every kind has this version, and discovery lists a kind before it is served.
        path = api.kind(definition["spec"]["names"]["kind"], f"{GROUP}/v1alpha3").path("default")
        eventually(lambda path=path: api.request("GET", path), what=path)


def _istios_own() -> list[Json]:
    named = os.environ.get(CRDS_VARIABLE)
    if not named and not _BESIDE_CHECKOUT.exists():
        return []
    documents = yaml.safe_load_all(Path(named or _BESIDE_CHECKOUT).read_text())
    return [found for found in documents if found and found["spec"]["names"]["kind"] in _MINIMAL]


def _minimal(kind: str, plural: str, versions: tuple[str, ...]) -> Json:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": anything, "status": anything}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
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
