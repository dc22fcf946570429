"""The thread that keeps an AsyncTarget's calls in flight, and purge's use of the same verbs."""

import contextlib
import queue
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from actors.calls.call import Call, Priority
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.workers import CallLoop
from actors.cli.bulk import deregister_all
from actors.runtime.dispatcher import Dispatcher
from actors.telemetry.stats import FlowStats
from adapters.core.errors import Fenced, Unavailable
from adapters.core.interfaces import AsyncTarget, Target
from adapters.core.model import ObjectRef, Record
from adapters.core.write_fence import Access, WriteFence
from adapters.http import HttpClient
from adapters.http.multiplexer import CurlMultiplexer
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.http.scripted import ScriptedServer, answer


class HttpTarget(AsyncTarget):
    """Each verb is one request. A batch of heartbeats renews all but the record `1`."""

    workers = 4

    def __init__(self, server):
        self.fence = WriteFence()
        self._http = HttpClient(server.url, option="--x", fence=self.fence, timeout=TIMEOUT)

    async def _send(self, method, path, access=None):
        reply = await self._http.prepare(method, f"/{path}", access=access)
        if reply.status != 200:
            raise reply.unexpected()
        return True

    async def aregister(self, record):
        await self._send("POST", record.id)

    async def aderegister(self, record):
        await self._send("DELETE", record.id)

    async def arenew(self, record):
        return await self._send("PUT", record.id, Access.RENEW)

    async def arenew_all(self, records):
        await self._send("PUT", "all", Access.RENEW)
        return {record.id for record in records} - {"1"}

    async def aping(self):
        await self._send("GET", "ping")

    def records(self):
        return []


class BlockingTarget(Target):
    workers = 4

    def __init__(self, server):
        self._target = HttpTarget(server)
        self.fence = self._target.fence

    def register(self, record):
        self._target.register(record)

    def deregister(self, record):
        self._target.deregister(record)

    def records(self):
        return []


class CountingMultiplexer(CurlMultiplexer):
    polls = 0

    def poll(self, timeout):
        self.polls += 1
        super().poll(timeout)


class Rig:
    def __init__(self, server, *, renewal_batch_size=1, refill_rate=1000):
        self.server, self.target = server, HttpTarget(server)
        self.dispatcher, self.multiplexer = Dispatcher(), CountingMultiplexer()
        self._answers = queue.SimpleQueue()
        calls = CallQueue(
            CircuitBreaker("toy", 0.05),
            ConcurrencyLimit(4, 4),
            FlowStats(),
            batch_size=1,
            refill_rate=refill_rate,
            renewal_batch_size=renewal_batch_size,
        )
        self.loop = CallLoop("toy", self.target, calls, self.multiplexer, self.dispatcher)

    def submit(self, priority, count=1):
        actor = SimpleNamespace(tell=self._answers.put, is_alive=lambda: True)
        for record in records(count):
            self.loop.submit(Call(priority, record, actor, due=time.monotonic()))
        while self.dispatcher.turn():
            pass

    def errors(self, count=1):
        calls = [self._answers.get(timeout=TIMEOUT / 2) for _ in range(count)]
        return {call.record.id: call.error and type(call.error) for call in calls}


def records(count):
    return [Record(str(n), ObjectRef("Service", "shop", f"app-{n}"), None) for n in range(count)]


@pytest.fixture
def rig():
    with contextlib.ExitStack() as stack:

        def make(*answers, **options):
            made = Rig(stack.enter_context(ScriptedServer(*answers)), **options)
            stack.callback(lambda: made.loop.stop(time.monotonic() + TIMEOUT))
            return made

        yield make


@pytest.mark.parametrize("priority", Priority)
def test_each_call_wakes_an_idle_loop(rig, priority):
    (rig := rig(answer())).loop.start()
    for _ in range(50):
        rig.submit(priority)
        assert rig.errors() == {"0": None}


def test_stopping_waits_for_the_calls_in_flight_and_sends_no_more(rig):
    released = threading.Event()
    rig = rig(lambda connection: released.wait(TIMEOUT) and connection.sendall(answer()))
    rig.loop.start()
    rig.submit(Priority.CHANGE, 10)
    eventually(lambda: len(rig.server.requests) == 4)
    assert not rig.loop.stop(time.monotonic())
    released.set()
    assert rig.loop.stop(time.monotonic() + TIMEOUT)
    assert (rig.errors(4), len(rig.server.requests)) == (dict.fromkeys("0123"), 4)


def test_a_closed_fence_stops_writes_and_no_heartbeat(rig):
    (rig := rig(answer())).loop.start()
    rig.target.fence.close()
    rig.submit(Priority.WITHDRAW, 20)
    assert set(rig.errors(20).values()) == {Fenced}
    rig.submit(Priority.RENEW)
    assert rig.errors() == {"0": None}
    assert [sent.method for sent in rig.server.requests] == ["PUT"]


def test_an_outage_is_waited_out_without_spinning(rig):
    (rig := rig(answer(503))).loop.start()
    rig.submit(Priority.CHANGE, 6)
    assert set(rig.errors(6).values()) == {Unavailable}
    eventually(lambda: sum(sent.target == "/ping" for sent in rig.server.requests) >= 4)
    assert rig.loop.outage
    assert rig.multiplexer.polls < 20 * len(rig.server.requests)
    rig.server.answers = [answer()]
    eventually(lambda: not rig.loop.outage)


def test_paced_refills_all_go_without_spinning(rig):
    (rig := rig(answer(), refill_rate=40)).loop.start()
    rig.submit(Priority.REFILL, 12)
    assert set(rig.errors(12).values()) == {None}
    assert rig.multiplexer.polls < 20 * 12


@pytest.mark.parametrize(("status", "alone"), [(200, "1"), (500, "012")])
def test_heartbeats_that_a_batch_did_not_renew_go_again_alone(rig, status, alone):
    rig = rig(answer(status), answer(), renewal_batch_size=10)
    rig.submit(Priority.RENEW, 3)
    rig.loop.start()
    assert rig.errors(3) == dict.fromkeys("012")
    assert sorted(sent.target[1:] for sent in rig.server.requests) == [*alone, "all"]


on_each_kind = pytest.mark.parametrize("kind", [HttpTarget, BlockingTarget])


@on_each_kind
def test_purge_tries_each_record_once_and_names_those_that_failed(kind):
    with ScriptedServer(answer(500), answer()) as server:
        outcomes = list(deregister_all(kind(server), records(30)))
    ids = sorted(record.id for record in records(30))
    assert sorted(record.id for record, _ in outcomes) == ids
    assert sorted(sent.target[1:] for sent in server.requests) == ids
    [(record, error)] = [outcome for outcome in outcomes if outcome[1]]
    assert f"/{record.id} answered 500" in str(error)


@on_each_kind
def test_purge_passes_no_closed_fence(kind):
    with ScriptedServer(answer()) as server:
        (target := kind(server)).fence.close()
        errors = [type(error) for _, error in deregister_all(target, records(30))]
    assert (errors, server.requests) == ([Fenced] * 30, [])


def test_ctrl_c_ends_a_purge_even_within_a_callback_of_libcurls(monkeypatch):
    monkeypatch.setattr(
        "adapters.http.curl.CurlHandle._check_fence", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ScriptedServer(answer()) as server, pytest.raises(KeyboardInterrupt):
            list(deregister_all(HttpTarget(server), records(100)))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(server.requests) <= HttpTarget.workers
