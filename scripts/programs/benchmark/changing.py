"""From a slice being written to the registry being written, against a bare watch."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import orjson

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench, fake_eureka, to_fake
from scripts.programs.benchmark.cluster import Connection
from scripts.programs.benchmark.figures import Figure, percentile, ratios
from scripts.programs.benchmark.fleet import Slice
from tests.harness.fakes.eureka import FakeEureka, Write
from tests.harness.support.waiting import eventually

_CHANGES_A_SECOND = 10

Place = tuple[Slice, int]  # Of an endpoint.
Sent = dict[tuple[str, str], float]  # When each change began, by its verb and address.


class Round(NamedTuple):
    """A stretch of steady changes. Delays are in ms."""

    ours: list[float]
    bare: list[float]
    writes: int
    listings: int


def changes(bench: Bench) -> Iterator[Figure]:
    """Slice written to registry written, at 10 changes a second, a listing included."""
    rounds = _rounds(bench, bench.slices(bench.plan.instances), bench.plan.window)
    yield from delay_figures(rounds, at_most=3)


def wide(bench: Bench) -> Iterator[Figure]:
    """The same, briefly, in one Service that has half of the instances."""
    yield from delay_figures(_rounds(bench, bench.wide_service(), bench.plan.window / 6))


def overtaking(bench: Bench) -> Iterator[Figure]:
    """A withdrawal in the middle of a cold sync."""
    delays, overtaken = zip(*(_overtake(bench) for _ in range(bench.plan.repeats)), strict=True)
    yield Figure("slice written to registry written", delays, "ms")
    yield Figure("registrations that it overtook", overtaken, at_least=1)


def change_for(seconds: float, bench: Bench, server: FakeEureka, slices: Sequence[Slice]) -> Round:
    """Some endpoints go unready, then come back. A bare watch sends the same to another fake."""
    places = [(slice_, n) for slice_ in slices for n in range(len(slice_.endpoints))]
    count = min(len(places) // 4, int(seconds * _CHANGES_A_SECOND / 2))
    places = random.sample(places, count)
    with fake_eureka() as baseline, bare.process() as process:
        watch = process.submit(bare.watch, bench.cluster.login, baseline.port, _writes(places))
        eventually(lambda: watch.done() or baseline.counts()["instances"] == count)
        before = server.counts()
        sent = _flip(bench, places, pause=seconds / count / 2)
        watch.result()
        bare_delays = _delays(sent, baseline, since=count)
    ours, after = _delays(sent, server, before["writes"]), server.counts()
    return Round(ours, bare_delays, *(after[n] - before[n] for n in ("writes", "listings")))


def delay_figures(rounds: Sequence[Round], at_most: float = math.inf) -> Iterator[Figure]:
    ours, bares = [each.ours for each in rounds], [each.bare for each in rounds]
    p99, bare_p99 = ([percentile(delays, 99) for delays in whose] for whose in (ours, bares))
    yield Figure(f"median of {len(ours[0]):,} changes", [percentile(d, 50) for d in ours], "ms")
    yield Figure("median of a bare watch", [percentile(d, 50) for d in bares], "ms")
    yield Figure("slowest", [max(delays) for delays in ours], "ms")
    yield Figure("p99", p99, "ms")
    yield Figure("p99 of a bare watch", bare_p99, "ms")
    yield Figure("times the bare watch", ratios(p99, bare_p99), "x", at_most=at_most)
    yield Figure("writes for each change", [r.writes / len(r.ours) for r in rounds], at_most=1)
    yield Figure("listings meanwhile", [each.listings for each in rounds])


def _rounds(bench: Bench, slices: Sequence[Slice], seconds: float) -> list[Round]:
    with fake_eureka() as server, bench.mirror(slices, *to_fake(server)) as run:
        run.until_stored(server, sum(len(slice_.endpoints) for slice_ in slices))
        return [change_for(seconds, bench, server, slices) for _ in range(bench.plan.repeats)]


def _writes(places: Sequence[Place]) -> dict[tuple[str, bool], bare.Request]:
    writes = {}
    for slice_, position in places:
        alone = [replace(slice_, endpoints=[slice_.endpoints[position]])]
        [writes[slice_.addresses[position], True]] = bare.eureka_registrations(alone)
        [writes[slice_.addresses[position], False]] = bare.eureka_calls("DELETE", alone)
    return writes


def _flip(bench: Bench, places: Sequence[Place], pause: float) -> Sent:
    sent, due = {}, time.monotonic()
    with closing(Connection(bench.cluster.login)) as api:
        for verb in ("deregister", "register"):
            for slice_, position in places:
                began = _set_ready(api, slice_, position, verb == "register")
                sent[verb, slice_.addresses[position]] = began
                due += pause
                time.sleep(max(0, due - time.monotonic()))
    return sent


def _set_ready(api: Connection, slice_: Slice, position: int, ready: bool) -> float:
    """Returns when the write began, so a delay counted from then includes the server's."""
    slice_.set_ready(position, ready)
    body, began = orjson.dumps(slice_.manifest()), time.monotonic()
    api.call("PUT", slice_.path, body).read()
    return began


def _delays(sent: Sent, server: FakeEureka, since: int) -> list[float]:
    def delays() -> list[float]:
        arrived = {(w.verb, _address(w)): w.at for w in reversed(server.writes(since=since))}
        return [1000 * (arrived[change] - began) for change, began in sent.items()]

    return eventually(delays, what="a write for each change")


def _overtake(bench: Bench) -> tuple[float, int]:
    count = bench.plan.instances
    slices = bench.slices(count)
    places = {address: (s, n) for s in slices for n, address in enumerate(s.addresses)}
    with (
        fake_eureka() as server,
        closing(Connection(bench.cluster.login)) as api,
        bench.mirror(slices, *to_fake(server)) as run,
    ):
        run.until(lambda: server.counts()["writes"] > 0, "a first write")
        place = places[_address(server.writes()[0])]
        began = _set_ready(api, *place, False)
        try:
            time.sleep(0.5)  # The fake has one thread: reading its log would delay the write.
            withdrawal = eventually(lambda: server.writes("deregister"))[0]
        finally:
            _set_ready(api, *place, True)
        overtaken = count - sum(write.at < withdrawal.at for write in server.writes("register"))
    return 1000 * (withdrawal.at - began), overtaken


def _address(write: Write) -> str:
    return write.id.split("-")[-3]
