"""From a slice being written to the registry being written."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from scripts.programs.benchmark.bench import Bench
from scripts.programs.benchmark.figures import Figure, percentile
from scripts.programs.benchmark.fleet import Connection, Slice
from tests.harness.fakes.eureka import FakeEureka, Write
from tests.harness.support.waiting import eventually

_CHANGES_A_SECOND = 20
_MAX_P99 = 100


def changes(bench: Bench) -> Iterator[Figure]:
    """Slice written to registry written, at 20 changes a second."""
    yield from _steady_changes(bench, bench.slices(bench.plan.instances), bench.plan.window / 2)


def wide(bench: Bench) -> Iterator[Figure]:
    """The same in one Service that has half of the instances."""
    yield from _steady_changes(bench, bench.wide_service(), bench.plan.window / 4)


def overtaking(bench: Bench) -> Iterator[Figure]:
    """A withdrawal in the middle of a cold sync."""
    delays, overtaken = zip(*(_overtake(bench) for _ in range(bench.plan.repeats)), strict=True)
    yield Figure("slice written to registry written", delays, "ms")
    yield Figure("registrations that it overtook", overtaken, at_least=1)


def withdrawal_delay(bench: Bench, server: FakeEureka, slice_: Slice) -> float:
    """In ms. The endpoint is registered again by the time this returns."""
    since = server.counts()["writes"]
    with closing(Connection(bench.plane)) as api:
        began = api.set_ready(slice_, 0, False)
        [withdrawal] = eventually(lambda: server.writes("deregister", since=since))
        api.set_ready(slice_, 0, True)
    eventually(lambda: server.writes("register", since=since))
    return 1000 * (withdrawal.at - began)


def _steady_changes(bench: Bench, slices: Sequence[Slice], seconds: float) -> Iterator[Figure]:
    endpoints = [(slice_, n) for slice_ in slices for n in range(len(slice_.endpoints))]
    count = min(len(endpoints) // 2, int(seconds * _CHANGES_A_SECOND / 2))
    chance, rounds, writes_each = random.Random(0), [], []
    with FakeEureka() as server, bench.mirror(slices, "--to-eureka", server.url) as run:
        run.until_registered(len(endpoints))
        cpu = run.cpu
        for _ in range(bench.plan.repeats):
            delays, writes = _round(bench, server, chance.sample(endpoints, count))
            rounds.append(delays)
            writes_each.append(writes / len(delays))
        cpu, peak = run.cpu - cpu, run.peak_mib
    yield Figure(f"median of {2 * count:,} changes", [percentile(r, 50) for r in rounds], "ms")
    yield Figure("p99", [percentile(r, 99) for r in rounds], "ms", at_most=_MAX_P99)
    yield Figure("slowest", [max(r) for r in rounds], "ms")
    yield Figure("writes for each change", writes_each, at_most=1)
    yield Figure("CPU, heartbeats included", [100 * cpu / seconds / len(rounds)], "%")
    yield Figure(f"peak memory, holding {len(endpoints):,}", [peak], "MiB")


def _round(bench: Bench, server: FakeEureka, endpoints) -> tuple[list[float], int]:
    """Each goes unready, then each comes back. Returns delays in ms, and the number of writes."""
    since, sent = server.counts()["writes"], {}
    with closing(Connection(bench.plane)) as api:
        due = time.monotonic()
        for verb in ("deregister", "register"):
            for slice_, position in endpoints:
                time.sleep(max(0, due - time.monotonic()))
                due += 1 / _CHANGES_A_SECOND
                began = api.set_ready(slice_, position, verb == "register")
                sent[verb, slice_.addresses[position]] = began

    def all_writes() -> list[Write]:
        writes = [write for write in server.writes(since=since) if write.verb != "renew"]
        assert sent.keys() <= {(write.verb, _address(write)) for write in writes}
        return writes

    time.sleep(0.5)  # The fake has one thread: reading its log would delay the last writes.
    writes = eventually(all_writes)
    arrived = {(write.verb, _address(write)): write.at for write in reversed(writes)}
    return [1000 * (arrived[change] - began) for change, began in sent.items()], len(writes)


def _overtake(bench: Bench) -> tuple[float, int]:
    count = bench.plan.instances
    slices = bench.slices(count)
    places = {address: (s, n) for s in slices for n, address in enumerate(s.addresses)}
    with (
        FakeEureka() as server,
        closing(Connection(bench.plane)) as api,
        bench.mirror(slices, "--to-eureka", server.url),
    ):
        place = places[_address(eventually(server.writes)[0])]
        began = api.set_ready(*place, False)
        time.sleep(0.5)  # As above.
        withdrawal = eventually(lambda: server.writes("deregister"))[0]
        overtaken = count - sum(write.at < withdrawal.at for write in server.writes("register"))
        api.set_ready(*place, True)
    return 1000 * (withdrawal.at - began), overtaken


def _address(write: Write) -> str:
    return write.id.split("-")[-3]
