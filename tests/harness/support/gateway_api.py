"""The Gateway API's kinds on a test's API server: by its own definitions if they are at hand."""

from tests.harness.support.crds import minimal_crd, real_crds
from tests.harness.support.kube_api import KubeApi
from tests.harness.support.waiting import eventually

GROUP = "gateway.networking.k8s.io"
KINDS = ("Gateway", "HTTPRoute", "GRPCRoute")


def install_crds(api: KubeApi, kinds=KINDS) -> None:
    """Returns once objects of each kind can be written. No controller runs."""
    definitions = real_crds("SVCMIRROR_TEST_GATEWAY_CRDS", "gateway-api-crds.yaml", kinds)
    for definition in definitions or [
        minimal_crd(GROUP, k, f"{k.lower()}s", ["v1"]) for k in kinds
    ]:
        api.apply(definition)
    for kind in kinds:
        path = api.kind(kind, f"{GROUP}/v1").path("default")
        eventually(lambda path=path: api.request("GET", path), what=path)
