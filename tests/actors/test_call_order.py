"""Which call a target gets next."""

import random

from actors.calls.call import Call, Priority
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.line import Line
from actors.telemetry.stats import FlowStats
from adapters.core.model import ObjectRef, Record

NOW = 1000.0


def new_queue(**options):
    limit = ConcurrencyLimit(8, 8)
    return CallQueue(
        CircuitBreaker("toy", 1), limit, FlowStats(), batch_size=1, refill_rate=1000, **options
    )


def call(name, priority=Priority.RENEW, age=30.0):
    record = Record(str(name), ObjectRef("Service", "shop", "cart"), None)
    renewed_at = NOW - age if priority is Priority.RENEW else 0
    return Call(priority, record, None, NOW + 30 - age, interval=30, renewed_at=renewed_at)


def ids(batch):
    return [each.record.id for each in batch]


def test_the_oldest_lease_is_renewed_first():
    queue, ages = new_queue(), random.Random(0).sample(range(30, 90), 60)
    for age in ages:
        queue.submit(call(age, age=age))
    assert [int(queue.take(NOW)[0].record.id) for _ in ages] == sorted(ages, reverse=True)


def test_late_heartbeats_get_most_of_the_calls_during_a_fill_but_not_all():
    queue = new_queue()
    for number in range(100):
        queue.submit(call(f"new-{number}", Priority.CHANGE))
        queue.submit(call(f"old-{number}", age=50))
    assert [queue.take(NOW)[0].priority for _ in range(8)].count(Priority.RENEW) == 6


def test_what_a_batch_did_not_renew_goes_alone_unless_it_is_withdrawn_meanwhile():
    queue = new_queue(renewal_batch_size=10)
    for name in "abcd":
        queue.submit(call(name))
    batch = queue.take(NOW)
    queue.submit(call("d", Priority.WITHDRAW))
    for each in batch[1:]:
        each.goes_alone = True

    assert ids(queue.finish(batch, NOW)) == ["a"]
    later = list(iter(lambda: queue.take(NOW), []))
    assert [(ids(each), each[0].priority.verb) for each in later] == [
        (["d"], "deregister"),
        (["b"], "renew"),
        (["c"], "renew"),
    ]


def test_cancelled_calls_do_not_pile_up_behind_one_that_waits():
    line = Line(Priority.RENEW)
    line.add(waiting := call("waits", age=80))
    for number in range(5000):
        line.add(cancelled := call(number))
        line.discard(cancelled)
    assert len(line._heap) < 1100
    assert line.pop() is waiting
