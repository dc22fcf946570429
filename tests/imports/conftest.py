import secrets

import pytest

from tests.imports.istio_rules import calls
from tests.imports.registries import InConsul, InEureka, InServiceComb

MAIN_KINDS = {"service-entry": "ServiceEntry", "service": "Service"}
PACE = {"SVCMIRROR_IMPORT_INTERVAL": "100ms", "SVCMIRROR_IMPORT_DEBOUNCE": "50ms"}


class Imports:
    """Runs imports into the test's namespace, and reads what they wrote."""

    def __init__(self, cluster, mirror, svcmirror, owner):
        self.cluster, self.form = cluster, "service-entry"
        self._mirror, self._svcmirror, self._owner = mirror, svcmirror, owner

    def start(self, *args, **options):
        return self._mirror(*self._options(), *args, on=self.cluster, env=PACE, **options)

    def run(self, command, *args):
        identity = ["--kubeconfig", self.cluster.kubeconfig, "--owner", self._owner]
        return self._svcmirror.run(command, *identity, *self._options(), *args)

    def objects(self):
        kinds = ["Service", "EndpointSlice"] if self.form == "service" else ["ServiceEntry"]
        return [
            found | {"kind": kind}
            for kind in kinds
            for found in self.cluster.list(kind, "svcmirror/flow=import")
        ]

    def versions(self):
        return {o["metadata"]["name"]: o["metadata"]["resourceVersion"] for o in self.objects()}

    def main(self, name):
        return self.cluster.get(MAIN_KINDS[self.form], name)

    def calls(self, name):
        source = f"Import/{self.cluster.namespace}/{name}"
        return calls(
            found
            for found in self.objects()
            if found["metadata"]["annotations"]["svcmirror/source"] == source
        )

    def addresses(self, name):
        return {address for _, _, address, _ in self.calls(name)}

    def _options(self):
        return ["--import-namespace", self.cluster.namespace, "--import-as", self.form]


@pytest.fixture
def imports(istio, cluster, mirror, svcmirror, owner):
    yield Imports(cluster, mirror, svcmirror, owner)
    svcmirror.close()
    cluster.api.delete("ServiceEntry", None, cluster.namespace)


@pytest.fixture(params=MAIN_KINDS)
def either_form(request, imports):
    imports.form = request.param


@pytest.fixture
def prefix():
    """Keeps this test's services apart from the others' in a shared registry."""
    return f"t{secrets.token_hex(3)}"


@pytest.fixture
def in_eureka(eureka):
    yield (registry := InEureka(eureka))
    registry.close()


@pytest.fixture
def in_consul(consul):
    yield (registry := InConsul(consul))
    registry.close()


@pytest.fixture
def in_servicecomb(servicecomb):
    return InServiceComb(servicecomb)


@pytest.fixture
def registries(in_eureka, in_consul, in_servicecomb):
    return [in_eureka, in_consul, in_servicecomb]
