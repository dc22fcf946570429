import secrets

import pytest

from tests.status.registries import InConsul, InEureka, InServiceComb


@pytest.fixture(params=["eureka", "consul", "servicecomb"])
def registry(request):
    kind = {"eureka": InEureka, "consul": InConsul, "servicecomb": InServiceComb}[request.param]
    return kind(request.getfixturevalue(request.param))


@pytest.fixture
def name():
    """Keeps this test's service apart from the others' in a shared registry."""
    return f"cart-{secrets.token_hex(3)}"


@pytest.fixture
def command(cluster, owner, svcmirror):
    scope = ["--kubeconfig", cluster.kubeconfig, "--namespace", cluster.namespace]
    return lambda *words: svcmirror.run(*scope, "--owner", owner, *words)
