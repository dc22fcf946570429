"""What the fake Eureka does beyond the contract that it shares with the real one."""

import time

from tests.harness.fakes.eureka import FakeEureka


def test_a_listing_of_many_pieces_is_whole_with_and_without_gzip(eureka_fake):
    ids = {f"{app}-{n}": app for app, count in (("cart", 101), ("pay", 1)) for n in range(count)}
    for instance_id, app in ids.items():
        eureka_fake.register(app, instance_id)
    packed = eureka_fake.request("GET", "/apps", headers={"Accept-Encoding": "gzip"})
    plain = eureka_fake.request("GET", "/apps", headers={"Accept-Encoding": "identity"})
    assert [reply.headers.get("Content-Encoding") for reply in (packed, plain)] == ["gzip", None]
    assert packed.content == plain.content
    assert [instance["instanceId"] for instance in eureka_fake.instances()] == list(ids)


def test_gaps_are_kept_without_a_log_of_renewals():
    with FakeEureka(log_renewals=False) as server:
        server.register("cart", "renewed")
        server.register("cart", "forgotten")
        registered = time.monotonic()
        assert server.request("PUT", "/apps/CART/renewed").ok
        assert server.gaps().all_renewed_since < registered
        unrenewed = time.monotonic() - registered
        server.evict("cart", "forgotten")
        assert server.gaps().all_renewed_since > registered
        assert server.gaps().longest > unrenewed
        assert (server.writes("renew"), server.counts()["renewals"]) == ([], 1)
