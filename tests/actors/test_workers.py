"""The real threads behind a target's calls."""

import queue
import time
from types import SimpleNamespace

from actors.calls import workers
from actors.calls.call import Call, Priority
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.telemetry.stats import FlowStats
from adapters.core.model import ObjectRef, Record
from tests.harness.support.waiting import TIMEOUT


def test_workers_pause_only_for_a_dispatcher_that_is_behind_and_never_stop(monkeypatch):
    happened, answers, backlogs = [], queue.SimpleQueue(), iter([0, 10_000, 10_000, 0])
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: happened.append("pause"))
    monkeypatch.setattr(workers, "time", clock)
    target = SimpleNamespace(renew=lambda record: happened.append(record.id))
    calls = CallQueue(
        CircuitBreaker("toy", 1), ConcurrencyLimit(1, 1), FlowStats(), batch_size=1, refill_rate=1
    )
    pool = workers.ThreadPerCall("toy", target, calls, lambda: next(backlogs))
    for name in "abcd":
        record = Record(name, ObjectRef("Service", "shop", "cart"), None)
        pool.submit(Call(Priority.RENEW, record, SimpleNamespace(tell=answers.put), due=0))

    pool.start()
    for _ in range(4):
        answers.get(timeout=TIMEOUT)

    assert pool.stop(time.monotonic() + TIMEOUT)
    assert happened == ["a", "b", "pause", "c", "pause", "d"]
