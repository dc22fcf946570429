"""Which call a target gets next."""

import random
from types import SimpleNamespace

import pytest

from actors.calls.call import Call, Priority
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.priority_level import PriorityLevel
from actors.telemetry.stats import FlowStats
from adapters.core.errors import Unavailable
from adapters.core.model import ObjectRef, Record

NOW = 1000.0
ACTOR = SimpleNamespace(is_alive=lambda: True)


def new_queue(**options):
    limit = ConcurrencyLimit(8, 8)
    return CallQueue(
        CircuitBreaker("toy", 1), limit, FlowStats(), batch_size=1, refill_rate=1000, **options
    )


def call(name, priority=Priority.RENEW, age=30.0):
    record = Record(str(name), ObjectRef("Service", "shop", "cart"), None)
    renewed_at = NOW - age if priority is Priority.RENEW else 0
    return Call(priority, record, ACTOR, NOW + 30 - age, interval=30, renewed_at=renewed_at)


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

    assert ids(queue.finish([batch], NOW)) == ["a"]
    later = list(iter(lambda: queue.take(NOW), []))
    assert [(ids(each), each[0].priority.verb) for each in later] == [
        (["d"], "deregister"),
        (["b"], "renew"),
        (["c"], "renew"),
    ]


def test_cancelled_calls_do_not_pile_up_behind_one_that_waits():
    level = PriorityLevel(Priority.RENEW)
    level.add(waiting := call("waits", age=80))
    for number in range(5000):
        level.add(cancelled := call(number))
        level.discard(cancelled)
    assert len(level._heap) < 1100
    assert level.pop() is waiting


def history(seed):
    """What a queue does with random calls, to a target that is mostly healthy."""
    random.seed(seed)  # The jitter of retries too.
    stats, now, in_flight, seen = FlowStats(), NOW, [], []
    limit = ConcurrencyLimit(4, 16)
    queue = CallQueue(CircuitBreaker("toy", 1), limit, stats, batch_size=1, refill_rate=50)
    for step in range(600):
        now += 0.05
        kinds = [Priority.RENEW] if step % 100 < 70 else list(Priority)
        for _ in range(random.randrange(6)):
            queue.submit(call(random.randrange(40), random.choice(kinds), random.uniform(30, 60)))
        if queue.take_ping(now):
            queue.finish_ping(now, ok=random.random() < 0.8)
        in_flight += queue.take_many(now, limit.limit - len(in_flight))
        random.shuffle(in_flight)
        cut = random.randint(0, len(in_flight))
        done, in_flight = in_flight[:cut], in_flight[cut:]
        for (each,) in done if step % 100 > 85 else ():
            each.error = Unavailable("down")
        answered = ids(queue.finish(done, now + 0.01))
        seen.append((answered, dict(queue.in_flight), queue.ready_at(), limit.limit))
    return seen, stats.calls, stats.heartbeat_lateness.counts


@pytest.mark.parametrize("seed", range(10))
def test_the_short_ways_for_a_healthy_target_change_nothing(seed, monkeypatch):
    with_short_ways = history(seed)
    monkeypatch.setattr(CallQueue, "_is_healthy", False)
    assert history(seed) == with_short_ways


def test_a_probe_that_outlasts_its_quarantine_does_not_block_the_next_one():
    def quarantine(now):
        for name in "abcde":
            queue.submit(call(name, Priority.CHANGE))
        for batch in queue.take_many(now, 8):
            batch[0].error = Unavailable("refused")
            queue.finish([batch], now)
        queue.submit(call("probe", Priority.CHANGE))

    queue = new_queue()
    queue.submit(call("slow", Priority.CHANGE))
    slow = queue.take(NOW)
    quarantine(NOW)
    probe = queue.take(NOW + 5)
    queue.finish([slow], NOW + 5)
    queue.finish([probe], NOW + 5)
    quarantine(NOW + 6)
    assert ids(probe) == ids(queue.take(NOW + 11)) == ["probe"]
