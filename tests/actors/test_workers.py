"""The real threads behind a target's calls."""

import queue
import threading
import time
from types import SimpleNamespace

from actors.calls import workers
from actors.calls.call import Call, Priority
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.telemetry.stats import FlowStats
from adapters.core.model import ObjectRef, Record
from tests.harness.support.waiting import TIMEOUT, eventually_equal


def test_workers_pause_only_for_a_dispatcher_that_is_behind_and_never_stop(monkeypatch):
    happened, answers, backlogs = [], queue.SimpleQueue(), iter([0, 10_000, 10_000, 0])
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: happened.append("pause"))
    monkeypatch.setattr(workers, "time", clock)
    target = SimpleNamespace(renew=lambda record: happened.append(record.id))
    calls = CallQueue(
        CircuitBreaker("toy", 1), ConcurrencyLimit(1, 1), FlowStats(), batch_size=1, refill_rate=1
    )
    pool = workers.Workers("toy", target, calls, lambda: next(backlogs))
    for name in "abcd":
        record = Record(name, ObjectRef("Service", "shop", "cart"), None)
        pool.submit(Call(Priority.RENEW, record, SimpleNamespace(tell=answers.put), due=0))

    pool.start()
    for _ in range(4):
        answers.get(timeout=TIMEOUT)

    assert pool.stop(time.monotonic() + TIMEOUT)
    assert happened == ["a", "b", "pause", "c", "pause", "d"]


def test_threads_come_and_go_with_the_limit():
    limit = SimpleNamespace(limit=1, observe=lambda *_, **__: None)
    calls = CallQueue(CircuitBreaker("toy", 1), limit, FlowStats(), batch_size=1, refill_rate=1)
    pool = workers.Workers("elastic", SimpleNamespace(renew=lambda _: True), calls, lambda: 0)
    pool.start()

    def callers_after_a_call():
        record = Record("a", ObjectRef("Service", "shop", "cart"), None)
        pool.submit(Call(Priority.RENEW, record, SimpleNamespace(tell=lambda _: None), due=0))
        names = [thread.name for thread in threading.enumerate()]
        return sum(name.startswith("elastic-") and name[-1].isdigit() for name in names)

    for limit.limit in (6, 2):
        eventually_equal(callers_after_a_call, limit.limit)
    assert pool.stop(time.monotonic() + TIMEOUT)
