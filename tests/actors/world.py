"""The real tree and call queue, in virtual time and on one thread."""

import io
import json
import random
from dataclasses import replace

from actors.calls.call import perform, take_listing
from actors.calls.call_queue import CallQueue
from actors.calls.circuit_breaker import CircuitBreaker
from actors.calls.concurrency import ConcurrencyLimit
from actors.calls.workers import answers_ping
from actors.context import Context, Flow
from actors.messages import Lead
from actors.reconcile.timing import TimingSettings
from actors.root import RootActor
from actors.runtime.dispatcher import NEVER, Dispatcher
from actors.runtime.pooled import tell
from actors.runtime.supervision import System
from actors.telemetry.log_writer import LogWriter
from actors.telemetry.stats import FlowStats
from adapters.core.interfaces import Source
from adapters.core.write_fence import WriteFence
from tests.actors.toys import KIND, App, AppInformer, AppView, Store, ToyTarget


def addresses(count, first=0):
    return frozenset(f"10.0.{n // 250}.{n % 250 + 1}" for n in range(first, first + count))


class VirtualWorkers:
    """Each call takes `world.latency` plus its verb's `slowness`, and takes effect at its end."""

    def __init__(self, world, target, queue):
        self._world, self._target, self._queue = world, target, queue
        self._busy = 0
        self.submit, self.cancel = queue.submit, queue.cancel

    @property
    def outage(self):
        return self._queue.breaker.error

    @property
    def ready_at(self):
        return self._queue.ready_at() if self._has_idle_worker else NEVER

    @property
    def _has_idle_worker(self):
        return self._busy < self._queue.concurrency.limit

    def list_records(self, request):
        listing = take_listing(self._target, request.expected, self._world.now)
        self._later("list", lambda _: tell(request.reply_to, listing))

    def pump(self):
        if self._has_idle_worker and self._queue.take_ping(self._world.now):
            self._busy += 1
            self._later("list", self._finish_ping)
        for batch in self._queue.take_many(
            self._world.now, self._queue.concurrency.limit - self._busy
        ):
            self._busy += 1
            for call in batch:
                self._world.on_call(call)
            self._later(batch[0].priority.verb, self._finish, batch)

    def _finish_ping(self, _):
        self._busy -= 1
        self._queue.finish_ping(self._world.now, ok=answers_ping(self._target))

    def _finish(self, batch):
        perform(self._target, batch)
        self._busy -= 1
        for call in self._queue.finish([batch], self._world.now):
            self._world.on_result(call)
            tell(call.reply_to, call)

    def _later(self, verb, handler, message=None):
        world = self._world
        takes = world.latency() + world.slowness.get(verb, 0.0)
        world.dispatcher.post_at(world.now + takes, handler, message)


class World:
    def __init__(self, *, leased=True, listing_lag=0.0, debounce=None, **timing):
        random.seed(0)  # The jitter of retries.
        self.now = 1000.0
        self.latency = lambda: 0.01
        self.slowness = {}
        self.max_workers = 0
        self.on_call = self.on_result = lambda call: None
        self.covers = lambda ref: True
        self.timing = TimingSettings(**timing)
        self.store = Store(self.clock, leased)
        self.observer = None
        self.apps = {}
        self.published = []
        self._listing_lag, self._debounce = listing_lag, debounce
        self._output = io.BytesIO()

    def clock(self):
        return self.now

    def start(self, *, leading=True, listed=True):
        """A new process. Any earlier one is gone as after kill -9."""
        self.dispatcher, self.log_writer = Dispatcher(self.clock), LogWriter(self._output)
        self.fence, self.stats = WriteFence(clock=self.clock), FlowStats()
        self.target = ToyTarget(self.store, self.fence)
        self.target.listing_lag = self._listing_lag
        breaker = CircuitBreaker("toy", self.timing.retry_interval)
        queue = CallQueue(
            breaker,
            ConcurrencyLimit(self.target.workers, self.max_workers),
            self.stats,
            batch_size=ToyTarget.batch_size,
            refill_rate=self.timing.refill_rate,
        )
        self.workers = VirtualWorkers(self, self.target, queue)
        flow = Flow("toy", self.new_source(), self.target, self.covers, observer=self.observer)
        publish = lambda *event: self.published.append(event)  # noqa: E731
        context = Context(flow, self.timing, self.workers, self.stats, self.fence, publish)
        self.root = RootActor(
            [context], leading=leading, snapshot_interval=300, stopped=lambda: None
        )
        self.root.launch(System(self.dispatcher, self.log_writer))
        if listed:
            self.relist()
        return self

    def new_source(self):
        self.informer = AppInformer(self.clock)
        return Source((KIND,), AppView, [self.informer], debounce=self._debounce)

    def run(self, seconds=1.0):
        end = self.now + seconds
        while True:
            while self.dispatcher.turn():
                pass
            self.workers.pump()
            upcoming = min(self.dispatcher.next_timer, self.workers.ready_at)
            if upcoming > end:
                self.now = end
                return self
            self.now = max(self.now, upcoming)

    def put(self, name, *, announced=True, **fields):
        self.apps[name] = replace(self.apps.get(name, App()), **fields)
        if announced:
            self.informer.put(name, self.apps[name])

    def delete(self, name, *, announced=True):
        self.apps.pop(name, None)
        if announced:
            self.informer.put(name, None)

    def relist(self):
        self.informer.replace(dict(self.apps))

    def tell(self, message):
        tell(self.root.actor_ref, message)

    def lead(self, leading):
        self.tell(Lead(leading))

    def wanted(self):
        return {k: r for name, app in self.apps.items() for k, r in app.records(name).items()}

    def actors(self, role=None):
        def walk(actor):
            if actor.actor_ref.is_alive():
                yield actor
                for child in actor.children.values():
                    yield from walk(child)

        return [actor for actor in walk(self.root) if role in (None, actor.role)]

    def crash(self, actor):
        def fail(message):
            raise RuntimeError("a bug")

        actor.receive = fail
        tell(actor.actor_ref, "anything")

    def events(self, msg):
        self.log_writer.flush()
        events = map(json.loads, self._output.getvalue().splitlines())
        return [event for event in events if event["msg"] == msg]
