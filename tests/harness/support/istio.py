"""Istio's kinds on a test's API server: by Istio's own definitions if they are at hand."""

import pytest

from tests.harness.support.crds import minimal_crd, real_crds
from tests.harness.support.kube_api import KubeApi
from tests.harness.support.waiting import eventually

GROUP = "networking.istio.io"
CRDS_VARIABLE = "SVCMIRROR_TEST_ISTIO_CRDS"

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
    definitions = real_crds(CRDS_VARIABLE, "istio-crds.yaml", _MINIMAL) or [
        minimal_crd(GROUP, kind, *rest) for kind, rest in _MINIMAL.items()
    ]
    for definition in definitions:
        api.apply(definition)
    for definition in definitions:
        # Every kind has this version, and discovery lists a kind before it is served.
        path = api.kind(definition["spec"]["names"]["kind"], f"{GROUP}/v1alpha3").path("default")
        eventually(lambda path=path: api.request("GET", path), what=path)
