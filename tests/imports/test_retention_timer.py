"""When a retained object is looked at again."""

from adapters.controllers.imports.merging.retention import Retention
from adapters.core.model import Desired


def test_a_timer_that_runs_out_between_two_readings_of_the_clock_is_not_missed():
    retention = Retention(10, iter([1000, 1009.9999, 1010.0001]).__next__)
    since = retention.begin("cart", {})
    assert not retention.has_expired(since)
    assert retention.noted(Desired(), "cart", {"eureka": "cart"}, now=0).requeue_at == 1
