"""The page's counts, from each real registry."""

import secrets

import pytest

from tests.harness.support.waiting import eventually_equal
from tests.page.support import healthy
from tests.status.registries import ELSEWHERE, InConsul, InEureka, InServiceComb

KINDS = {"eureka": InEureka, "consul": InConsul, "servicecomb": InServiceComb}


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_alone_shows_every_origin_and_what_is_drained(request, kind, cluster, mirror):
    registry, name = KINDS[kind](request.getfixturevalue(kind)), f"cart-{secrets.token_hex(3)}"
    cluster.service(name)
    drained, _, _ = cluster.pods(name, 3)
    daemon = mirror(*registry.options, "--admin-listen", "127.0.0.1:0")
    eventually_equal(lambda: len(registry.serving(name)), 3)

    registry.add(name, "10.9.0.1")
    registry.add(name, "10.9.0.2", ELSEWHERE)
    registry.drain(name, drained.ip)

    eventually_equal(lambda: healthy(daemon), {name: (2, 1, 1)})
