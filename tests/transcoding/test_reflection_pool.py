"""Who reflects when. Each `read` is one round of the scheduler, so the tests set the pace."""

import queue
import threading
from typing import NamedTuple

import pytest

from adapters.controllers.transcoding import reflection_pool as module
from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.filters import FilterInputs
from adapters.controllers.transcoding.objects import Revision
from adapters.controllers.transcoding.reflection_pool import ReflectionPool
from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef, Record
from adapters.core.write_fence import WriteFence
from tests.harness.support.waiting import TIMEOUT, eventually


def ref(name):
    return ObjectRef("Deployment", "shop", name)


class Attempt(NamedTuple):
    label: str
    abandoned: threading.Event
    answer: queue.SimpleQueue
    thread: threading.Thread

    def end(self, error=None):
        self.answer.put(error)
        self.thread.join(TIMEOUT)


class Bench:
    def __init__(self, workers, fence):
        self.reflections = ReflectionPool(self._make, fence, workers=workers, max_wait=1e-9)
        self._attempts = {}

    def want(self, name, number=1):
        revision = Revision(ref(name), "uid", f"{name}-{number}", "uid", number, {}, {})
        outcome = self.reflections.want(ref(name), FilterInputs(revision, Exposure(1)))
        return outcome and outcome.result

    def round(self):
        """The attempts that one round starts, by ReplicaSet."""
        before = set(threading.enumerate())
        self.reflections.read()
        new = [t for t in set(threading.enumerate()) - before if t.name == "grpc-reflection"]
        attempts = [eventually(lambda thread=thread: self._attempts[thread]) for thread in new]
        return {attempt.label: attempt for attempt in attempts}

    def close(self):
        for attempt in self._attempts.values():
            attempt.end()

    def _make(self, inputs, abandoned):
        thread, answer = threading.current_thread(), queue.SimpleQueue()
        self._attempts[thread] = Attempt(inputs.revision.name, abandoned, answer, thread)
        if error := answer.get():
            raise error
        return Record(inputs.revision.name, inputs.revision.deployment, {})


@pytest.fixture
def fence():
    return WriteFence()


@pytest.fixture
def bench(fence, monkeypatch):
    monkeypatch.setattr(module, "_FENCE_POLL", 0)
    bench = Bench(2, fence)
    yield bench
    bench.close()


def test_deployments_run_side_by_side_within_the_bound(bench):
    for name in "abc":
        bench.want(name)
    started = bench.round()
    assert set(started) == {"a-1", "b-1"}
    assert not bench.round()
    started["b-1"].end()
    assert set(bench.round()) == {"c-1"}
    assert bench.want("b").id == "b-1"


def test_one_deployments_work_is_serial_and_only_the_latest_counts(bench):
    bench.want("a", 1)
    first = bench.round()["a-1"]
    bench.want("a", 2)
    bench.want("a", 3)
    assert first.abandoned.is_set()
    assert not bench.round()
    first.end()
    assert bench.reflections.get(ref("a")) is None
    assert set(bench.round()) == {"a-3"}


def test_work_asked_for_again_while_its_forgotten_attempt_runs_is_not_stranded(bench):
    bench.want("a")
    first = bench.round()["a-1"]
    bench.reflections.forget(ref("a"))
    bench.want("a")
    assert not bench.round()
    first.end()
    bench.round()["a-1"].end()
    assert bench.want("a").id == "a-1"


def test_first_attempts_go_before_repeats(bench):
    bench.want("a"), bench.want("b")
    for attempt in bench.round().values():
        attempt.end(Rejected("down"))
    assert bench.want("a").cause == "down"
    bench.want("c"), bench.want("d")
    assert set(bench.round()) == {"c-1", "d-1"}


def test_crash_in_an_attempt_is_reported_and_retried(bench):
    bench.want("a")
    bench.round()["a-1"].end(IndexError("surprise"))
    assert bench.want("a").cause == "IndexError: surprise"
    eventually(bench.round)["a-1"].end()
    assert bench.want("a").id == "a-1"


def test_standby_reflects_on_nothing_until_it_leads(bench, fence):
    fence.close()
    bench.want("a")
    assert not bench.round()
    fence.open_until(float("inf"))
    assert set(bench.round()) == {"a-1"}
