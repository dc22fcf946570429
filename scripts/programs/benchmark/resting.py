"""What it costs to keep a registry full while nothing changes."""

import math
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench, Run, fake_eureka, to_fake
from scripts.programs.benchmark.cluster import AUDITED
from scripts.programs.benchmark.figures import Figure, ratios
from scripts.programs.benchmark.fleet import REPLICAS
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.servers.consul import Consul
from tests.harness.servers.tools import ROOT, Unavailable

_RELEASE = "3a20d05"


class Heartbeats:
    """The CPU that a process spends for each heartbeat, and that of a bare call just after."""

    def __init__(self, run: Run, server: FakeEureka, bare_call: Callable[[], float]) -> None:
        self._run, self._server, self._bare_call = run, server, bare_call
        self._ours, self._bare = [], []

    @contextmanager
    def window(self) -> Iterator[None]:
        cpu, renewals = self._run.cpu, self._server.counts()["renewals"]
        yield
        cpu, renewals = self._run.cpu - cpu, self._server.counts()["renewals"] - renewals
        self._ours.append(1e6 * cpu / renewals)
        self._bare.append(1e6 * self._bare_call())

    def figures(self, name: str, at_most: float = math.inf) -> Iterator[Figure]:
        times = ratios(self._ours, self._bare)
        yield Figure(f"{name}: CPU for a heartbeat, all included", self._ours, "us")
        yield Figure(f"{name}: CPU for a bare call", self._bare, "us")
        yield Figure(f"{name}: times a bare call", times, "x", at_most=at_most)


@contextmanager
def bare_heartbeats(bench: Bench, *, tls: bool = False) -> Iterator[Callable[[], float]]:
    """Gives a function that measures the seconds of CPU for one bare heartbeat."""
    slices = bench.slices(bench.plan.half)
    calls = 4 * bare.eureka_calls("PUT", slices)  # A second or two of them.
    with fake_eureka(tls=tls) as server, bare.process() as process:

        def send(requests: list[bare.Request]) -> bare.Cost:
            return process.submit(bare.send, server.port, requests, server.ca_file).result()

        send(bare.eureka_registrations(slices))
        yield lambda: send(calls).cpu / len(calls)


class Shares:
    """The share of a core that each of several processes takes. Each is charged its own only."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self._runs = runs
        self._percents = {name: [] for name in runs}

    @contextmanager
    def window(self) -> Iterator[None]:
        began, before = time.monotonic(), {name: run.cpu for name, run in self._runs.items()}
        yield
        seconds = time.monotonic() - began
        for name, run in self._runs.items():
            self._percents[name].append(100 * (run.cpu - before[name]) / seconds)

    def figures(self, goals: Mapping[str, float] | None = None) -> Iterator[Figure]:
        for name, run in self._runs.items():
            goal = (goals or {}).get(name, math.inf)
            yield Figure(f"{name}: share of a core", self._percents[name], "%", at_most=goal)
            yield Figure(f"{name}: peak memory", [run.peak_mib], "MiB")
            yield Figure(f"{name}: threads", [run.threads])


def rest(bench: Bench) -> Iterator[Figure]:
    """CPU, memory and threads at rest: to the fake Eureka, with TLS too, and to Consul."""
    plan, slices = bench.plan, bench.slices(bench.plan.instances)
    with ExitStack() as stack:
        enter, runs, heartbeats = stack.enter_context, {}, {}
        for name, tls in (("Eureka", False), ("with TLS", True)):
            server = enter(fake_eureka(tls=tls))
            runs[name] = run = enter(bench.mirror(slices, *to_fake(server)))
            run.until_stored(server, plan.instances)
            heartbeats[name] = Heartbeats(run, server, enter(bare_heartbeats(bench, tls=tls)))
        runs["Consul"] = enter(bench.mirror(slices, "--to-consul", enter(Consul()).url))
        runs["Consul"].until_registered(plan.instances)
        time.sleep(plan.heartbeat)  # The first listings after the writes are not yet routine.
        shares = Shares(runs)
        for _ in range(plan.repeats):
            with heartbeats["Eureka"].window(), heartbeats["with TLS"].window(), shares.window():
                time.sleep(plan.window)
        yield from heartbeats["Eureka"].figures("Eureka", at_most=1)
        yield from heartbeats["with TLS"].figures("with TLS")
        yield from shares.figures()


def unused(bench: Bench) -> Iterator[Figure]:
    """A plain mirror of one Service beside the first release's, which had fewer features."""
    plan, slices = bench.plan, bench.one_service()
    with ExitStack() as stack:
        runs = {}
        for user, source in zip(AUDITED, (ROOT, _release(bench)), strict=True):
            server = stack.enter_context(fake_eureka())
            mirror = bench.mirror(slices, *to_fake(server), user=user, PYTHONPATH=str(source))
            runs[user] = stack.enter_context(mirror)
            runs[user].until_stored(server, REPLICAS)
        time.sleep(plan.heartbeat)
        shares, at_start = Shares(runs), {user: _requests(bench, user) for user in runs}
        for _ in range(plan.repeats):
            with shares.window():
                time.sleep(plan.window)
        yield from shares.figures()
        for user in runs:
            at_rest = _requests(bench, user) - at_start[user]
            for when, requests in (("to start", at_start[user]), ("at rest", at_rest)):
                kinds = ", ".join(sorted(requests))
                yield Figure(f"{user}: API requests {when}", [requests.total()], note=kinds)


def _requests(bench: Bench, user: str) -> Counter[str]:
    """Counted by verb and resource. A watch counts each time that it is opened."""
    return Counter(
        f"{event['verb']} {event.get('objectRef', {}).get('resource', event['requestURI'])}"
        for event in bench.cluster.requests_of(user)
        if event["stage"] == "RequestReceived"
    )


def _release(bench: Bench) -> str:
    archive = subprocess.run(["git", "archive", _RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise Unavailable(f"this checkout lacks commit {_RELEASE}: {archive.stderr.decode()}")
    (folder := bench.home / _RELEASE).mkdir()
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return str(folder)
