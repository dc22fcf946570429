"""What a replica can learn from Eureka without writing to it."""

import pytest

from adapters.core.errors import Unavailable
from tests.harness.support.waiting import eventually_equal
from tests.http.scripted import answer


def test_a_ping_is_one_small_read_that_fails_with_the_server(any_eureka, proxy, registry):
    wire = proxy(any_eureka.port)
    target = registry(f"{wire.url}/eureka")
    target.ping()
    assert wire.requests == ["GET /eureka/vips/svcmirror-probe"]
    wire.answer(500)
    with pytest.raises(Unavailable, match="answered 500"):
        target.ping()


def test_a_server_that_is_not_eureka_fails_the_ping(serve, registry):
    with pytest.raises(Unavailable, match="not Eureka's API"):
        registry(f"{serve(answer(200, b'{}')).url}/eureka").ping()


def test_a_withdrawn_record_is_told_from_one_that_eureka_never_had(any_eureka, registry, instance):
    target = registry(any_eureka.url)
    records = [target.shape(instance._replace(port=port)) for port in (1, 2, 3)]
    withdrawn, back, _lost = records
    for record in (back, withdrawn):
        target.register(record)
        target.deregister(record)
    target.register(back)
    eventually_equal(lambda: target.deregistered(records), {withdrawn.id})


def test_without_deltas_nobody_can_tell(serve, registry, instance):
    target = registry(f"{serve(answer(403)).url}/eureka")
    assert target.deregistered([target.shape(instance)]) is None
